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
    views_of,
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
        self.mirrors = self.bundle.manifest.flip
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
        views = views_of(images, self.mirrors)
        student, teacher = (_by_view(net(views), images) for net in (self.student, self.teacher))
        return (student.mean(0) + teacher.mean(0)) / 2

    def step(self, images: Tensor) -> Tensor:
        views = views_of(images, self.mirrors)
        with torch.no_grad():
            pseudo_label = _by_view(self.teacher(views), images).mean(0)
        logits = self.student(views)
        student = _by_view(logits, images)

        losses = [symmetric_cross_entropy(view, pseudo_label).mean() for view in student]
        consistency = 2 * torch.stack(losses).mean()  # the sum over a pair of views
        # Both gradients come from one graph, so both are taken before either step.
        g1 = gradient(entropy(logits).mean(), self.block_adam, keep_graph=True)
        g2 = gradient(consistency, self.whole_adam)
        descend(self.block_adam, g1)
        descend(self.whole_adam, g2)
        update_teacher(self.teacher, self.student, self.settings.teacher_momentum)

        return (student.detach().mean(0) + pseudo_label) / 2


def _by_view(logits: Tensor, images: Tensor) -> Tensor:
    return logits.reshape(-1, len(images), logits.shape[1])
