"""TENT, continual: minimise entropy through the norm layers' scale and shift, and never reset.

Wang et al., Tent: Fully Test-Time Adaptation by Entropy Minimization, ICLR 2021.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from torch import Tensor
from torch.optim import SGD

from stream_tta.errors import UsageError
from stream_tta.methods.bn import BatchNorm
from stream_tta.methods.state import Part
from stream_tta.methods.training import adam, descend, entropy, gradient, trainable
from stream_tta.models.bundle import Bundle
from stream_tta.models.norms import norm_parameters


@dataclass(frozen=True)
class TentSettings:
    adam_rate: float = 1e-3
    """For CIFAR, and any task of its scale."""
    sgd_rate: float = 2.5e-4
    """With Nesterov momentum, for ImageNet and any task of its scale."""


class Tent(BatchNorm):
    learns = True
    settings = TentSettings()

    @classmethod
    def check(cls, bundle: Bundle) -> None:
        if not norm_parameters(bundle.model):
            raise UsageError(
                f"{bundle.manifest.architecture} has no norm layer for tent to train. "
                "Use --method dplot."
            )

    def start(self) -> Mapping[str, Part]:
        parts = super().start()
        norms = norm_parameters(self.student)
        self.optimiser = (
            SGD(trainable(norms), self.settings.sgd_rate, momentum=0.9, nesterov=True)
            if self.bundle.manifest.imagenet_scale
            else adam(norms, self.settings.adam_rate)
        )
        return {**parts, "optimiser": self.optimiser}

    def step(self, images: Tensor) -> Tensor:
        logits: Tensor = self.student(images)
        descend(self.optimiser, gradient(entropy(logits).mean(), self.optimiser))
        return logits.detach()
