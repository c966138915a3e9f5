"""Clean, labelled source images, in shuffled batches, and their classes' mean features."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from stream_tta.images import Pixels
from stream_tta.models.classifier import Classifier
from stream_tta.models.structure import Anatomy
from stream_tta.progress import OnProgress


@dataclass(frozen=True)
class SourceData:
    load: Callable[[list[int]], Tensor]
    """The images with these indices, on the model's device."""
    labels: Tensor
    batch_size: int

    def pixels(self, indices: list[int]) -> Pixels:
        return (255 * self.load(indices)).round().byte().permute(0, 2, 3, 1).numpy(force=True)

    def one_pass(self, generator: torch.Generator, most: int) -> list[list[int]]:
        """The indices of one shuffled pass, cut off after `most` batches."""
        order = torch.randperm(len(self.labels), generator=generator)
        return [batch.tolist() for batch in order.split(self.batch_size)[:most]]

    def sample(self, generator: torch.Generator, images: int) -> list[list[int]]:
        """So many images at random, or all there are, in batches."""
        order = torch.randperm(len(self.labels), generator=generator)[:images]
        return [batch.tolist() for batch in order.split(self.batch_size)]

    def endless(self, generator: torch.Generator) -> Iterator[list[int]]:
        """Full batches, reshuffled for each pass. A set smaller than a batch is given whole."""
        full = max(1, len(self.labels) // self.batch_size)
        while True:
            yield from self.one_pass(generator, full)


@dataclass(frozen=True)
class Preparation:
    """What `prepare` gives a method to work with."""

    source: SourceData
    """In batches of the stream's size."""
    warmup_samples: int
    rate_scale: float
    """By which the stream's learning rates will be multiplied, for a sliding window."""
    generator: torch.Generator
    progress: OnProgress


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
