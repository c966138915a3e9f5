"""Compare our corruptions with what the official CIFAR-10-C generator does, row by row.

    python benchmarks/corruption_reference.py DIR

DIR holds test.npz, resnet20.pt and corruption-reference.csv. Exits with 1 if a row is out.
"""

import csv
import sys
from pathlib import Path

import numpy as np

from stream_tta.corruptions import APPROXIMATED, corrupt
from stream_tta.models.checkpoints import load_network, read_checkpoint
from stream_tta.models.classifier import Classifier, to_images
from stream_tta.models.specs import find_architecture

IMAGES = 2000


def main(folder: Path) -> int:
    with np.load(folder / "test.npz") as data:
        clean, labels = data["images"][:IMAGES], data["labels"][:IMAGES]
    architecture = find_architecture("cifar-resnet20")
    weights = read_checkpoint(folder / "resnet20.pt", trust_pickle=False)
    model = Classifier(load_network(architecture, 10, weights), architecture.preprocessing)
    with (folder / "corruption-reference.csv").open() as file:
        rows = list(csv.DictReader(file))

    misses = 0
    for row in rows:
        name, severity = row.pop("corruption"), int(row.pop("severity"))
        images = corrupt(clean, name, severity, [(severity, index) for index in range(IMAGES)])
        change = images.astype(np.float64) - clean
        batches = np.split(images, IMAGES // 100)
        answers = np.concatenate([model(to_images(b, model.device)).argmax(1) for b in batches])
        ours = (change.mean(), np.abs(change).mean(), 100 * (answers != labels).mean())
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
