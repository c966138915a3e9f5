"""How far a sensor's frames are from the source's, as the frozen model sees them.

Nothing that adapts has a part in it, so adaptation cannot hide a dirty lens.
"""

from collections.abc import Mapping
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import torch

from stream_tta.adaptation.arrays import Array, follow, mean
from stream_tta.adaptation.stateful import Stateful, stored
from stream_tta.methods.class_statistics import Expectation, divergence, gap_of, of_sensor

LAYERS = 3
"""The first norm layers, which know most of the sensor and least of the scene."""
HALF_LIFE = 100
LEAST_FRAMES = 20
TRUSTED_DRIFT = 0.05
"""Further off than this, the frozen model's own answers say little of the classes."""


class FrozenAnswer(NamedTuple):
    probabilities: Array
    moments: Array | None
    """Of the first layers' inputs, with their channels side by side."""


class _Source(NamedTuple):
    """The `Expectation` of the first layers' channels, side by side."""

    mean: Array
    variance: Array
    by_class: Array | None
    scenes: Array

    def gap(self, moments: Array, classes: Array) -> Array:
        """In units of what differs between source images."""
        ours = of_sensor(moments, classes, self.by_class)
        return np.ravel(gap_of(*ours, self.mean, self.variance) / self.scenes[0])


class Departure(NamedTuple):
    """Of some frames from the source's, in units of what differs between source images."""

    gap: Array
    distance: float
    """The gap's mean square."""
    chance: float
    """About as much of that as sound frames would show."""


class Baseline:
    """What the frozen model's first layers see of the source's images."""

    def __init__(self, expected: Mapping[str, Expectation], classes: int) -> None:
        watched = dict(islice(expected.items(), LAYERS))
        self.layers, self.classes = list(watched), classes
        self._source: _Source | None = None
        if watched:
            columns = (list(map(attrgetter(field), watched.values())) for field in _Source._fields)
            self._source = _Source._make(
                None if own[0] is None else torch.cat(own, -1).numpy(force=True) for own in columns
            )

    def new_drift(self, half_life: float = HALF_LIFE) -> "Drift":
        return Drift(self._source, self.classes, half_life)


class Drift(Stateful):
    """One sensor's moving averages."""

    moments: Array = stored("moments")
    classes: Array = stored("classes")
    weight: Array = stored("weight")
    """The frames in the averages, each counted for as much as is left of it."""

    def __init__(self, source: _Source | None, classes: int, half_life: float) -> None:
        self._source, self._half_life = source, half_life
        self.moments = np.zeros((2, len(source.mean) if source else 0), np.float32)
        self.classes = np.zeros(classes, np.float32)
        self.weight = np.zeros((), np.float32)

    def add(self, answer: FrozenAnswer) -> None:
        probabilities, moments = answer
        if moments is None or not (np.isfinite(moments).all() and np.isfinite(probabilities).all()):
            return
        frames = len(probabilities)
        self.weight[...] = 0.5 ** (frames / self._half_life) * self.weight + frames
        share = float(frames / self.weight)
        follow(self.moments, moments, share)
        follow(self.classes, mean(probabilities, 0), share)

    def read(self) -> float | None:
        """Near 0 for frames like the source's, whatever their classes."""
        if (source := self._source) is None or self.weight < LEAST_FRAMES:
            return None
        ours = of_sensor(self.moments, self.classes, source.by_class)
        return float(divergence(*ours, source.mean, source.variance))

    def is_nearer_the_source(self, frame: FrozenAnswer, times: float) -> bool:
        """Than these averages, by so many times in squared distance."""
        if (source := self._source) is None or frame.moments is None or not self.weight:
            return False
        gap = source.gap(frame.moments, frame.probabilities[0])
        rest = gap - source.gap(self.moments, self.classes)
        return bool(times * (gap @ gap) < rest @ rest)

    def departure(self) -> Departure:
        if (source := self._source) is None or not self.weight:
            return Departure(np.zeros(self.moments.size), 0, 1)
        gap = source.gap(self.moments, self.classes)
        # Classes that were never measured may be what differs.
        unmeasured = self.classes @ self.classes if source.by_class is None else 0
        return Departure(gap, float(gap @ gap) / len(gap), float(1 / self.weight + unmeasured / 4))
