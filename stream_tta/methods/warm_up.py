"""The warm-up of RMT and DPLOT: accustom student and teacher to each other on clean images."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor
from torch.optim import Optimizer

from stream_tta.methods.source_data import SourceData
from stream_tta.methods.state import Part
from stream_tta.methods.training import (
    adaptable_copy,
    minimise,
    symmetric_cross_entropy,
    update_teacher,
)
from stream_tta.models.classifier import Classifier

TEACHER_MOMENTUM = 0.999


def warm_up(
    model: Classifier,
    new_optimiser: Callable[[Iterable[Tensor]], Optimizer],
    source: SourceData,
    samples: int,
    generator: torch.Generator,
    progress: Callable[[int, int], None],
) -> dict[str, Part]:
    """The student, teacher and optimiser, whose rate has risen evenly to its own.

    Fewer samples than a batch give nothing.
    """
    steps = samples // source.batch_size
    if steps == 0:
        return {}
    student, teacher = adaptable_copy(model), adaptable_copy(model)
    optimiser = new_optimiser(student.parameters())
    rate = optimiser.param_groups[0]["lr"]
    for step, batch in zip(range(1, steps + 1), source.endless(generator), strict=False):
        images = source.load(batch)
        with torch.no_grad():
            target = teacher(images)
        optimiser.param_groups[0]["lr"] = rate * step / steps
        minimise(symmetric_cross_entropy(student(images), target).mean(), optimiser)
        update_teacher(teacher, student, TEACHER_MOMENTUM)
        progress(step, steps)
    return {"student": student.network, "teacher": teacher.network, "optimiser": optimiser}
