"""AdaContrast: learn the neighbours' labels, and to tell an image from those of other classes.

Chen et al., Contrastive Test-Time Adaptation, CVPR 2022.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from stream_tta.methods.augmentation import strong_views, weak_views
from stream_tta.methods.base import Method
from stream_tta.methods.options import Amount, Share, suited_parameters
from stream_tta.methods.state import Parts
from stream_tta.methods.training import minimise, sgd, update_teacher
from stream_tta.models.norms import stored_statistics

KEPT = 16_384
"""Entries in the queue and, give or take a batch, in the bank."""
FIRST_SAMPLES = 1024
"""Until so many are in the bank, the student labels alone."""
NEIGHBOURS = 10
TEMPERATURE = 0.07


@dataclass(frozen=True)
class AdaContrastSettings:
    rate: Amount = 2e-4
    weight_decay: Amount = 1e-4
    teacher_momentum: Share = 0.999
    statistics_momentum: Share = 0.1
    """How far each pass moves the stored statistics, with which the student answers."""


class AdaContrast(Method):
    settings = AdaContrastSettings()

    def start(self) -> Parts:
        model, classes = self.bundle.model, len(self.bundle.manifest.classes)
        width = self.bundle.anatomy.head_of(model).in_features
        momentum = self.settings.statistics_momentum
        self.student, self.teacher = (self.copy_model(momentum) for _ in range(2))
        manifest, decay = self.bundle.manifest, self.settings.weight_decay
        rate = self.settings.rate * manifest.learning.rate
        self.optimiser = sgd(suited_parameters(self.student, manifest), rate, decay=decay)
        self.generator = self.new_generator()
        self.keys = normalize(torch.randn(KEPT, width, generator=self.generator).to(model.mean))
        self.key_labels = torch.randint(classes, (KEPT,), generator=self.generator).to(model.device)
        self.bank = model.mean.new_empty(0, width + classes)
        """Each row is a unit feature, followed by its probabilities."""
        self.queue_pointer, self.bank_pointer = torch.tensor(0), torch.tensor(0)
        names = ("student", "teacher", "optimiser", "generator", "keys", "key_labels", "bank")
        return {name: getattr(self, name) for name in (*names, "queue_pointer", "bank_pointer")}

    @torch.no_grad()
    def predict(self, images: Tensor) -> Tensor:
        with stored_statistics(self.student):
            return self.student(images)

    def step(self, images: Tensor) -> Tensor:
        forward, flip = self.bundle.anatomy.features_and_logits, self.bundle.manifest.flip
        weak = weak_views(images, self.generator, flip)
        first, second = (strong_views(images, self.generator, flip) for _ in range(2))
        with torch.no_grad():
            labels = self._pseudo_labels(*forward(self.student, weak))
        features, logits = forward(self.student, first)
        update_teacher(self.teacher, self.student, self.settings.teacher_momentum)
        query, key = normalize(features), normalize(forward(self.teacher, second)[0])

        # The scores are those of the keys before the enqueue, and the labels those after it.
        slots = _advance(self.queue_pointer, len(images), KEPT)
        self.key_labels[slots] = labels[-KEPT:]
        others = (query @ self.keys.T).masked_fill(self.key_labels == labels[:, None], -math.inf)
        scores = torch.cat([(query * key).sum(1, keepdim=True), others], 1) / TEMPERATURE
        contrast = cross_entropy(scores, torch.zeros_like(labels))
        mean = logits.softmax(1).mean(0)
        diversity = (mean * (mean + 1e-8).log()).sum()
        minimise(contrast + cross_entropy(logits, labels) + diversity, self.optimiser)
        self.keys[slots] = key[-KEPT:]

        self._store(*forward(self.teacher, weak))
        return self.predict(images)

    def _pseudo_labels(self, features: Tensor, logits: Tensor) -> Tensor:
        if len(self.bank) < FIRST_SAMPLES:
            return logits.argmax(1)
        width = features.shape[1]
        nearest = (features @ self.bank[:, :width].T).topk(NEIGHBOURS).indices
        return self.bank[:, width:][nearest].mean(1).argmax(1)

    def _store(self, features: Tensor, logits: Tensor) -> None:
        rows, held = torch.cat([normalize(features), logits.softmax(1)], 1), len(self.bank)
        if held < KEPT:
            self.bank_pointer.fill_(held)
            self.bank.data = torch.cat([self.bank, rows])
        else:
            self.bank[_advance(self.bank_pointer, len(rows), held)] = rows[-held:]


def _advance(pointer: Tensor, rows: int, size: int) -> Tensor:
    """A ring's next slots. Of more rows than it holds, only the last get one."""
    slots = (pointer + torch.arange(rows)) % size
    pointer.add_(rows).remainder_(size)
    return slots[-size:]
