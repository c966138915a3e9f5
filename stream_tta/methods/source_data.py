"""Clean, labelled source images, in shuffled batches."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class SourceData:
    load: Callable[[list[int]], Tensor]
    """The images with these indices, on the model's device."""
    labels: Tensor
    batch_size: int

    def one_pass(self, generator: torch.Generator, most: int) -> list[list[int]]:
        """The indices of one shuffled pass, cut off after `most` batches."""
        order = torch.randperm(len(self.labels), generator=generator)
        return [batch.tolist() for batch in order.split(self.batch_size)[:most]]

    def endless(self, generator: torch.Generator) -> Iterator[list[int]]:
        """Full batches, reshuffled for each pass. A set smaller than a batch is given whole."""
        full = max(1, len(self.labels) // self.batch_size)
        while True:
            yield from self.one_pass(generator, full)
