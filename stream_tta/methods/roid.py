"""ROID: weigh samples by certainty and diversity, lean on the source weights, correct the prior.

Marsden et al., Universal Test-time Adaptation through Weight Ensembling, Diversity Weighting, and
Prior Correction, WACV 2024.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity

from stream_tta.methods.augmentation import Augmentation
from stream_tta.methods.options import Share
from stream_tta.methods.state import Parts
from stream_tta.methods.tent import Tent, TentSettings
from stream_tta.methods.training import entropy, follow, minimise, symmetric_cross_entropy


@dataclass(frozen=True)
class RoidSettings(TentSettings):
    source_share: Share = 0.01
    """How far each step moves the weights back to the source's."""
    prior_correction: bool = True


class Roid(Tent):
    settings: RoidSettings = RoidSettings()

    def start(self) -> Parts:
        manifest = self.bundle.manifest
        self.augment = Augmentation(padding="reflect", noise_and_blur=False, flip=manifest.flip)
        self.seen = self.bundle.model.mean.new_ones(len(manifest.classes)) / len(manifest.classes)
        """m, the average answer."""
        self.generator = self.new_generator()
        return {**super().start(), "seen": self.seen, "generator": self.generator}

    def predict(self, images: Tensor) -> Tensor:
        return self._corrected(self.glance(images))

    def glance(self, images: Tensor) -> Tensor:
        return super().predict(images)

    def step(self, images: Tensor) -> Tensor:
        logits = self.student(images)
        p = logits.detach().softmax(1)
        diversity = _scaled(1 - cosine_similarity(p, self.seen[None]))
        certainty = _scaled(-entropy(logits.detach()))
        # Samples that are all alike cannot be weighed: the weights are 0/0, or rounding errors.
        if (diversity * certainty).isfinite().all() and (images != images[0]).any():
            weights, kept = (3 * diversity * certainty).exp(), diversity >= diversity.mean()
            follow(self.seen, p.mean(0))
            view_logits = self.student(self.augment(images[kept], self.generator))
            losses = _slr(logits[kept]) + symmetric_cross_entropy(view_logits, logits[kept])
            minimise((weights[kept] * losses).sum() / self.batch_size, self.optimiser)
            with torch.no_grad():
                for now, then in zip(self.trained, self.origin, strict=True):
                    now.lerp_(then, self.settings.source_share)
        return self._corrected(logits.detach())

    def _corrected(self, logits: Tensor) -> Tensor:
        """z⊙π, times the number of classes: the same labels, on the scale of the logits."""
        if not self.settings.prior_correction:
            return logits
        classes, mean = logits.shape[1], logits.softmax(1).mean(0)
        smoothing = max(1 / len(logits), 1 / classes) / mean.max()
        return logits * classes * (mean + smoothing) / (1 + smoothing * classes)


def _scaled(values: Tensor) -> Tensor:
    low, high = values.aminmax()
    return (values - low) / (high - low)


def _slr(logits: Tensor) -> Tensor:
    """The soft likelihood ratio, for each row."""
    p = logits.softmax(1).clamp(max=0.99)
    return -(p * (p / (1 - p) + 1e-5).log()).sum(1)
