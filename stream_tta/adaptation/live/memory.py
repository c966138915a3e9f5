"""The frames that a live sensor learns from: the latest of each predicted class."""

import math

import torch
from torch import Tensor, nn

COVERED = 0.7
"""The share of the classes, or of the places if those are fewer, that a batch must have."""
HALF_LIFE = 2000
EXCESS = 0.3
"""How much more than an even share of the frames one class may have had, lately."""


class Memory(nn.Module):
    pixels: Tensor
    labels: Tensor
    """-1 for an empty place."""
    ages: Tensor
    seen: Tensor
    """The frames of each predicted class, each counted for as much as is left of it."""

    def __init__(self, places: int, classes: int, shape: tuple[int, int], room: int = 0) -> None:
        """Any `room` beyond the places is used, but not waited for."""
        super().__init__()
        self._kinds = min(classes, places)
        self._quota = places // self._kinds
        places = max(places, room)
        self.register_buffer("pixels", torch.zeros(places, *shape, 3, dtype=torch.uint8))
        self.register_buffer("labels", torch.full([places], -1))
        self.register_buffer("ages", torch.zeros(places, dtype=torch.int64))
        self.register_buffer("seen", torch.zeros(classes))

    def add(self, pixels: Tensor, label: int) -> None:
        """In place of its class's oldest frame, or else of nothing, or else of the oldest."""
        own, empty = self.labels == label, self.labels < 0
        candidates = own if own.sum() >= self._quota else empty if empty.any() else ~empty
        place = torch.where(candidates, self.ages, -1).argmax()
        self.ages += 1
        self.pixels[place], self.labels[place], self.ages[place] = pixels, label, 0
        self.seen.mul_(0.5 ** (1 / HALF_LIFE))[label] += 1

    @property
    def balanced(self) -> bool:
        """Whether a batch's statistics would describe the sensor, and not a few classes.

        A camera that sees one class also fills the memory, in time, with its mistakes. Those look
        like many classes and are one, so no class may have dominated the stream either.
        """
        counts = self.labels[self.labels >= 0].bincount()
        covered = (counts >= math.ceil(self._quota / 4)).sum() >= round(COVERED * self._kinds + 0.2)
        return bool(covered and self.seen.max() <= (1 / len(self.seen) + EXCESS) * self.seen.sum())

    def batch(self) -> Tensor:
        return self.pixels[self.labels >= 0]
