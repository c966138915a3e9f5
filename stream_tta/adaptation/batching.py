"""How frames are grouped: into batches to answer, and into the sets that normalise them."""

from collections.abc import Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import torch
from torch import Tensor

from stream_tta.images import Pixels
from stream_tta.methods.base import Method
from stream_tta.methods.state import Parts
from stream_tta.models.classifier import Classifier
from stream_tta.models.manifest import Preprocessing
from stream_tta.models.norms import has_statistics


class Frame(NamedTuple):
    id: str
    time: int
    """In milliseconds."""
    position: int
    """Any number that rises from frame to frame, by which the caller knows it."""
    pixels: Pixels
    decoded: bool = False
    """Whether it came as an image file."""
    baggage: Sequence[Sequence[Any]] = ()
    """The caller's plain values, which stay with the frame while it waits."""


class Batcher:
    """Holds frames, at the model's size, until their batch is full or flushed."""

    def __init__(self, size: int, inputs: Preprocessing) -> None:
        self.size = size
        self.waiting: list[Frame] = []
        self._inputs = inputs

    def hold(self, frame: Frame) -> None:
        if frame.pixels.shape[:2] != self._inputs.shape:
            frame = frame._replace(pixels=self._inputs.fit(frame.pixels))
        self.waiting.append(frame)

    def batches(self, frame: Frame | None, size: int, before: int | None) -> list[list[Frame]]:
        """Those that a frame completes. None is a flush, which completes a short one too.

        Frames from the position `before` on are kept waiting.
        """
        if frame:
            self.hold(frame)
        batches = []
        while len(self.waiting) >= (size if frame else 1):
            if before is not None and self.waiting[:size][-1].position >= before:
                break
            batches.append(self.waiting[:size])
            del self.waiting[:size]
        return batches


class WholeBatch:
    """A frame is normalised among those of its own batch."""

    parts: Parts = MappingProxyType({})

    def add(self, images: Tensor) -> Tensor | None:
        """Returns the frames to learn from, if it is time. These are the last of them."""
        return images

    def rates(self, scale: float) -> float:
        return scale

    def predict(self, method: Method, images: Tensor, *, cheaply: bool) -> Tensor:
        return method.skim(images) if cheaply else method.predict(images)


class SlidingWindow(WholeBatch):
    """The paper's single-sample protocol: a frame is normalised among the last few.

    The method steps whenever the ring has come round, so each frame is learned from once.
    """

    def __init__(self, size: int, batch_size: int, model: Classifier) -> None:
        self._size, self._batch_size = size, batch_size
        self._frames_interact = any(map(has_statistics, model.modules()))
        self._ring = model.blank(0)
        self._next_slot = torch.tensor(0)
        self.parts = {"ring": self._ring, "slot": self._next_slot}

    def add(self, images: Tensor) -> Tensor | None:
        ring, slot = self._ring, int(self._next_slot)
        ring.data = torch.cat([ring[:slot], images, ring[slot + 1 :]])
        self._next_slot.fill_((slot + 1) % self._size)
        return ring if slot == self._size - 1 else None

    def rates(self, scale: float) -> float:
        return scale * self._size / self._batch_size

    def predict(self, method: Method, images: Tensor, *, cheaply: bool) -> Tensor:
        if not self._frames_interact:
            return method.glance(images)
        return method.glance(self._ring)[(int(self._next_slot) - 1) % self._size, None]
