"""Leans an answer on the frozen model, until there is evidence that the sensor has changed."""

import torch
from torch import Tensor, nn

from stream_tta.adaptation.drift import HALF_LIFE, LEAST_FRAMES, Drift, FrozenAnswer

CLEAN_DRIFT, EVEN_DRIFT = 0.02, 0.3
"""Up to the first, drift is no evidence. So much further, both models count alike."""
CLEAN_DISSENT, FULL_DISSENT = 0.05, 0.15
"""Likewise, and where the adapted model answers alone. Drift misses some damage: pixelation."""
INHERITED = 5
"""A new condition starts from its parent's dissent, which counts for so many frames."""


class Caution(nn.Module):
    """The evidence of change in one condition."""

    dissent: Tensor
    """Lately: 0 where the adapted model agrees with the frozen one, 1 where it rules that out."""
    frames: Tensor
    """Those behind it, each counted for as much as is left of it."""

    def __init__(self, drift: Drift, least_weight: float = 0) -> None:
        super().__init__()
        self.drift, self._least_weight = drift, least_weight
        self.register_buffer("dissent", torch.zeros(()))
        self.register_buffer("frames", torch.tensor(float(LEAST_FRAMES)))

    def inherit(self, parent: "Caution") -> None:
        """For a condition that opens. What it starts from is soon outweighed."""
        self.load_state_dict(parent.state_dict())
        self.frames.fill_(INHERITED)
        self.drift.weight.clamp_(max=LEAST_FRAMES)

    def temper(
        self, adapted: Tensor, frozen: FrozenAnswer | None, *, learn: bool
    ) -> tuple[Tensor, float | None]:
        """A weighted geometric mean of both models' probabilities, and the frozen one's weight."""
        if frozen is None or not (theirs := frozen.probabilities[0].cpu()).isfinite().all():
            return adapted, None
        if learn:
            self.drift.add(frozen)
            self.frames.mul_(0.5 ** (1 / HALF_LIFE)).add_(1)
            self.dissent.lerp_(1 - adapted[theirs.argmax()] / adapted.max(), 1 / self.frames)
        weight, tiny = self.frozen_weight(), torch.finfo(adapted.dtype).tiny
        logs = torch.stack([adapted, theirs]).clamp(min=tiny).log()
        return logs[0].lerp(logs[1], weight).softmax(0), weight

    def frozen_weight(self) -> float:
        drift = max(0, (self.drift.read() or 0) - CLEAN_DRIFT)
        dissent = (float(self.dissent) - CLEAN_DISSENT) / (FULL_DISSENT - CLEAN_DISSENT)
        return 1 - min(1.0 - self._least_weight, max(drift / (drift + EVEN_DRIFT), dissent))
