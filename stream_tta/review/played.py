"""Reads a run's predictions from its folder, and its footage again for some of their frames."""

import csv
import json
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from stream_tta.data.urls import is_url
from stream_tta.errors import UsageError, brief
from stream_tta.footage.camera import open_cameras
from stream_tta.images import Pixels
from stream_tta.prediction import Prediction
from stream_tta.settings.footage import FootageSettings

_FROM_TABLE = "id", "sensor", "time", "label", "confidence", "frozen_label", "shadow_label"
_FROM_MANIFEST = "footage", "region", "fps", "bit_depth"


class PlayedFootage:
    def __init__(self, folder: Path) -> None:
        try:
            manifest = json.loads((folder / "results.json").read_bytes())["manifest"]
            if "scenario" in manifest or is_url(manifest.get("footage", "")):
                raise UsageError(
                    f"{folder} is no run of files as they are, so its frames are gone."
                )
            with (folder / "predictions.csv").open(newline="", encoding="utf-8") as file:
                self.predictions = list(map(_prediction, csv.DictReader(file)))
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise UsageError(
                f"Cannot read the run in {folder}: {brief(error)}. Give --run the --out of a run."
            ) from error
        given = {name: manifest.get(name) for name in _FROM_MANIFEST}
        if manifest["sensors"] == 1 and self.predictions:
            given["sensor"] = self.predictions[0].sensor
        self._settings = FootageSettings.model_validate(given)
        self.classes: list[str] | None = manifest.get("classes")

    def frames(
        self, wanted: Collection[Prediction], least_side: int
    ) -> dict[tuple[str, str], Pixels]:
        keys, found = {(one.sensor, one.id) for one in wanted}, {}
        for camera in open_cameras(self._settings, None, least_side):
            for frame in filter(None, camera.frames()):
                if (key := (camera.name, frame.id)) in keys and not isinstance(
                    pixels := frame.read(), str
                ):
                    found[key] = np.array(
                        ImageOps.contain(
                            image := Image.fromarray(pixels),
                            (min(least_side, max(image.size)),) * 2,
                        )
                    )
        if missing := keys - found.keys():
            sensor, frame_id = min(missing)
            raise UsageError(f"The footage no longer has {frame_id!r} of {sensor!r}. Run it again.")
        return found


def _prediction(row: dict[str, Any]) -> Prediction:
    fields = {name: row[name] or None for name in _FROM_TABLE if name in row}
    for name in ("id", "sensor"):  # which have an apostrophe before what a spreadsheet would run
        fields[name] = re.sub(r"^'(?=\s*[-=+@])", "", row[name])
    return Prediction.model_validate({**fields, "model_version": 0}, strict=False)
