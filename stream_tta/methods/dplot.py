"""DPLOT: entropy for the domain-specific blocks, and a paired-view teacher for everything.

Yu, Shin, Back, Ko, Noh and Lee, Domain-Specific Block Selection and Paired-View Pseudo-Labeling
for Online Test-Time Adaptation, CVPR 2024. The blocks are selected in block_selection.py.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import torch
from torch import Tensor

from stream_tta.methods.augmentation import Augmentation, mean_over_views
from stream_tta.methods.base import Method
from stream_tta.methods.options import Amount, Selection, Share, suited_parameters
from stream_tta.methods.source_data import Preparation
from stream_tta.methods.state import Part, Parts, gather, scatter
from stream_tta.methods.training import (
    adam,
    descend,
    entropy,
    gradient,
    symmetric_cross_entropy,
    update_teacher,
    views_of,
)
from stream_tta.methods.warm_up import warm_up
from stream_tta.models.bundle import Bundle

WARM_UP_RATE = 1e-3

_AUGMENTATIONS = {
    "noise": Augmentation(colour=False, affine=False),
    "colour": Augmentation(affine=False, noise_and_blur=False),
    "noise-colour": Augmentation(affine=False),
    "all": Augmentation(),
}


@dataclass(frozen=True)
class DplotSettings(Selection):
    trains: str = "blocks"
    entropy: bool = True
    """Step by g₁."""
    consistency: bool = True
    """Step by g₂."""
    ensemble: bool = True
    """Give the teacher its share of the answer."""
    warm_up: bool = True
    views: Literal["pair", "noise", "colour", "noise-colour", "all"] = "pair"
    """What the pseudo-label averages: an image and its mirror image, or 32 augmented views."""
    entropy_rate: Amount = 1e-3
    """Adam's rate for the selected blocks."""
    consistency_rate: Amount = 1e-4
    """Adam's rate for all parameters."""
    teacher_momentum: Share = 0.999


class Dplot(Method):
    settings = DplotSettings()

    @classmethod
    def prepare(cls, bundle: Bundle, given: Preparation) -> Mapping[str, Tensor]:
        """Both networks after their warm-up. The optimisers start fresh."""
        warmed = warm_up(
            *(bundle.model, partial(adam, rate=WARM_UP_RATE), given.source, given.warmup_samples),
            *(given.generator, partial(given.progress, "Warming up")),
        )
        return gather({name: part for name, part in warmed.items() if name != "optimiser"})

    def start(self) -> Parts:
        settings, manifest = self.settings, self.bundle.manifest
        self.mirrors = manifest.flip
        self.student, self.teacher = self.copy_model(), self.copy_model()
        if self.bundle.compile and (rows := self.batch_size * (1 + self.mirrors)) > 1:
            fast = replace(self.student.acceleration, compiled_rows=rows)
            self.student.acceleration = self.teacher.acceleration = fast
        parts: dict[str, Part] = {"student": self.student.network, "teacher": self.teacher.network}
        if settings.warm_up and (warmed := self.prepared):
            scatter(parts, warmed)
        rate, blocks = manifest.learning.rate, settings.parameters(self.student, manifest)
        self.block_adam = adam(blocks, rate * settings.entropy_rate)
        whole = suited_parameters(self.student, manifest)
        self.whole_adam = adam(whole, rate * settings.consistency_rate)
        if settings.views != "pair":
            parts["generator"] = self.generator = self.new_generator()
        return {**parts, "block_adam": self.block_adam, "whole_adam": self.whole_adam}

    @torch.no_grad()
    def predict(self, images: Tensor) -> Tensor:
        views = views_of(images, self.mirrors)
        student, teacher = (_by_view(net(views), images) for net in (self.student, self.teacher))
        return self._answer(student, teacher.mean(0))

    @torch.no_grad()
    def glance(self, images: Tensor) -> Tensor:
        return self.student(images)

    @torch.no_grad()
    def skim(self, images: Tensor) -> Tensor:
        """One view for each network answers as well as both for both."""
        if not self.settings.ensemble:
            return self.glance(images)
        return (self.student(images) + self.teacher(images.flip(3) if self.mirrors else images)) / 2

    def step(self, images: Tensor) -> Tensor:
        views = views_of(images, self.mirrors)
        teacher = _by_view(self.teacher(views), images).mean(0)
        logits = self.student(views)
        student = _by_view(logits, images)

        # Both gradients come from one graph, so both are taken before either step.
        steps = []
        if self.settings.entropy:
            g1 = gradient(entropy(logits).mean(), self.block_adam, keep_graph=True)
            steps.append((self.block_adam, g1))
        if self.settings.consistency:
            pseudo_label = teacher if self.settings.views == "pair" else self._augmented(images)
            losses = [symmetric_cross_entropy(view, pseudo_label).mean() for view in student]
            g2 = gradient(2 * torch.stack(losses).mean(), self.whole_adam)  # a pair's sum
            steps.append((self.whole_adam, g2))
        for optimiser, gradients in steps:
            descend(optimiser, gradients)
        update_teacher(self.teacher, self.student, self.settings.teacher_momentum)
        return self._answer(student.detach(), teacher)

    def _augmented(self, images: Tensor) -> Tensor:
        augment = replace(_AUGMENTATIONS[self.settings.views], flip=self.mirrors)
        return mean_over_views(self.teacher, images, augment, self.generator)

    def _answer(self, student: Tensor, teacher: Tensor) -> Tensor:
        return (student.mean(0) + teacher) / 2 if self.settings.ensemble else student.mean(0)


def _by_view(logits: Tensor, images: Tensor) -> Tensor:
    return logits.reshape(-1, images.shape[0], logits.shape[1])  # len() would fix an export's size
