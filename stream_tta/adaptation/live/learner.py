"""A live sensor's updates. They run in the background, and each lands on a frame fixed before."""

import math
from collections.abc import Mapping
from concurrent.futures import Future

import torch
from torch import Tensor

from stream_tta.adaptation.arrays import Array
from stream_tta.adaptation.live.memory import Memory
from stream_tta.adaptation.live.policy import LivePolicy
from stream_tta.adaptation.live.trainer import Trainer, Update
from stream_tta.adaptation.schedule import UpdateSchedule
from stream_tta.adaptation.shelf import SpilledState, fetch, fetched
from stream_tta.adaptation.state import Tuning
from stream_tta.adaptation.stateful import Stateful, stored
from stream_tta.methods.state import prefixed, section
from stream_tta.models.devices import is_out_of_memory
from stream_tta.models.twin import SOURCE


class _Flight(Stateful):
    """An update that has not taken effect. A snapshot holds its input, and so need not wait."""

    pixels: list[Array] = stored("pixels")
    rates: float = stored("rates")
    condition: int = stored("condition")

    def __init__(self, pixels: list[Array], rates: float, condition: int) -> None:
        self.pixels, self.rates, self.condition = pixels, rates, condition
        self.result: Future[Update] | None = None
        """None in a sensor that has just been loaded, and may leave memory after one frame."""


class Learner(Stateful):
    _state: SpilledState = stored("method")
    checkpoint: SpilledState = stored("checkpoint")
    """The weights and statistics of the last healthy model before the one that answers."""
    _flight: _Flight | None = stored("flight")
    _until_start: int = stored("counts.until_start")
    _until_effect: int = stored("counts.until_effect")
    """Both in frames."""

    def __init__(self, schedule: UpdateSchedule, trainer: Trainer, policy: LivePolicy) -> None:
        self._policy, self._schedule, self.trainer = policy, schedule, trainer
        self._state, self.checkpoint, self.weights = SpilledState(), SpilledState(), SOURCE
        self.method = method = trainer.example
        """For its settings."""
        self._places = policy.memory_frames(method.batch_size)
        self._until_start = self._places + int(schedule.phase * method.batch_size)
        self._until_effect, self._flight = 0, None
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
            self._flight = _Flight(list(memory.batch()), tuning.learning_rate_scale, condition)
            self._launch(self._flight)

    def _launch(self, flight: _Flight) -> Future[Update]:
        if not flight.result:
            flight.result = self.trainer.submit(self._state, flight.pixels, flight.rates)
        return flight.result

    @property
    def awaited(self) -> Future[Update] | None:
        """The update that the next frame is to have."""
        return self._launch(self._flight) if self._flight and self._until_effect <= 1 else None

    def landing(self) -> tuple[Update, int] | None:
        """Count a frame. If an update is to land on it, wait for that, and name its condition."""
        stays, self._stays = self._stays, True
        if (flight := self._flight) is None:
            return None
        self._until_effect -= 1
        if self._until_effect > 0:
            if stays:
                self._launch(flight)
            return None
        result, self._flight = self._launch(flight), None
        if isinstance(error := result.exception(), Exception) and is_out_of_memory(error):
            self.trainer.fits = False  # a restart would only meet the same update again
            return None
        return result.result(), flight.condition

    def take(self, update: Update) -> None:
        self._state, self.weights = update.method, update.weights

    def keep(self, statistics: Array) -> None:
        """Make what answers now the checkpoint. With the optimisers, it would double a snapshot."""
        self.checkpoint = SpilledState(prefixed("weights", self.trainer.mean_weights(self._state)))
        if self.checkpoint:
            self.checkpoint["statistics"] = torch.tensor(statistics)

    def roll_back(self) -> Array | None:
        """To the checkpoint, whose statistics it returns. The next time, to the bundle."""
        kept, self.checkpoint = self.checkpoint, SpilledState()
        self._state = SpilledState(section(kept, "method"))  # as version 2 kept it
        if weights := fetched(section(kept, "weights")):
            self._state = self.trainer.starting_from(weights)
        self.weights = self.trainer.answering_weights(self._state)
        return fetch(kept["statistics"]).numpy() if kept else None

    def abandon(self) -> None:
        if self._flight and self._flight.result:
            self._flight.result.cancel()
        self._flight = None

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        self.trainer.check(method := section(state, "method"))
        self._flight = _Flight([], 0, 0) if "flight.pixels" in state else None
        super().load_state_dict(state)
        self.weights = self.trainer.answering_weights(method)
        if not self.trainer.fits:
            self._flight = None
