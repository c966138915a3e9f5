"""Judges a sensor's model without labels, and rolls it back when it is ruined."""

import math
from collections.abc import Callable, Mapping

import numpy as np
from torch import Tensor, nn

from stream_tta.adaptation.arrays import Array, ArrayState
from stream_tta.adaptation.shelf import Held
from stream_tta.adaptation.state import SensorStatus
from stream_tta.models.classifier import Classifier

HEALTHY = 0.7
COLLAPSED = 0.4
"""A state between the two serves, but is none to return to."""

TRUSTED_DRIFT = 0.05
"""Further off than this, the frozen model's own answers say little of the classes."""

_TALLIED = 100


class Tally(ArrayState):
    """Finds a model that gives one answer to frames in which the frozen model sees many classes."""

    def __init__(self, classes: int) -> None:
        self.counts = np.zeros((2, classes), np.int64)

    def collapsed(self, label: int, frozen_label: int) -> bool:
        """Count a frame. There is a verdict after every hundred."""
        self.counts[0, label] += 1
        self.counts[1, frozen_label] += 1
        if self.counts[0].sum() < _TALLIED:
            return False
        ours, frozen = (self.counts.max(1) / _TALLIED).tolist()
        self.counts[:] = 0
        # Strict, since blur alone can leave the frozen model with a quarter on a one-class camera.
        return bool(ours >= 0.95 and frozen <= 1 / self.counts.shape[1] + 0.1)


class Guard:
    """Every rollback of either mode is made and counted here."""

    def __init__(
        self,
        status: SensorStatus,
        source: Classifier,
        restore: Callable[[Mapping[str, Held]], None],
        tally: Tally | None = None,
    ) -> None:
        """`restore` puts the model into a checkpoint's state or, given none, the bundle's."""
        self.checkpoint: Mapping[str, Held] = {}
        """The last healthy state before the one that answers."""
        self._status, self._source, self._restore, self._tally = status, source, restore, tally
        self._objection: str | None = None

    def roll_back(self) -> None:
        self._restore(self.checkpoint)
        self.checkpoint = {}  # so that a second rollback goes further
        if self._tally:
            self._tally.counts[:] = 0
        self._status.health = None
        self._status.model_version += 1

    def admits_step(self, outcome: Mapping[str, Tensor]) -> bool:
        """Whether a step that has been taken may stand. Its health is not judged."""
        if sound := finite(outcome):
            self._status.model_version += 1
        else:
            self._object("its step was not finite")
        return sound

    def admits_update(
        self, score: float, sound: bool, keep: Callable[[], Mapping[str, Held]]
    ) -> bool:
        """Whether an update of this health may take the place of the state that `keep` copies."""
        status = self._status
        healthy = status.health is None or status.health >= HEALTHY
        if sound and score >= COLLAPSED:
            if healthy:
                self.checkpoint = keep()
            status.health = score
            status.model_version += 1
            return True
        if not healthy:
            self.roll_back()
        fault = f"had a health of {score:.2f}, below {COLLAPSED}" if sound else "was not finite"
        self._object(f"its update {fault}")
        return False

    def repairs_answer(self, images: Tensor) -> bool:
        """After an answer that is not finite: roll back, unless the source's is no better."""
        if at_fault := bool(self._source(images).isfinite().all()):
            self.roll_back()
            self._object("its answer was not finite")
        return at_fault

    def compare(self, adapted: Array, frozen: Array, drift: float | None) -> None:
        """Hear both models' probabilities for a frame that was learned from."""
        trusted = (drift or 0) < TRUSTED_DRIFT
        if self._tally and trusted and self._tally.collapsed(*map(_label, (adapted, frozen))):
            self.roll_back()
            self._object("it gives one answer where the frozen model sees many classes")

    def verdict(self) -> str | None:
        """Why it has stepped in since it was last asked, if it has. That counts as one rollback."""
        reason, self._objection = self._objection, None
        self._status.rollbacks += reason is not None
        return reason

    def _object(self, reason: str) -> None:
        self._objection = self._objection or reason


def _label(probabilities: Array) -> int:
    return int(probabilities.argmax())


def finite(tensors: Mapping[str, Tensor]) -> bool:
    """In a few operations for all of them, and with one wait for the device."""
    floats = [t for t in tensors.values() if t.is_floating_point() and t.numel()]
    return bool(nn.utils.get_total_norm(floats, math.inf).isfinite())


def health(adapted: Tensor, frozen: Tensor) -> float:
    """How far a model's answers agree with the frozen weights', both given as logits.

    It is the frozen model's belief in those answers, on a scale from chance, at 0, to answers drawn
    from its own probabilities, at 1. So frames of which it is unsure count for little, and a sound
    model scores about 1 in any domain. One that gives a single answer, or random ones, scores 0.
    """
    belief = frozen.softmax(1)
    beyond_chance = belief - belief.mean(0)
    ours = beyond_chance.gather(1, adapted.argmax(1, keepdim=True)).sum()
    return (ours / (beyond_chance * belief).sum().clamp(min=1e-6)).item()
