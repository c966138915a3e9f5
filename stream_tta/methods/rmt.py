"""RMT, source-free: a symmetric loss against a teacher, and a pull towards the source's classes.

Döbler et al., Robust Mean Teacher for Continual and Gradual Test-Time Adaptation, CVPR 2023.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import count

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from stream_tta.methods.augmentation import Augmentation
from stream_tta.methods.base import Method
from stream_tta.methods.options import Amount, Rates, Share, suited_parameters
from stream_tta.methods.source_data import Preparation, prototypes
from stream_tta.methods.state import Part, Parts, gather, scatter, section
from stream_tta.methods.training import (
    adaptable_copy,
    minimise,
    symmetric_cross_entropy,
    update_teacher,
)
from stream_tta.methods.warm_up import warm_up
from stream_tta.models.bundle import Bundle

PROTOTYPE_IMAGES = 100_000
PROJECTION = 128
TEMPERATURE = 0.1


@dataclass(frozen=True)
class RmtSettings(Rates):
    sgd_rate: Amount = 0.01
    teacher_momentum: Share = 0.999


class Rmt(Method):
    settings = RmtSettings()

    @classmethod
    def prepare(cls, bundle: Bundle, given: Preparation) -> Mapping[str, Tensor]:
        """The prototypes, and the student, teacher and optimiser after their warm-up."""
        source, done = given.source, count(1)
        batches = source.one_pass(given.generator, PROTOTYPE_IMAGES // source.batch_size + 1)
        means = prototypes(
            *(adaptable_copy(bundle.model), bundle.anatomy, source, batches),
            lambda: given.progress("Taking prototypes for rmt", next(done), len(batches)),
        )
        rates = replace(
            cls.settings,
            adam_rate=cls.settings.adam_rate * given.rate_scale,
            sgd_rate=cls.settings.sgd_rate * given.rate_scale,
        )
        warmed = warm_up(
            *(bundle.model, partial(rates.optimiser, manifest=bundle.manifest), source),
            *(given.warmup_samples, given.generator, partial(given.progress, "Warming up rmt")),
        )
        return {"prototypes": means.to(bundle.model.mean), **gather(warmed)}

    def check(self) -> None:
        self.require_prepared("the classes' prototypes")

    def start(self) -> Parts:
        prepared, like = self.prepared, self.bundle.model.mean
        self.augment = Augmentation(flip=self.bundle.manifest.flip)
        self.prototypes = prepared["prototypes"].to(like)
        self.generator = self.new_generator()
        self.student, self.teacher = self.copy_model(), self.copy_model()
        self.projector = nn.Sequential(
            _linear(self.prototypes.shape[1], self.generator),
            nn.ReLU(),
            _linear(PROJECTION, self.generator),
        ).to(like)
        # The student comes first, so that its moments from the warm-up find their places.
        everything = [
            *suited_parameters(self.student, self.bundle.manifest),
            *self.projector.parameters(),
        ]
        self.optimiser = self.settings.optimiser(everything, self.bundle.manifest)
        warmed: dict[str, Part] = {
            "student": self.student.network,
            "teacher": self.teacher.network,
            "optimiser": self.optimiser,
        }
        if section(prepared, "student"):
            scatter(warmed, prepared)
        return {**warmed, "projector": self.projector, "generator": self.generator}

    @torch.no_grad()
    def predict(self, images: Tensor) -> Tensor:
        return (self.student(images) + self.teacher(images)) / 2

    def step(self, images: Tensor) -> Tensor:
        forward = partial(self.bundle.anatomy.features_and_logits, self.student)
        features, logits = forward(images)
        view_features, view_logits = forward(self.augment(images, self.generator))
        target = self.teacher(images)

        nearest = (features.detach() @ normalize(self.prototypes).T).argmax(1)
        triples = torch.cat([self.prototypes[nearest], features, view_features])
        contrast = _contrast(normalize(self.projector(triples)))
        losses = [symmetric_cross_entropy(z, target).mean() for z in (logits, view_logits)]
        minimise((losses[0] + losses[1]) / 2 + contrast, self.optimiser)
        update_teacher(self.teacher, self.student, self.settings.teacher_momentum)
        return (logits.detach() + target) / 2


def _contrast(units: Tensor) -> Tensor:
    """L_c. The three thirds of `units` each have a row for every sample."""
    itself = torch.eye(len(units), dtype=torch.bool, device=units.device)
    scores = (units @ units.T / TEMPERATURE).masked_fill(itself, -math.inf).log_softmax(1)
    third = len(units) // 3
    return -scores[itself.roll(third, 1) | itself.roll(-third, 1)].mean()


def _linear(inputs: int, generator: torch.Generator) -> nn.Module:
    """As PyTorch initialises one, but from our generator."""
    layer: nn.Module = nn.utils.skip_init(nn.Linear, inputs, PROJECTION)
    for parameter in layer.parameters():
        nn.init.uniform_(parameter, -(inputs**-0.5), inputs**-0.5, generator)
    return layer
