"""The classes' mean features on source images."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from stream_tta.methods.source_data import SourceData
from stream_tta.models.classifier import Classifier
from stream_tta.models.structure import Anatomy


@torch.no_grad()
def prototypes(
    model: Classifier,
    anatomy: Anatomy,
    source: SourceData,
    batches: Sequence[list[int]],
    tick: Callable[[], None],
) -> Tensor:
    """One row for each class that has images.

    In float64, because the blocks' similarities differ only from the fifth decimal on.
    """
    counts = source.labels[[index for batch in batches for index in batch]].bincount()
    sums = torch.zeros((), dtype=torch.float64)
    for batch in batches:
        features = anatomy.features_and_logits(model, source.load(batch))[0].cpu().double()
        sums = sums.expand(len(counts), features.shape[1])
        sums = sums.index_add(0, source.labels[batch], features)
        tick()
    return (sums / counts[:, None])[counts > 0]
