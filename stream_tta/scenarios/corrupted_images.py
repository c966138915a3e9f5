"""Corrupted images for a segment: read from an archive, or made from clean ones."""

from collections.abc import Iterable, Sequence
from statistics import median_low
from typing import Any, Protocol

import numpy as np

from stream_tta.corruptions import APPROXIMATED, corrupt
from stream_tta.corruptions.filters import LARGE, benchmark_size
from stream_tta.data.image_sets import Archive, ImageSet
from stream_tta.errors import UsageError
from stream_tta.images import Pixels, Size, fit
from stream_tta.scenarios.catalogue import Segment

Seeds = Sequence[Sequence[int]]


class CorruptedImages(Protocol):
    size: Size

    def read(self, segment: Segment, indices: Sequence[int], seeds: Seeds) -> Pixels: ...

    def check(self, segments: Iterable[Segment], indices: Sequence[int]) -> None:
        """Find a missing or damaged file now, and not half-way through a replay."""

    def describe(self) -> dict[str, Any]: ...


def open_corrupted(
    data: ImageSet | Archive, size: int | None, oblong: Size | None
) -> CorruptedImages:
    """`oblong` is the model's input, if a square would cut off what it takes."""
    if isinstance(data, ImageSet):
        return Generated(data, size or oblong)
    if size not in (None, data.size):
        raise UsageError(
            f"The archive's images are corrupted already, at {data.size} pixels. Leave out --size."
        )
    return _Archived(data)


class _Archived:
    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self.size: Size = archive.size

    def read(self, segment: Segment, indices: Sequence[int], seeds: Seeds) -> Pixels:
        return self._archive.read(segment.domain, int(segment.severity), indices)

    def check(self, segments: Iterable[Segment], indices: Sequence[int]) -> None:
        for segment in dict.fromkeys(segments):
            self._archive.check(segment.domain, int(segment.severity), indices)

    def describe(self) -> dict[str, Any]:
        official = self._archive.official
        return {"corruptions": "archive", "approximated": [], "official_data": official}


class Generated:
    def __init__(self, images: ImageSet, size: Size | None) -> None:
        self._images = images
        spread = range(0, len(images), max(1, len(images) // 15))
        typical = median_low(min(images.read(index).shape[:2]) for index in spread)
        self.size = size or benchmark_size(typical)

    def read(self, segment: Segment, indices: Sequence[int], seeds: Seeds) -> Pixels:
        clean = np.stack([self.fit(self._images.read(index)) for index in indices])
        return corrupt(clean, segment.domain, segment.severity, seeds)

    def fit(self, pixels: Pixels) -> Pixels:
        # ImageNet's convention, the centre 224 of 256, is for photographs with pixels to spare.
        photograph = self.size == LARGE and min(pixels.shape[:2]) >= LARGE
        return fit(pixels, self.size, LARGE / 256 if photograph else 1)

    def check(self, segments: Iterable[Segment], indices: Sequence[int]) -> None:
        for index in indices:
            self._images.read(index)

    def describe(self) -> dict[str, Any]:
        return {"corruptions": "on the fly", "approximated": list(APPROXIMATED)}
