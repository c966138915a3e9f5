"""ETA learns from reliable answers unlike those before. EATA also holds important weights still.

Niu et al., Efficient Test-Time Model Adaptation without Forgetting, ICML 2022.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from stream_tta.errors import UsageError
from stream_tta.methods.options import Amount, Share, given_or
from stream_tta.methods.source_data import Preparation
from stream_tta.methods.state import Parts
from stream_tta.methods.tent import Tent, TentSettings
from stream_tta.methods.training import (
    adaptable_copy,
    entropy,
    entropy_limit,
    follow,
    minimise,
    trainable,
)
from stream_tta.models.bundle import Bundle
from stream_tta.models.norms import norm_parameters

FISHER_IMAGES = 2000


@dataclass(frozen=True)
class EtaSettings(TentSettings):
    similarity_limit: Share | None = None
    """ε. By default the benchmark's, for the number of classes."""


@dataclass(frozen=True)
class EataSettings(EtaSettings):
    fisher_weight: Amount | None = None
    """β, likewise."""


class Eta(Tent):
    settings: EtaSettings = EtaSettings()
    similarity_limits = (0.4, 0.1, 0.05)

    def start(self) -> Parts:
        usual = self.bundle.manifest.by_scale(*self.similarity_limits)
        self.similarity_limit = given_or(self.settings.similarity_limit, usual)
        self.seen = self.bundle.model.mean.new_empty(0)
        """m, the average of the answers learned from. Empty until there is one."""
        return {**super().start(), "seen": self.seen}

    def step(self, images: Tensor) -> Tensor:
        logits = self.student(images)
        h, p, limit = entropy(logits), logits.detach().softmax(1), entropy_limit(logits)
        kept = h < limit
        if self.seen.numel():
            kept &= functional.cosine_similarity(p, self.seen[None]) < self.similarity_limit
        if kept.any():
            follow(self.seen, p[kept].mean(0))
            weights = (limit - h.detach()).exp()
            minimise((weights * h)[kept].mean() + self.penalty(), self.optimiser)
        return logits.detach()

    def penalty(self) -> Tensor | float:
        return 0


class Eata(Eta):
    settings: EataSettings = EataSettings()

    @classmethod
    def prepare(cls, bundle: Bundle, given: Preparation) -> Mapping[str, Tensor]:
        """F, the mean of the batches' squared gradients, for the norms and the selected blocks."""
        model = adaptable_copy(bundle.model)
        trainable(norm_parameters(model) + model.block_parameters(bundle.manifest.selected_blocks))
        named = {name: p for name, p in model.network.named_parameters() if p.requires_grad}
        fisher = {name: torch.zeros_like(parameter) for name, parameter in named.items()}
        batches = given.source.sample(given.generator, FISHER_IMAGES)
        for done, batch in enumerate(batches, start=1):
            logits = model(given.source.load(batch))
            loss = functional.cross_entropy(logits, logits.argmax(1))
            gradients = torch.autograd.grad(loss, list(named.values()), materialize_grads=True)
            for total, gradient in zip(fisher.values(), gradients, strict=True):
                total += gradient.square() / len(batches)
            given.progress("Weighing parameters for eata", done, len(batches))
        return fisher

    def check(self) -> None:
        self.require_prepared("its Fisher weights")

    def start(self) -> Parts:
        parts, fisher = super().start(), self.prepared
        names = {parameter: name for name, parameter in self.student.network.named_parameters()}
        if missing := [names[p] for p in self.trained if names[p] not in fisher]:
            raise UsageError(
                f"The bundle has no Fisher weight for {missing[0]}. Use eta, or select that block "
                "in 'stream-tta prepare'."
            )
        beta = given_or(self.settings.fisher_weight, self.bundle.manifest.by_scale(1, 1, 2000))
        self.stiffness = [beta * fisher[names[p]].to(p) for p in self.trained]
        return parts

    def penalty(self) -> Tensor:
        terms = zip(self.stiffness, self.trained, self.origin, strict=True)
        return torch.stack([(f * (now - then).square()).sum() for f, now, then in terms]).sum()
