"""SAR: minimise reliable answers' entropy where the loss is flat, and start again on collapse.

Niu et al., Towards Stable Test-Time Adaptation in Dynamic Wild World, ICLR 2023.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from stream_tta.methods.base import Method
from stream_tta.methods.options import Amount, Selection, given_or
from stream_tta.methods.state import Parts
from stream_tta.methods.training import descend, entropy, entropy_limit, follow, gradient, sgd
from stream_tta.models.bundle import Bundle
from stream_tta.models.classifier import Classifier
from stream_tta.models.norms import norm_layers


@dataclass(frozen=True)
class SarSettings(Selection):
    rate: Amount | None = None
    """SGD's. By default 1e-3, or at ImageNet's scale 2.5e-4 unless the model is a transformer."""
    radius: Amount = 0.05
    """How far uphill the gradient is taken."""
    collapse: Amount = 0.2
    """An average entropy below this restores the source weights."""


class Sar(Method):
    _shares_untrained = True
    settings = SarSettings()

    def start(self) -> Parts:
        bundle = self.bundle
        self.student = self.copy_model()
        self.trained, self.origin = self._parameters(self.student), self._parameters(bundle.model)
        slow = bundle.manifest.imagenet_scale and not bundle.anatomy.attends
        rate = given_or(self.settings.rate, 2.5e-4 if slow else 1e-3)
        self.optimiser = sgd(self.trained, rate * bundle.manifest.learning.rate, nesterov=False)
        self.level = bundle.model.mean.new_empty(0)
        """e, the average entropy. Empty while undefined."""
        return {"student": self.student, "optimiser": self.optimiser, "level": self.level}

    def _parameters(self, model: Classifier) -> list[nn.Parameter]:
        chosen = self.settings.parameters(model, self.bundle.manifest)
        top = top_layers(self.bundle) if self.settings.trains == "norms" else ()
        frozen = set(model.block_parameters(top))
        return [parameter for parameter in chosen if parameter not in frozen] or chosen

    @torch.no_grad()
    def predict(self, images: Tensor) -> Tensor:
        return self.student(images)

    def step(self, images: Tensor) -> Tensor:
        logits = self.student(images)
        h, limit = entropy(logits), entropy_limit(logits)
        reliable = h < limit
        uphill = gradient(_mean(h[reliable]), self.optimiser)
        reach = self.settings.radius / (nn.utils.get_total_norm(uphill) + 1e-12)

        here = [parameter.detach().clone() for parameter in self.trained]
        self._move_to([p + reach * g for p, g in zip(here, uphill, strict=True)])
        h = entropy(self.student(images))
        reliable &= h < limit
        loss = _mean(h[reliable])
        downhill = gradient(loss, self.optimiser)
        self._move_to(here)
        descend(self.optimiser, downhill)

        if reliable.any():
            follow(self.level, loss[None])
        if (self.level < self.settings.collapse).any():
            self._move_to(self.origin)  # the momentum stays, as in the benchmark
            self.level.data = self.level.new_empty(0)
        return logits.detach()

    @torch.no_grad()
    def _move_to(self, values: Sequence[Tensor]) -> None:
        for parameter, value in zip(self.trained, values, strict=True):
            parameter.copy_(value)


def _mean(values: Tensor) -> Tensor:
    """Of no values it is 0, with a gradient of 0."""
    return values.sum() / max(1, len(values))


def top_layers(bundle: Bundle) -> tuple[str, ...]:
    """The modules whose norms stay frozen. A stage is a module that holds blocks.

    They are the stages from the fourth on or, of a transformer in one stage, the last quarter of
    the blocks and all that follows.
    """
    blocks = [block.name for block in bundle.manifest.blocks]
    stages = list(dict.fromkeys(name.rpartition(".")[0] for name in blocks))
    if len(stages) > 1 or not bundle.anatomy.attends:
        return tuple(stages[3:])
    first, norms = blocks[len(blocks) * 3 // 4], norm_layers(bundle.model)
    inside = (at for at, name in enumerate(norms) if name.startswith(f"{first}."))
    return tuple(norms[next(inside, len(norms)) :])
