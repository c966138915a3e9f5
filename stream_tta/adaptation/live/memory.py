"""The frames that a live sensor learns from: the latest of each predicted class."""

import numpy as np

from stream_tta.adaptation.arrays import Array
from stream_tta.adaptation.live.policy import LivePolicy
from stream_tta.adaptation.stateful import Stateful, stored


class Memory(Stateful):
    pixels: Array = stored("pixels")
    labels: Array = stored("labels")
    """-1 for an empty place."""
    ages: Array = stored("ages")
    seen: Array = stored("seen")
    """The frames of each predicted class, each counted for as much as is left of it."""

    def __init__(
        self, places: int, classes: int, shape: tuple[int, int], policy: LivePolicy
    ) -> None:
        self._policy, self._quota = policy, max(1, places // classes)
        self._enough = policy.least_filled * min(places, classes * self._quota)
        self.pixels = np.zeros((places, *shape, 3), np.uint8)
        self.labels = np.full(places, -1, np.int64)
        self.ages = np.zeros(places, np.int64)
        self.seen = np.zeros(classes, np.float32)

    def add(self, pixels: Array, label: int) -> None:
        """In place of its class's oldest frame, or else of nothing, or else of the oldest."""
        own, empty = self.labels == label, self.labels < 0
        candidates = own if own.sum() >= self._quota else empty if empty.any() else ~empty
        place = np.where(candidates, self.ages, -1).argmax()
        self.ages += 1
        self.pixels[place], self.labels[place], self.ages[place] = pixels, label, 0
        self.seen *= 0.5 ** (1 / self._policy.class_half_life)
        self.seen[label] += 1

    @property
    def balanced(self) -> bool:
        """Whether a batch's statistics would describe the sensor, and not a few classes.

        A camera that sees one class also fills the memory, in time, with its mistakes. Those look
        like many classes and are one, so no class may have dominated the stream either.
        """
        most = (1 / len(self.seen) + self._policy.class_excess) * self.seen.sum()
        return bool((self.labels >= 0).sum() >= self._enough and self.seen.max() <= most)

    def batch(self) -> Array:
        return self.pixels[self.labels >= 0]
