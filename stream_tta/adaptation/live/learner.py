"""A live sensor's updates. They run in the background, and each lands on a frame fixed before."""

import math
from collections.abc import Mapping
from concurrent.futures import Future
from typing import NamedTuple

import torch
from torch import Tensor

from stream_tta.adaptation.arrays import Array
from stream_tta.adaptation.live.memory import Memory
from stream_tta.adaptation.live.policy import LivePolicy
from stream_tta.adaptation.live.trainer import Trainer, Update
from stream_tta.adaptation.schedule import UpdateSchedule
from stream_tta.adaptation.state import Tuning
from stream_tta.methods.state import section


class _Flight(NamedTuple):
    """An update that has not taken effect. A snapshot holds its input, and so need not wait."""

    pixels: Array
    rates: float
    condition: int
    result: Future[Update] | None
    """None in a sensor that has just been loaded, and may leave memory again after one frame."""


class Learner:
    def __init__(self, schedule: UpdateSchedule, trainer: Trainer, policy: LivePolicy) -> None:
        self._policy = policy
        self._schedule, self.trainer, self.state = schedule, trainer, trainer.first
        self.method = method = trainer.example
        """For its settings. What this sensor has learned is in `state`."""
        self._places = math.ceil(policy.memory_share * method.batch_size)
        self._until_start = self._places + int(schedule.phase * method.batch_size)
        self._until_effect = 0
        """Both in frames."""
        self._flight: _Flight | None = None
        self._stays = False
        """Whether it has had a frame since it was loaded."""

    def new_memory(self) -> Memory:
        bundle = self.method.bundle
        return Memory(self._places, len(bundle.manifest.classes), bundle.model.shape, self._policy)

    def count(self, memory: Memory, condition: int, time: int, tuning: Tuning) -> None:
        """Count a frame. If an update is due, start it on the memory of the frame's condition."""
        period = self.method.batch_size * tuning.adapt_every
        self._until_start = max(0, self._until_start - 1)
        if self._until_start > 2 * period:  # --adapt-every has been lowered
            self._until_start = period
        ready = self._until_start == 0 and memory.balanced
        if ready and self._schedule.claim_update(time, tuning):
            self._until_start = period
            self._until_effect = math.ceil(self._policy.update_delay * self.method.batch_size)
            self._flight = _Flight(memory.batch(), tuning.learning_rate_scale, condition, None)
            self._launch(self._flight)

    def _launch(self, flight: _Flight) -> Future[Update]:
        result = flight.result or self.trainer.submit(self.state, flight.pixels, flight.rates)
        self._flight = flight._replace(result=result)
        return result

    @property
    def would_wait(self) -> bool:
        """Whether the next frame's update has yet to be finished."""
        flight = self._flight
        return bool(flight and self._until_effect <= 1 and not self._launch(flight).done())

    def landing(self) -> tuple[Update, int] | None:
        """Count a frame. If an update is to land on it, wait for that, and name its condition."""
        stays, self._stays = self._stays, True
        if (flight := self._flight) is None:
            return None
        self._until_effect -= 1
        if self._until_effect > 0:
            if stays and flight.result is None:
                self._launch(flight)
            return None
        result, self._flight = self._launch(flight), None
        return result.result(), flight.condition

    def abandon(self) -> None:
        if self._flight and self._flight.result:
            self._flight.result.cancel()
        self._flight = None

    def state_dict(self) -> dict[str, Tensor]:
        """All but the method's own."""
        state = {"counts.until_start": torch.tensor(self._until_start)}
        state["counts.until_effect"] = torch.tensor(self._until_effect)
        if self._flight:
            state["flight.pixels"] = torch.from_numpy(self._flight.pixels)
            state["flight.rates"] = torch.tensor(self._flight.rates, dtype=torch.float64)
            state["flight.condition"] = torch.tensor(self._flight.condition)
        return state

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        self._until_start = int(state["counts.until_start"])
        self._until_effect = int(state["counts.until_effect"])
        if flight := section(state, "flight"):
            pixels, rates = flight["pixels"].numpy(), flight["rates"].item()
            self._flight = _Flight(pixels, rates, int(flight["condition"]), None)
