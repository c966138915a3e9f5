"""Judges a sensor's model without labels, and rolls it back when it is ruined."""

import math
from collections.abc import Callable, Mapping

from torch import Tensor, nn

from stream_tta.adaptation.live.policy import LivePolicy
from stream_tta.adaptation.state import SensorStatus


class Guard:
    """Every rollback of either mode is made and counted here."""

    def __init__(self, status: SensorStatus, restore: Callable[[], None]) -> None:
        """`restore` puts the model into its last healthy state, or else the bundle's."""
        self._status, self._restore = status, restore
        self._objection: str | None = None

    def roll_back(self) -> None:
        self._restore()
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
        self, score: float, sound: bool, policy: LivePolicy, keep: Callable[[], None]
    ) -> bool:
        """Whether an update of this health may take the place of the state that `keep` keeps."""
        status = self._status
        if sound and score >= policy.least_health:
            if status.health is None or status.health >= policy.good_health:
                keep()
            status.health = score
            status.model_version += 1
            return True
        unhealthy = f"had a health of {score:.2f}, below {policy.least_health}"
        fault = unhealthy if sound else "was not finite"
        self._object(f"its update {fault}")
        return False

    def repair_answer(self) -> None:
        """After an answer that is not finite, where the source model's is."""
        self.roll_back()
        self._object("its answer was not finite")

    def verdict(self) -> str | None:
        """Why it has stepped in since it was last asked, if it has. That counts as one rollback."""
        reason, self._objection = self._objection, None
        self._status.rollbacks += reason is not None
        return reason

    def _object(self, reason: str) -> None:
        self._objection = self._objection or reason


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
