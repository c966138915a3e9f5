"""How far a sensor's frames are from the source's, as the frozen model sees them.

Nothing that adapts has a part in it, so adaptation cannot hide a dirty lens.
"""

from collections.abc import Mapping
from itertools import islice
from typing import NamedTuple

import torch
from torch import Tensor, nn

from stream_tta.methods.class_statistics import Expectation, divergence
from stream_tta.models.classifier import Classifier
from stream_tta.models.norms import Probe

LAYERS = 3
"""The first norm layers, which know most of the sensor and least of the scene."""
HALF_LIFE = 100
LEAST_FRAMES = 20


class FrozenAnswer(NamedTuple):
    probabilities: Tensor
    moments: Tensor | None
    """Of the first layers' inputs, with their channels side by side."""


class FrozenModel:
    """The source model, which also says what its first layers saw."""

    def __init__(
        self, model: Classifier, expected: Mapping[str, Expectation], classes: int
    ) -> None:
        watched = dict(islice(expected.items(), LAYERS))
        self._probe, self.classes, self._device = Probe(model, watched), classes, model.device
        self._expected: Expectation | None = None
        """Of those layers' channels, side by side."""
        if watched:
            means, variances, tables = zip(*watched.values(), strict=True)
            by_class = None if tables[0] is None else torch.cat(tables, 2)
            self._expected = Expectation(torch.cat(means), torch.cat(variances), by_class)

    def new_drift(self) -> "Drift":
        return Drift(self._expected, self.classes).to(self._device)

    @torch.inference_mode()
    def answer(self, images: Tensor) -> FrozenAnswer:
        logits, moments = self._probe(images)
        joined = torch.cat(list(moments.values()), 1) if moments else None
        return FrozenAnswer(logits.softmax(1), joined)


class Drift(nn.Module):
    """One sensor's moving averages."""

    moments: Tensor
    classes: Tensor
    weight: Tensor
    """The frames in the averages, each counted for as much as is left of it."""

    def __init__(self, expected: Expectation | None, classes: int) -> None:
        super().__init__()
        self._expected = expected
        self.register_buffer("moments", torch.zeros(2, len(expected.mean) if expected else 0))
        self.register_buffer("classes", torch.zeros(classes))
        self.register_buffer("weight", torch.zeros(()))

    def add(self, answer: FrozenAnswer) -> None:
        probabilities, moments = answer
        if moments is None or not (moments.sum() + probabilities.sum()).isfinite():
            return
        frames = len(probabilities)
        share = frames / self.weight.mul_(0.5 ** (frames / HALF_LIFE)).add_(frames)
        self.moments.lerp_(moments, share)
        self.classes.lerp_(probabilities.mean(0), share)

    def read(self) -> float | None:
        """Near 0 for frames like the source's, whatever their classes."""
        if self._expected is None or self.weight < LEAST_FRAMES:
            return None
        ours = self._expected.of_sensor(self.moments, self.classes)
        return divergence(*ours, self._expected.mean, self._expected.variance).item()
