"""DPLOT: entropy for the domain-specific blocks, and a paired-view teacher for everything.

Yu, Shin, Back, Ko, Noh and Lee, Domain-Specific Block Selection and Paired-View Pseudo-Labeling
for Online Test-Time Adaptation, CVPR 2024. What happens before deployment is in
block_selection.py and warm_up.py.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from stream_tta.methods.base import Method
from stream_tta.methods.state import Part, scatter, section
from stream_tta.methods.training import (
    adam,
    adaptable_copy,
    descend,
    entropy,
    gradient,
    symmetric_cross_entropy,
    update_teacher,
)


@dataclass(frozen=True)
class DplotSettings:
    entropy_rate: float = 1e-3
    """Adam's rate for the selected blocks."""
    consistency_rate: float = 1e-4
    """Adam's rate for all parameters."""
    teacher_momentum: float = 0.999


class Dplot(Method):
    settings = DplotSettings()

    def start(self) -> Mapping[str, Part]:
        self.student = adaptable_copy(self.bundle.model)
        self.teacher = adaptable_copy(self.bundle.model)
        networks = {"student": self.student.network, "teacher": self.teacher.network}
        if warmed := section(self.bundle.prepared, "dplot"):
            scatter(networks, warmed)
        blocks = self.student.block_parameters(self.bundle.manifest.selected_blocks)
        self.block_adam = adam(blocks, self.settings.entropy_rate)
        self.whole_adam = adam(self.student.parameters(), self.settings.consistency_rate)
        return {**networks, "block_adam": self.block_adam, "whole_adam": self.whole_adam}

    @torch.no_grad()
    def predict(self, images: Tensor) -> Tensor:
        views = _paired_views(images)
        return (_mean_of_views(self.student(views)) + _mean_of_views(self.teacher(views))) / 2

    def step(self, images: Tensor) -> Tensor:
        views = _paired_views(images)
        with torch.no_grad():
            pseudo_label = _mean_of_views(self.teacher(views))
        logits = self.student(views)

        plain, flipped = logits.chunk(2)
        consistency = (
            symmetric_cross_entropy(plain, pseudo_label).mean()
            + symmetric_cross_entropy(flipped, pseudo_label).mean()
        )
        # Both gradients come from one graph, so both are taken before either step.
        g1 = gradient(entropy(logits).mean(), self.block_adam, keep_graph=True)
        g2 = gradient(consistency, self.whole_adam)
        descend(self.block_adam, g1)
        descend(self.whole_adam, g2)
        update_teacher(self.teacher, self.student, self.settings.teacher_momentum)

        return (_mean_of_views(logits.detach()) + pseudo_label) / 2


def _paired_views(images: Tensor) -> Tensor:
    """The batch followed by its mirror images."""
    return torch.cat([images, images.flip(3)])


def _mean_of_views(logits: Tensor) -> Tensor:
    plain, flipped = logits.chunk(2)
    return (plain + flipped) / 2
