"""How far a sensor's frames are from the source's, as the frozen model sees them.

Nothing that adapts has a part in it, so adaptation cannot hide a dirty lens.
"""

import threading
from collections.abc import Mapping
from concurrent.futures import Future
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from stream_tta.adaptation.arrays import Array, ArrayState
from stream_tta.methods.class_statistics import Expectation, divergence, gap_of, of_sensor
from stream_tta.models.classifier import Classifier
from stream_tta.models.engines import ONNX_RUNTIME, Engines
from stream_tta.models.norms import Probe
from stream_tta.models.threads import Deputy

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


class FrozenPass:
    """It may still be under way, on the device or on another thread."""

    def __init__(self, row: Tensor | Future[Tensor], frames: int, classes: int) -> None:
        self._begun, self._shape = row, (frames, classes)

    @cached_property
    def _row(self) -> Tensor:
        return self._begun if isinstance(self._begun, Tensor) else self._begun.result()

    def fetch_with(self, other: Tensor) -> Tensor:
        """Bring both to the host in one wait."""
        if not other.is_cpu:
            self._row, other = torch.cat([self._row, other]).cpu().tensor_split([len(self._row)])
        return other

    @cached_property
    def answer(self) -> FrozenAnswer:
        row, count = self._row.cpu(), self._shape[0] * self._shape[1]
        moments = row.numpy()[count:].reshape(2, -1) if len(row) > count else None
        return FrozenAnswer(row[:count].view(self._shape).softmax(1).numpy(), moments)


class _InOneRow(Probe):
    def forward(self, images: Tensor) -> Tensor:  # type: ignore[override]
        logits, moments = super().forward(images)
        joined = [torch.cat(list(moments.values()), 1).flatten()] if moments else []
        return torch.cat([logits.flatten(), *joined])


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


class FrozenModel:
    """The source model, which also says what its first layers saw."""

    def __init__(
        self,
        model: Classifier,
        expected: Mapping[str, Expectation],
        classes: int,
        engines: Engines | None = None,
        *,
        spare_core: bool = False,
    ) -> None:
        """`engines` is for frames that come one at a time.

        ONNX Runtime can use a `spare_core` beside the answer. PyTorch would queue for the GIL.
        """
        self._model, self._watched = model, dict(islice(expected.items(), LAYERS))
        self.classes, self._of_thread = classes, threading.local()
        self.engine, self._engine = (engines or Engines(model)).make(self._new_probe())
        self._deputy = Deputy() if spare_core and self.engine == ONNX_RUNTIME else None
        self._source: _Source | None = None
        if self._watched:
            columns = zip(*self._watched.values(), strict=True)
            self._source = _Source._make(
                None if own[0] is None else torch.cat(own, -1).numpy(force=True) for own in columns
            )

    def _new_probe(self) -> _InOneRow:
        return _InOneRow(self._model, self._watched)

    def new_drift(self, half_life: float = HALF_LIFE) -> "Drift":
        return Drift(self._source, self.classes, half_life)

    def start(self, images: Tensor) -> FrozenPass:
        if not hasattr(own := self._of_thread, "run"):
            own.run = self._engine(self._new_probe())
        row = self._deputy.submit(own.run, images) if self._deputy else own.run(images)
        return FrozenPass(row, len(images), self.classes)


class Drift(ArrayState):
    """One sensor's moving averages."""

    def __init__(self, source: _Source | None, classes: int, half_life: float) -> None:
        self._source, self._half_life = source, half_life
        self.moments = np.zeros((2, len(source.mean) if source else 0), np.float32)
        self.classes = np.zeros(classes, np.float32)
        self.weight = np.zeros((), np.float32)
        """The frames in the averages, each counted for as much as is left of it."""

    def add(self, answer: FrozenAnswer) -> None:
        probabilities, moments = answer
        if moments is None or not (np.isfinite(moments).all() and np.isfinite(probabilities).all()):
            return
        frames = len(probabilities)
        self.weight[...] = 0.5 ** (frames / self._half_life) * self.weight + frames
        # In PyTorch, whose rounding the released snapshots have.
        share, tensor = float(1 / self.weight * frames), torch.from_numpy
        tensor(self.moments).lerp_(tensor(moments), share)
        tensor(self.classes).lerp_(tensor(probabilities).mean(0), share)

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
