"""Leans an answer on the frozen model, until there is evidence that the sensor has changed."""

import numpy as np

from stream_tta.adaptation.arrays import Array, ArrayState, softmax
from stream_tta.adaptation.drift import HALF_LIFE, LEAST_FRAMES, Drift, FrozenAnswer

CLEAN_DRIFT, EVEN_DRIFT = 0.02, 0.3
"""Up to the first, drift is no evidence. So much further, both models count alike."""
CLEAN_DISSENT, FULL_DISSENT = 0.05, 0.15
"""Likewise, and where the adapted model answers alone. Drift misses some damage: pixelation."""
INHERITED = 5
"""A new condition starts from its parent's dissent, which counts for so many frames."""
_TINY = np.finfo(np.float32).tiny


class Caution(ArrayState):
    """The evidence of change in one condition."""

    def __init__(self, drift: Drift, least_weight: float = 0) -> None:
        self.drift, self._least_weight = drift, least_weight
        self.dissent = 0.0
        """Lately: 0 where the adapted model agrees with the frozen, 1 where it rules that out."""
        self.frames = float(LEAST_FRAMES)
        """Those behind it, each counted for as much as is left of it."""

    def inherit(self, parent: "Caution") -> None:
        """For a condition that opens. What it starts from is soon outweighed."""
        self.load_state_dict(parent.state_dict())
        self.frames = float(INHERITED)
        self.drift.weight[...] = np.minimum(self.drift.weight, LEAST_FRAMES)

    def temper(
        self, adapted: Array, frozen: FrozenAnswer | None, *, learn: bool
    ) -> tuple[Array, float | None]:
        """A weighted geometric mean of both models' probabilities, and the frozen one's weight."""
        if frozen is None or not np.isfinite(theirs := frozen.probabilities[0]).all():
            return adapted, None
        if learn:
            self.drift.add(frozen)
            self.frames = 0.5 ** (1 / HALF_LIFE) * self.frames + 1
            dissent = 1 - float(adapted[theirs.argmax()] / adapted.max())
            self.dissent += (dissent - self.dissent) / self.frames
        weight, logs = self.frozen_weight(), np.log(np.maximum([adapted, theirs], _TINY))
        return softmax((1 - weight) * logs[0] + weight * logs[1]), weight

    def frozen_weight(self) -> float:
        drift = max(0, (self.drift.read() or 0) - CLEAN_DRIFT)
        dissent = (self.dissent - CLEAN_DISSENT) / (FULL_DISSENT - CLEAN_DISSENT)
        return 1 - min(1.0 - self._least_weight, max(drift / (drift + EVEN_DRIFT), dissent))
