"""Writes the drawn frames as pictures, with a table that `labels` reads back."""

import csv
from collections.abc import Iterable
from pathlib import Path

from PIL import Image

from stream_tta.data.label_table import PICTURE, TIME, WEIGHT, as_text
from stream_tta.images import Pixels
from stream_tta.prediction import Prediction

TABLE = "labels.csv"


def write_sheet(rows: Iterable[tuple[Prediction, Pixels, float]], folder: Path) -> int:
    """Returns the number of rows. The models' answers are left out, as they would sway people."""
    number = 0
    with (folder / TABLE).open("w", newline="", encoding="utf-8-sig") as file:
        table = csv.writer(file)
        table.writerow([PICTURE, "truth", "sensor", "id", WEIGHT, TIME])
        for number, (answer, pixels, weight) in enumerate(rows, start=1):
            Image.fromarray(pixels).save(folder / (picture := f"frame-{number:04}.png"))
            names = map(as_text, (answer.sensor, answer.id))
            table.writerow([picture, "", *names, round(weight, 2), as_text(str(answer.time))])
    return number
