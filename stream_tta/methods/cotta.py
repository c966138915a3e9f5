"""CoTTA: follow a teacher that averages many views when unsure, and forget a little at each step.

Wang et al., Continual Test-Time Domain Adaptation, CVPR 2022.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from stream_tta.methods.augmentation import Augmentation, mean_over_views, on_device
from stream_tta.methods.base import Method
from stream_tta.methods.options import Amount, Rates, Share, given_or, suited_parameters
from stream_tta.methods.state import Parts
from stream_tta.methods.training import (
    cross_entropy,
    minimise,
    symmetric_cross_entropy,
    update_teacher,
)


@dataclass(frozen=True)
class CottaSettings(Rates):
    sgd_rate: Amount = 0.01
    teacher_momentum: Share = 0.999
    gate: Share | None = None
    """τ. By default the benchmark's, for the number of classes."""
    restore: Share | None = None
    """The probability with which a weight returns to the source's, likewise."""


class Cotta(Method):
    settings = CottaSettings()

    def start(self) -> Parts:
        manifest = self.bundle.manifest
        self.gate = given_or(self.settings.gate, manifest.by_scale(0.92, 0.72, 0.1))
        self.restore = given_or(self.settings.restore, manifest.by_scale(0.01, 0.01, 0.001))
        self.loss = symmetric_cross_entropy if manifest.imagenet_scale else cross_entropy
        self.augment = Augmentation(flip=manifest.flip)
        self.student, self.teacher, self.anchor = (self.copy_model() for _ in range(3))
        self.optimiser = self.settings.optimiser(
            suited_parameters(self.student, manifest), manifest
        )
        self.generator = self.new_generator()
        networks = {"student": self.student, "teacher": self.teacher}
        return {**networks, "optimiser": self.optimiser, "generator": self.generator}

    @torch.no_grad()
    def predict(self, images: Tensor) -> Tensor:
        return self.teacher(images)

    def step(self, images: Tensor) -> Tensor:
        if self.anchor(images).softmax(1).amax(1).mean() < self.gate:
            target = mean_over_views(self.teacher, images, self.augment, self.generator)
        else:
            target = self.predict(images)
        minimise(self.loss(target, self.student(images)).mean(), self.optimiser)
        update_teacher(self.teacher, self.student, self.settings.teacher_momentum)
        self._restore_at_random()
        return target

    @torch.no_grad()
    def _restore_at_random(self) -> None:
        generator = on_device(self.generator, self.student.device)
        pairs = zip(self.student.named_parameters(), self.anchor.parameters(), strict=True)
        for (name, now), then in pairs:
            if name.endswith(("weight", "bias")):
                chance = torch.rand(now.shape, generator=generator, device=now.device)
                now.copy_(torch.where(chance < self.restore, then, now))
