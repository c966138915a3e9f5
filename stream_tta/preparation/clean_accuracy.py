"""The source model's accuracy on clean images, and whether its preprocessing may be wrong."""

import logging
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from stream_tta.methods.source_data import SourceData
from stream_tta.models.classifier import Classifier
from stream_tta.models.manifest import IMAGENET_MEAN, IMAGENET_STD
from stream_tta.progress import OnProgress

log = logging.getLogger(__name__)

IMAGES = 5000
TRIAL_IMAGES = 500
LOW = 50
"""Per cent. Any classifier worth adapting gets more of its own clean images right."""
MARGIN = 3
"""Points by which another normalisation must win."""

_USUAL = (
    (IMAGENET_MEAN, IMAGENET_STD),
    ((0.5, 0.5, 0.5), (0.5, 0.5, 0.5)),
    ((0, 0, 0), (1, 1, 1)),
    ((0, 0, 0), (0.003922, 0.003922, 0.003922)),
)


def _sizes(quick: bool) -> tuple[int, int]:
    return (IMAGES // 10, TRIAL_IMAGES // 4) if quick else (IMAGES, TRIAL_IMAGES)


def check_accuracy(
    model: Classifier, source: SourceData, progress: OnProgress, quick: bool = False
) -> float:
    """Return the accuracy in per cent, and warn if a usual normalisation does better."""
    checked, tried = (-(-most // source.batch_size) for most in _sizes(quick))
    batches = source.one_pass(torch.Generator().manual_seed(0), checked)
    trial = batches[:tried]
    total, done = len(batches) + len(trial) * len(_USUAL), 0

    def marked(classify: Callable[[Tensor], Tensor], some: Sequence[list[int]]) -> list[Tensor]:
        nonlocal done
        right = []
        for batch in some:
            right.append(classify(source.load(batch)).argmax(1).cpu() == source.labels[batch])
            progress("Checking clean accuracy", done := done + 1, total)
        return right

    def normalising(mean: Sequence[float], std: Sequence[float]) -> Callable[[Tensor], Tensor]:
        shift, scale = (model.mean.new_tensor(values).view(3, 1, 1) for values in (mean, std))
        return lambda images: model((images - shift) / scale * model.std + model.mean)

    marks = marked(model, batches)
    clean, ours = _per_cent(marks), _per_cent(marks[: len(trial)])
    best, (mean, std) = max((_per_cent(marked(normalising(*way), trial)), way) for way in _USUAL)
    labels = torch.cat([source.labels[batch] for batch in batches])
    if best > ours + MARGIN * (2 if quick else 1):
        log.warning(
            "The preprocessing looks wrong: clean accuracy is %.1f%%, but %.1f%% with "
            "--mean %s --std %s.",
            *(ours, best, ",".join(map(str, mean)), ",".join(map(str, std))),
        )
    elif clean < LOW:
        log.warning(
            "Clean accuracy is only %.1f%%, so the preprocessing may be wrong. Check --mean, --std "
            "and --input-size, the weights, and that the classes are in the model's order.",
            clean,
        )
    elif len(labels[torch.cat(marks)].unique()) == 1 < len(labels.unique()):
        log.warning(
            "The model gets clean images of one class only right. Check the preprocessing and the "
            "weights, and have it return logits."
        )
    return clean


def _per_cent(marks: list[Tensor]) -> float:
    return 100 * torch.cat(marks).double().mean().item()
