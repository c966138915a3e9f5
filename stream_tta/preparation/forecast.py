"""Says at the start how long a preparation will take, from a timed batch."""

import logging
import math
import timeit
from collections.abc import Callable, Mapping
from typing import NamedTuple

import torch

from stream_tta.methods.source_data import SourceData
from stream_tta.methods.training import adaptable_copy, entropy
from stream_tta.models.classifier import Classifier

log = logging.getLogger(__name__)

_ENOUGH_SECONDS = 0.15
"""A batch that takes so long is about as quick, for each image, as a full one."""
_LONG_SECONDS = 180


class Work(NamedTuple):
    """In images."""

    forward: float
    trained: float = 0
    """Those that pass forward and back."""


Planned = dict[tuple[str, str], Work]
"""By what to call it, and by its stage in the journal."""


def announce(model: Classifier, source: SourceData, stages: Mapping[str, Work], tip: str) -> None:
    """`tip` is added if it takes long."""
    twin, batch = adaptable_copy(model), [0, 0]

    def answer() -> None:
        model(source.load(batch)).cpu()

    def step() -> None:
        loss = entropy(twin.requires_grad_()(source.load(batch))).sum()
        torch.autograd.grad(loss, [*twin.parameters()], materialize_grads=True)[0].cpu()

    while len(batch) < source.batch_size and _seconds(answer) < _ENOUGH_SECONDS:
        batch = [index % len(source.labels) for index in range(2 * len(batch))]
    forward, trained = (_seconds(work) / len(batch) for work in (answer, step))
    seconds = {
        name: forward * work.forward + trained * work.trained for name, work in stages.items()
    }
    total = sum(seconds.values())
    parts = (f"{name}, {_spelled(own)}" for name, own in seconds.items() if own > total / 10)
    detail = f" ({'; '.join(parts)}).{tip}" if total > _LONG_SECONDS else "."
    log.info("Preparing will take about %s%s", _spelled(total), detail)


def _seconds(work: Callable[[], object]) -> float:
    """The first time that a shape is seen is slower."""
    return min(timeit.repeat(work, number=1, repeat=2))


def _spelled(seconds: float) -> str:
    if seconds < 100:
        return f"{5 * math.ceil(seconds / 5)} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:.0f} hours"
