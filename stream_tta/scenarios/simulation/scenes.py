"""Which image is in front of a sensor for each of its frames."""

import math
from collections.abc import Sequence

import numpy as np

from stream_tta.scenarios.simulation.chance import Whole, key_of, uniform


class Scenes:
    def __init__(self, shuffled: Sequence[int], truths: Whole, run_length: int | None) -> None:
        self._images, self._run_length = np.array(shuffled), run_length
        labels = truths[self._images]
        self._by_class = self._images[np.argsort(labels, kind="stable")]
        self._counts = np.unique(labels, return_counts=True)[1]

    def at(self, key: int, positions: Whole) -> Whole:
        """Indices into the data. `key` tells one sensor from another."""
        if self._run_length:
            return self._in_runs(key, positions, self._run_length)
        laps, places = np.divmod(positions, count := len(self._images))
        # Each lap takes every image once, with a stride and a start of its own.
        for lap in np.unique(laps).tolist():
            stride, start = divmod(key_of(key, lap) % count**2, count)
            while math.gcd(stride, count) != 1:
                stride += 1
            places[laps == lap] = (places[laps == lap] * stride + start) % count
        images: Whole = self._images[places]
        return images

    def _in_runs(self, key: int, positions: Whole, length: int) -> Whole:
        """A run starts somewhere in each stretch of `length` frames."""
        stretch, place = np.divmod(positions, length)
        run = stretch + (place >= np.floor(length * uniform(key_of(key, "start"), stretch)))
        classes = (len(self._counts) * uniform(key_of(key, "class"), run)).astype(np.int64)
        first, count = (self._counts.cumsum() - self._counts)[classes], self._counts[classes]
        start = (count * uniform(key_of(key, "image"), run)).astype(np.int64)
        images: Whole = self._by_class[first + (start + positions) % count]
        return images
