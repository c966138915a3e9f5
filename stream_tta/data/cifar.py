"""Clean CIFAR-10 and CIFAR-100, in the official binary version, which holds no pickle."""

import hashlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stream_tta.data.image_sets import ImageSet
from stream_tta.data.labels import Labels
from stream_tta.errors import UsageError, brief
from stream_tta.images import Pixels


class Layout(NamedTuple):
    folder: str
    training: tuple[str, ...]
    test: tuple[str, ...]
    names: str
    label_bytes: int
    """Before each image. The last is its class."""


LAYOUTS = {
    "cifar10": Layout(
        "cifar-10-batches-bin",
        tuple(f"data_batch_{number}.bin" for number in range(1, 6)),
        ("test_batch.bin",),
        "batches.meta.txt",
        1,
    ),
    "cifar100": Layout(
        "cifar-100-binary", ("train.bin",), ("test.bin",), "fine_label_names.txt", 2
    ),
}


def open_cifar(folder: Path, name: str, *, training: bool, official: bool) -> ImageSet:
    layout = LAYOUTS[name]
    try:
        files = [folder / file for file in (layout.training if training else layout.test)]
        width = layout.label_bytes + 3 * 32 * 32
        rows = np.concatenate([np.fromfile(file, np.uint8).reshape(-1, width) for file in files])
        names = (folder / layout.names).read_text(encoding="utf-8").split()
    except (OSError, ValueError) as error:
        raise UsageError(
            f"Cannot read {name} in {folder}: {brief(error)}. Delete the folder, to get it again."
        ) from error

    def read(index: int) -> Pixels:
        planes = rows[index, layout.label_bytes :].reshape(3, 32, 32)
        return np.ascontiguousarray(planes.transpose(1, 2, 0))

    labels = Labels.from_array(name, rows[:, layout.label_bytes - 1], names)
    return ImageSet(labels, read, hashlib.sha256(rows.data).hexdigest(), name if official else None)
