"""DPLOT's warm-up: accustom student and teacher to each other on clean source images."""

import torch
from torch import Tensor

from stream_tta.methods.dplot import DplotSettings
from stream_tta.methods.source_data import SourceData
from stream_tta.methods.state import gather
from stream_tta.methods.training import (
    adam,
    adaptable_copy,
    descend,
    gradient,
    symmetric_cross_entropy,
    update_teacher,
)
from stream_tta.models.classifier import Classifier
from stream_tta.progress import Progress

FINAL_RATE = 1e-3


def warm_up(
    model: Classifier,
    source: SourceData,
    samples: int,
    generator: torch.Generator,
    progress: Progress,
) -> dict[str, Tensor]:
    """Both warmed networks, named for a bundle. Fewer samples than a batch give nothing."""
    steps = samples // source.batch_size
    if steps == 0:
        return {}
    student, teacher = adaptable_copy(model), adaptable_copy(model)
    optimiser = adam(student.parameters(), FINAL_RATE)
    for step, batch in zip(range(1, steps + 1), source.endless(generator), strict=False):
        images = source.load(batch)
        with torch.no_grad():
            target = teacher(images)
        loss = symmetric_cross_entropy(student(images), target).mean()
        optimiser.param_groups[0]["lr"] = FINAL_RATE * step / steps
        descend(optimiser, gradient(loss, optimiser))
        update_teacher(teacher, student, DplotSettings.teacher_momentum)
        progress("Warming up", step, steps)
    return gather({"dplot.student": student.network, "dplot.teacher": teacher.network})
