"""Chooses what a network trains and how fast, and tries that on a short simulated stream."""

import logging
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from stream_tta.corruptions import corrupt
from stream_tta.methods.dplot import Dplot
from stream_tta.methods.source_data import SourceData
from stream_tta.methods.training import adaptable_copy
from stream_tta.models.alignment import alignments
from stream_tta.models.alignment_places import has_batch_norm
from stream_tta.models.bundle import Bundle
from stream_tta.models.classifier import Classifier, to_images
from stream_tta.models.manifest import Learning
from stream_tta.models.norms import norm_parameters
from stream_tta.progress import OnProgress

log = logging.getLogger(__name__)

DAMAGE = ("speckle_noise", "gaussian_blur", "spatter")
"""The benchmark keeps these apart, for choosing settings."""
SEVERITY = 4
BATCH_SIZE = 32
LOWERINGS = (1, 0.1, 0.01, 0)
FROZEN_WEIGHTS = (0.5, 0.25)
BY_HEART = 99
"""Per cent. If a model is so accurate, the source images count as its training images."""
PAPERS = ("cifar-resnet", "robustbench:")


class Trial(NamedTuple):
    """Errors are in per cent."""

    frames: float
    frozen_error: float
    error: float
    lowering: float
    """The factor on the rates that it has settled on."""
    harms: float
    """1 if the frozen model is clearly better all the same."""
    frozen_weight: float
    """The frozen model's share in the blend that it has settled on."""
    blended_error: float


def suited_learning(model: Classifier) -> Learning:
    """Without BatchNorm to hold its scale, a network is soon ruined at the papers' rates."""
    if has_batch_norm(model) and not alignments(model):
        return Learning()
    return Learning(trains="norms", rate=0.1) if norm_parameters(model) else Learning(rate=0.01)


def lowered(bundle: Bundle, factor: float) -> Bundle:
    """A rate that must be lowered has done its harm in DPLOT's warm-up too, so that is dropped."""
    if factor == 1:
        return bundle
    learning = bundle.manifest.learning
    learning = learning.model_copy(update={"rate": float(f"{factor * learning.rate:g}")})
    prepared = {name: t for name, t in bundle.prepared.items() if not name.startswith("dplot.")}
    manifest = bundle.manifest.model_copy(update={"learning": learning})
    return replace(bundle, manifest=manifest, prepared=prepared)


def try_default_method(
    bundle: Bundle,
    source: SourceData,
    accuracy: float | None,
    steps: int,
    seed: int,
    progress: OnProgress,
) -> Trial:
    """Lower the rates until learning is not clearly worse than batch statistics alone.

    Then see whether the two models together are clearly better than the adapted one. A network
    that was trained on heavily augmented images often errs on other frames once it is adapted.
    Images known by heart flatter the frozen model, so if it loses even on those, it gets no share.
    """
    generator = torch.Generator().manual_seed(seed)
    drawn = replace(source, batch_size=BATCH_SIZE).endless(generator)
    batches = [
        (_damaged(source, b, n, steps), source.labels[b])
        for n, b in zip(range(steps), drawn, strict=False)
    ]
    truths, model = torch.cat([labels for _, labels in batches]), bundle.model
    stream = [to_images(pixels, model.device) for pixels, _ in batches]

    def wrong(logits: list[Tensor]) -> Tensor:
        answers = torch.cat(logits).argmax(1).cpu()
        return answers != truths[: len(answers)]

    theirs = [*map(model, stream)]
    frozen, plain = wrong(theirs), wrong([*map(adaptable_copy(model), stream)])
    for factor in (1,) if bundle.manifest.architecture.startswith(PAPERS) else LOWERINGS:
        method, answers = Dplot(lowered(bundle, factor), batch_size=BATCH_SIZE), []
        for done, images in enumerate(stream, start=1):
            answers.append(method.step(images))
            progress("Trying dplot", done, steps)
        # Harm builds up, and shows first in the student.
        adapted, at_last = wrong(answers), wrong([method.glance(one) for one in stream])
        if not (clearly_worse(adapted, plain) or clearly_worse(at_last, plain)):
            break
    outdone = (accuracy or 0) >= BY_HEART and clearly_worse(frozen, adapted)
    weights = () if outdone else FROZEN_WEIGHTS
    blends = {w: wrong([*torch._foreach_lerp(answers, theirs, w)]) for w in weights}
    better = {w: blend for w, blend in blends.items() if clearly_worse(adapted, blend)}
    weight, best = min(better.items(), key=lambda one: int(one[1].sum()), default=(0, adapted))
    before, after, blended = (100 * one.double().mean().item() for one in (frozen, adapted, best))
    harms = clearly_worse(adapted, frozen)
    return Trial(len(truths), before, after, factor, harms, weight, blended)


def _damaged(source: SourceData, batch: list[int], step: int, steps: int) -> np.ndarray:
    name = DAMAGE[step * len(DAMAGE) // steps]
    return corrupt(source.pixels(batch), name, SEVERITY, [(step, index) for index in batch])


def clearly_worse(wrong: Tensor, other: Tensor) -> bool:
    """By McNemar's test, at two deviations."""
    lost, won = int((wrong & ~other).sum()), int((other & ~wrong).sum())
    return lost - won > 2 * math.sqrt(lost + won)
