"""How frames are grouped: into batches to answer, and into the sets that normalise them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from stream_tta.adaptation.state import SensorState
from stream_tta.adaptation.stateful import Stateful, stored
from stream_tta.images import Pixels
from stream_tta.methods.base import Method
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
            frame = frame._replace(pixels=self._inputs.fit_frame(frame.pixels))
        self.waiting.append(frame)

    @property
    def first_waiting(self) -> int | None:
        """The position of the oldest unanswered frame."""
        return self.waiting[0].position if self.waiting else None

    def is_waiting(self, frame_id: str) -> bool:
        return any(frame.id == frame_id for frame in self.waiting)

    def forget(self, before: int) -> None:
        self.waiting = [one for one in self.waiting if one.position >= before]

    def batches(
        self, frame: Frame | None, size: int, before: int | None = None
    ) -> list[list[Frame]]:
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

    def capture(self) -> SensorState:
        waiting, tensors = self.waiting, {}
        values: dict[str, Any] = {"waiting": [[one.id, one.time, one.position] for one in waiting]}
        if waiting:
            tensors["waiting"] = torch.from_numpy(np.stack([frame.pixels for frame in waiting]))
        if any(frame.baggage for frame in waiting):
            values["baggage"] = [frame.baggage for frame in waiting]
        return SensorState(values, tensors)

    def restore(self, state: SensorState) -> None:
        for index, (id, time, position) in enumerate(state.values["waiting"]):
            baggage = state.values["baggage"][index] if "baggage" in state.values else ()
            pixels = state.tensors["waiting"][index].numpy()
            self.hold(Frame(id, time, position, pixels, baggage=baggage))


class WholeBatch(Stateful):
    """A frame is normalised among those of its own batch."""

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

    _ring: Tensor = stored("ring")
    _next_slot: int = stored("slot")

    def __init__(self, size: int, batch_size: int, model: Classifier) -> None:
        self._size, self._batch_size = size, batch_size
        self._frames_interact = any(map(has_statistics, model.modules()))
        self._ring, self._next_slot = model.blank(0), 0

    def add(self, images: Tensor) -> Tensor | None:
        ring, slot = self._ring, self._next_slot
        self._ring = torch.cat([ring[:slot], images, ring[slot + 1 :]])
        self._next_slot = (slot + 1) % self._size
        return None if self._next_slot else self._ring

    def rates(self, scale: float) -> float:
        return scale * self._size / self._batch_size

    def predict(self, method: Method, images: Tensor, *, cheaply: bool) -> Tensor:
        if not self._frames_interact:
            return method.glance(images)
        return method.glance(self._ring)[(self._next_slot - 1) % self._size, None]
