"""The official CIFAR-10-C and CIFAR-100-C folders, memory-mapped."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_tta.data.image_sets import SEVERITIES
from stream_tta.data.labels import Labels
from stream_tta.errors import UsageError, brief
from stream_tta.images import Pixels

_HASHED_BYTES = 2**16
_FIX = "Unpack the official archive again."


def find_cifar_c(path: Path) -> Path | None:
    """The archive's folder, if `path` is one or holds nothing else, as after unpacking."""
    folders = [entry for entry in path.iterdir() if entry.is_dir()]
    for candidate in (path, *(folders if len(folders) == 1 else ())):
        if (candidate / "labels.npy").exists() or (candidate / "gaussian_noise.npy").exists():
            return candidate
    return None


class CifarC:
    """One array for each corruption, in which the five severities follow one another."""

    size = 32

    def __init__(self, folder: Path, name: str, official: str | None = None) -> None:
        self._folder, self.official = folder, official
        labels = np.array(self._map("labels"))
        copies = labels.reshape(SEVERITIES, -1) if labels.size % SEVERITIES == 0 else None
        if copies is None or not labels.size or (copies != copies[0]).any():
            raise UsageError(
                f"{folder / 'labels.npy'} must repeat one list of labels for each of the "
                f"{SEVERITIES} severities. {_FIX}"
            )
        self.labels = Labels.from_array(name, copies[0])
        digest = hashlib.sha256(labels.tobytes())
        for path in sorted(folder.glob("[a-z]*.npy")):  # their ends stand for their gigabytes
            with path.open("rb") as file:
                file.seek(max(0, path.stat().st_size - _HASHED_BYTES))
                digest.update(file.read())
        self.sha256 = digest.hexdigest()

    def __len__(self) -> int:
        return len(self.labels.values)

    def read(self, corruption: str, severity: int, indices: Sequence[int]) -> Pixels:
        # Mapped afresh for each read, so that pages already replayed leave our memory.
        images = self._map(corruption)
        expected = (SEVERITIES * len(self), 32, 32, 3)
        if images.shape != expected or images.dtype != np.uint8:
            raise UsageError(
                f"{self._folder / corruption}.npy is {images.dtype} {images.shape}, "
                f"not uint8 {expected}. {_FIX}"
            )
        return np.array(images[(severity - 1) * len(self) + np.asarray(indices)])

    def check(self, corruption: str, severity: int, indices: Sequence[int]) -> None:
        self.read(corruption, severity, indices[:1])

    def _map(self, stem: str) -> NDArray[Any]:
        path = self._folder / f"{stem}.npy"
        try:
            return np.lib.format.open_memmap(path, mode="r")
        except (OSError, ValueError, EOFError) as error:
            raise UsageError(f"Cannot read {path}: {brief(error)}. {_FIX}") from error
