"""The paper's single-sample protocol: each frame is answered at once, among the last few."""

from collections.abc import Mapping

import torch
from torch import Tensor

from stream_tta.methods.state import gather, scatter
from stream_tta.models.norms import has_statistics
from stream_tta.transport.frames import Picture
from stream_tta.worker.batch_mode import BatchMode
from stream_tta.worker.engine import Engine
from stream_tta.worker.mode import Mode, Outcome, Standing
from stream_tta.worker.recipe import Recipe


class WindowMode(BatchMode):
    """The method steps whenever the ring has come round, so each frame is learned from once."""

    def __init__(self, sensor: str, engine: Engine, standing: Standing) -> None:
        super().__init__(sensor, engine, standing)
        model = engine.bundle.model
        self._size = self._method.batch_size
        self._frames_interact = any(map(has_statistics, model.modules()))
        self._ring = model.mean.new_empty(0, 3, model.size, model.size)
        self._slot = torch.tensor(0)

    def answer(self, batch: list[Picture], images: Tensor, recipe: Recipe) -> Outcome:
        ring, slot = self._ring, int(self._slot)
        ring.data = torch.cat([ring[:slot], images, ring[slot + 1 :]])
        self._slot.fill_((slot + 1) % self._size)
        come_round = slot == self._size - 1
        if come_round and not self._skips(recipe) and self._may_learn(batch[0].time, recipe):
            rates = recipe.learning_rate_scale * self._size / recipe.batch_size
            outcome = self._learn(ring, rates)
            return outcome._replace(probabilities=outcome.probabilities[slot:])
        if not self._frames_interact:
            return Outcome(self._method.glance(images).softmax(1))
        return Outcome(self._method.glance(ring)[slot : slot + 1].softmax(1))

    def afresh(self) -> Mode:
        """The ring outlives a reset."""
        self._method.reset()
        return self

    def state_dict(self) -> dict[str, Tensor]:
        return super().state_dict() | gather({"ring": self._ring, "slot": self._slot})

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        super().load_state_dict(state)
        scatter({"ring": self._ring, "slot": self._slot}, state)
