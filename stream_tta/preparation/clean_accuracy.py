"""A model's accuracy on clean images, and whether its preprocessing or classes are wrong."""

import logging
import shlex
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from stream_tta.errors import UsageError
from stream_tta.methods.source_data import SourceData
from stream_tta.models.bundle import Bundle
from stream_tta.models.manifest import IMAGENET_MEAN, IMAGENET_STD
from stream_tta.progress import OnProgress

log = logging.getLogger(__name__)

IMAGES = 5000
TRIAL_IMAGES = 500
LOW = 50
"""Per cent. Any classifier worth adapting gets more of its own clean images right."""
MARGIN = 3
"""Points by which another normalisation must win."""
MISPLACED = 0.1
"""Of the images, for swapped classes to count. Two among very many may just look alike."""
TELLING_IMAGES = 5

_USUAL = (
    (IMAGENET_MEAN, IMAGENET_STD),
    ((0.5, 0.5, 0.5), (0.5, 0.5, 0.5)),
    ((0, 0, 0), (1, 1, 1)),
    ((0, 0, 0), (0.003922, 0.003922, 0.003922)),
)


def _sizes(quick: bool) -> tuple[int, int]:
    return (IMAGES // 10, TRIAL_IMAGES // 4) if quick else (IMAGES, TRIAL_IMAGES)


def check_accuracy(
    bundle: Bundle, source: SourceData, progress: OnProgress, quick: bool = False
) -> float:
    """In per cent. It refuses swapped classes, and warns if a usual normalisation does better."""
    model = bundle.model
    checked, tried = (-(-most // source.batch_size) for most in _sizes(quick))
    batches = source.one_pass(torch.Generator().manual_seed(0), checked)
    trial = batches[:tried]
    total, done = len(batches) + len(trial) * len(_USUAL), 0

    def answered(classify: Callable[[Tensor], Tensor], some: Sequence[list[int]]) -> Tensor:
        nonlocal done
        answers = []
        for batch in some:
            answers.append(classify(source.load(batch)).argmax(1).cpu())
            progress("Checking clean accuracy", done := done + 1, total)
        return torch.cat(answers)

    def accuracy(answers: Tensor) -> float:
        return 100 * (answers == labels[: len(answers)]).double().mean().item()

    def normalising(mean: Sequence[float], std: Sequence[float]) -> Callable[[Tensor], Tensor]:
        shift, scale = (model.mean.new_tensor(values).view(3, 1, 1) for values in (mean, std))
        return lambda images: model((images - shift) / scale * model.std + model.mean)

    labels = torch.cat([source.labels[batch] for batch in batches])
    answers = answered(model, batches)
    refuse_swapped_classes(bundle.manifest.classes, labels, answers)
    clean, ours = accuracy(answers), accuracy(answers[: sum(map(len, trial))])
    best, (mean, std) = max((accuracy(answered(normalising(*way), trial)), way) for way in _USUAL)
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
    elif len(labels[answers == labels].unique()) == 1 < len(labels.unique()):
        log.warning(
            "The model gets clean images of one class only right. Check the preprocessing and the "
            "weights, and have it return logits."
        )
    return clean


def refuse_swapped_classes(classes: Sequence[str], labels: Tensor, answers: Tensor) -> None:
    """Folders come in the alphabet's order, which need not be the one that the model learned."""
    outputs = {}
    for label in labels.unique().tolist():
        own = answers[labels == label]
        output = int(own.mode().values)
        if output != label and len(own) >= TELLING_IMAGES and 2 * (own == output).sum() > len(own):
            outputs[output] = label
    swapped = torch.isin(labels, labels.new_tensor([*outputs.values()])).double().mean()
    if outputs.keys() == set(outputs.values()) and swapped >= MISPLACED:
        order = ",".join(classes[outputs.get(output, output)] for output in range(len(classes)))
        taken, truth = (classes[one] for one in min(outputs.items()))
        raise UsageError(
            f"The model's classes are in another order: it takes most images of {truth!r} for "
            f"{taken!r}. Give --classes {shlex.quote(order)}, or correct the labels of --source."
        )
