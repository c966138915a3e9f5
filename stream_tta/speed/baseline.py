"""DPLOT as a research script has it, to measure our step against.

Contiguous float32, eager, two full backward passes, PyTorch's default Adam, and a Python loop for
the teacher. It gives our step's results, to rounding.
"""

import torch
from torch import Tensor

from stream_tta.methods.dplot import Dplot
from stream_tta.methods.state import scatter
from stream_tta.methods.training import adaptable_copy, entropy, symmetric_cross_entropy, views_of
from stream_tta.models.bundle import Bundle


class PlainDplot:
    def __init__(self, bundle: Bundle) -> None:
        self._mirrors = bundle.manifest.flip
        self.student, self.teacher = adaptable_copy(bundle.model), adaptable_copy(bundle.model)
        for model in (self.student, self.teacher):
            model.lay_out(torch.contiguous_format)
        if any(name.startswith("dplot.") for name in bundle.prepared):
            networks = {"student": self.student.network, "teacher": self.teacher.network}
            scatter({f"dplot.{name}": part for name, part in networks.items()}, bundle.prepared)
        self.student.requires_grad_()
        self._blocks = self.student.block_parameters(bundle.manifest.selected_blocks)
        self.block_adam = torch.optim.Adam(self._blocks, Dplot.settings.entropy_rate)
        self.whole_adam = torch.optim.Adam(
            self.student.parameters(), Dplot.settings.consistency_rate
        )

    def step(self, images: Tensor) -> Tensor:
        views = views_of(images, self._mirrors)
        logits = self.student(views)
        student = logits.split(len(images))
        teacher = torch.stack(self.teacher(views).split(len(images))).mean(0)

        torch.autograd.backward(entropy(logits).mean(), retain_graph=True)
        first = [parameter.grad for parameter in self._blocks]
        self.student.zero_grad()
        losses = [symmetric_cross_entropy(view, teacher).mean() for view in student]
        torch.autograd.backward(2 * torch.stack(losses).mean())
        self.whole_adam.step()
        for parameter, gradient in zip(self._blocks, first, strict=True):
            parameter.grad = gradient
        self.block_adam.step()
        self.student.zero_grad()

        momentum = Dplot.settings.teacher_momentum
        for slow, fast in zip(self.teacher.parameters(), self.student.parameters(), strict=True):
            slow.data = momentum * slow.data + (1 - momentum) * fast.data
        return (torch.stack(student).detach().mean(0) + teacher) / 2
