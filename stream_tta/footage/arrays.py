"""An .npz file as footage. Its images are unpacked as they are played."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from stream_tta.data import npz
from stream_tta.footage.recording import Recording, Take, digest_of_ends
from stream_tta.images import MAX_PIXELS, Pixels

_HEADERS = {1: npy.read_array_header_1_0, 2: npy.read_array_header_2_0}


class Arrays(Recording):
    def __init__(self, path: Path) -> None:
        self._path, self._name, self.sha256 = path, str(path), digest_of_ends(path)
        with npz.opened(path, self._name, "images") as content:
            with content.zip.open("images.npy") as file:
                read_header = _HEADERS[min(2, npy.read_magic(file)[0])]
                self._shape, by_columns, self._type = read_header(file)
                self._start = file.tell()
            if by_columns:
                raise ValueError("its images are in Fortran order; use numpy.ascontiguousarray")
            if math.prod(self._shape[1:]) > 4 * MAX_PIXELS:
                raise ValueError(f"an image has over {MAX_PIXELS:,} pixels")
            npz.channels_last(np.broadcast_to(np.uint8(), self._shape), self._name)
            self.length = self._shape[0]
            if "labels" in content:
                self.labels = npz.labels_in(content, self._name, self.length)
        self._scale = npz.scale_of(self._images(), self._type, self._name)

    def takes(self) -> Iterator[Take]:
        return (Take(None, partial(self._pixels, image)) for image in self._images())

    def _pixels(self, image: NDArray[Any]) -> Pixels:
        return npz.as_rgb(npz.to_uint8(image, self._scale))

    def _images(self) -> Iterator[NDArray[Any]]:
        count, *shape = self._shape
        with npz.opened(self._path, self._name) as content, content.zip.open("images.npy") as file:
            file.seek(self._start)
            for _ in range(count):
                flat = np.frombuffer(file.read(math.prod(shape) * self._type.itemsize), self._type)
                yield npz.channels_last(flat.reshape(1, *shape), self._name)[0]
