"""Compare our corruptions with what the official CIFAR-10-C generator does, row by row.

    python benchmarks/corruption_reference.py DIR

DIR holds test.npz, resnet20.pt and corruption-reference.csv. Exits with 1 if a row is out.
"""

import csv
import math
import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from stream_tta.corruptions import APPROXIMATED, corrupt
from stream_tta.images import Pixels
from stream_tta.models.checkpoints import load_network, read_checkpoint
from stream_tta.models.classifier import Classifier, to_images
from stream_tta.models.specs import CIFAR_INPUTS, find_architecture

IMAGES = 2000
STANDARD_ERROR = 0.04
"""To which the mean change is measured, in grey levels."""


def measure(
    model: Classifier, clean: Pixels, labels: Pixels, name: str, severity: int
) -> list[float]:
    """The mean change, the mean absolute change and the model's error."""

    def draw(number: int) -> Pixels:
        return corrupt(clean, name, severity, [(number, severity, i) for i in range(len(clean))])

    def changes(images: Pixels) -> NDArray[np.float64]:
        change = (images.astype(np.float64) - clean).reshape(len(clean), -1)
        return np.stack([change.mean(1), np.abs(change).mean(1)])

    images = draw(0)
    seen = [changes(images), changes(draw(1))]
    # One draw of fog has a standard error as large as the tolerance, so draws are averaged.
    variance = np.var(seen, axis=0, ddof=1)[0].mean() / len(clean)
    draws = 2 if name in APPROXIMATED else math.ceil(variance / STANDARD_ERROR**2)
    seen += [changes(draw(number)) for number in range(2, draws)]
    batches = np.split(images, len(images) // 100)
    answers = np.concatenate([model(to_images(b, model.device)).argmax(1) for b in batches])
    return [*np.mean(seen, axis=(0, 2)), 100 * (answers != labels).mean()]


def main(folder: Path) -> int:
    with np.load(folder / "test.npz") as data:
        clean, labels = data["images"][:IMAGES], data["labels"][:IMAGES]
    architecture = find_architecture("cifar-resnet20")
    weights = read_checkpoint(folder / "resnet20.pt", architecture)
    model = Classifier(load_network(architecture, 10, weights), CIFAR_INPUTS)
    with (folder / "corruption-reference.csv").open() as file:
        rows = list(csv.DictReader(file))

    misses = 0
    for row in rows:
        name, severity = row.pop("corruption"), int(row.pop("severity"))
        ours = measure(model, clean, labels, name, severity)
        theirs = [float(row[key]) for key in ("mean_change", "mean_abs_change", "frozen_error")]
        if name in APPROXIMATED:
            allowed = [0.15 * abs(value) for value in theirs[:2]] + [6]
        else:
            allowed = [max(0.3, 0.03 * abs(value)) for value in theirs[:2]] + [3]
        within = bool(np.all(np.abs(np.subtract(ours, theirs)) <= allowed))
        misses += not within
        cells = "".join(f"{a:9.2f} ({b:6.2f})" for a, b in zip(ours, theirs, strict=True))
        print(f"{name:18}{severity}{cells}  {'' if within else 'OUT'}", flush=True)
    print(f"{len(rows) - misses} of {len(rows)} rows are within tolerance.")
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
