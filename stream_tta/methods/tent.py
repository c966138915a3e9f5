"""TENT, continual: minimise entropy through the norm layers' scale and shift, and never reset.

Wang et al., Tent: Fully Test-Time Adaptation by Entropy Minimization, ICLR 2021.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from stream_tta.methods.base import Method
from stream_tta.methods.options import Rates, Selection
from stream_tta.methods.state import Parts
from stream_tta.methods.training import entropy, minimise


@dataclass(frozen=True)
class TentSettings(Rates, Selection):
    pass


class Tent(Method):
    _shares_untrained = True
    settings = TentSettings()

    def start(self) -> Parts:
        self.student = self.copy_model()
        self.trained = self.settings.parameters(self.student, self.bundle.manifest)
        self.origin = self.settings.parameters(self.bundle.model, self.bundle.manifest)
        """θ₀, for the methods that build on this one."""
        self.optimiser = self.settings.optimiser(self.trained, self.bundle.manifest)
        return {"student": self.student, "optimiser": self.optimiser}

    @torch.no_grad()
    def predict(self, images: Tensor) -> Tensor:
        return self.student(images)

    def step(self, images: Tensor) -> Tensor:
        logits = self.student(images)
        minimise(entropy(logits).mean(), self.optimiser)
        return logits.detach()
