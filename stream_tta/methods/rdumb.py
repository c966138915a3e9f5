"""RDumb: ETA, started afresh at a fixed interval.

Press et al., RDumb: A Simple Approach that Questions Our Progress in Continual Test-Time
Adaptation, NeurIPS 2023.
"""

from dataclasses import dataclass

import torch
from pydantic import PositiveInt
from torch import Tensor

from stream_tta.methods.eata import Eta, EtaSettings
from stream_tta.methods.state import Parts


@dataclass(frozen=True)
class RDumbSettings(EtaSettings):
    period: PositiveInt = 1000
    """Batches between two resets, whether they were learned from or not."""


class RDumb(Eta):
    settings: RDumbSettings = RDumbSettings()
    similarity_limits = (0.4, 0.4, 0.05)

    def start(self) -> Parts:
        self.batches = torch.tensor(0)
        return {**super().start(), "batches": self.batches}

    def step(self, images: Tensor) -> Tensor:
        logits = super().step(images)
        if int(self.batches.add_(1)) >= self.settings.period:
            self.reset()
        return logits
