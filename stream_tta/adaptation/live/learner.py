"""A live sensor's updates. They run in the background, and each lands on a frame fixed before."""

import math
from collections.abc import Callable, Mapping
from concurrent.futures import Executor, Future
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from stream_tta.adaptation.guard import finite, health
from stream_tta.adaptation.live.mean_network import mean_weights
from stream_tta.adaptation.live.memory import Memory
from stream_tta.adaptation.schedule import UpdateSchedule
from stream_tta.adaptation.state import Tuning
from stream_tta.methods.base import Method
from stream_tta.methods.state import section
from stream_tta.methods.training import adaptable_copy
from stream_tta.models.classifier import Classifier, to_images
from stream_tta.models.norms import Statistics, read_statistics
from stream_tta.models.sharing import copied

DELAY = 0.5
"""From an update's start to its effect, as a share of the frames between two starts."""
LEARNED = 0.5
"""The memory's size, as a share of those frames."""
WELL_COVERED = 5
"""With fewer frames of each class, a batch's deep statistics say more of chance than the sensor."""


class Update(NamedTuple):
    method: dict[str, Tensor]
    weights: dict[str, Tensor]
    """The network that is to answer, with the batch's statistics."""
    before: Statistics
    """The batch's statistics in the one that answers until then."""
    coverage: float
    """Of the classes by the batch, up to 1."""
    health: float
    finite: bool


class Trainer:
    """Runs all sensors' updates, one at a time, on a model of its own."""

    def __init__(self, new_method: Callable[[], Method], executor: Executor) -> None:
        self._new_method, self._executor = new_method, executor

    @cached_property
    def _models(self) -> tuple[Method, Classifier, Classifier]:
        """The method, the frozen weights and the mean. Where nothing learns, none is made."""
        method = self._new_method()
        return method, adaptable_copy(method.bundle.model), adaptable_copy(method.bundle.model)

    def submit(self, state: Mapping[str, Tensor], pixels: Tensor, rates: float) -> Future[Update]:
        """`state` is read later, so the result is of no use if it changes meanwhile."""
        return self._executor.submit(self._attempt, state, pixels, rates)

    def _attempt(self, state: Mapping[str, Tensor], pixels: Tensor, rates: float) -> Update:
        try:
            return self.update(state, pixels, rates)
        except Exception:
            vars(self).pop("_models", None)  # or a gradient could be left for the next sensor
            raise

    def update(self, state: Mapping[str, Tensor], pixels: Tensor, rates: float) -> Update:
        method, judge, mean = self._models
        images, source = to_images(pixels.numpy(), judge.device), method.bundle.model
        method.load_state_dict(state)
        mean.network.load_state_dict(mean_weights(method))
        mean(images)
        before = read_statistics(mean.network)
        method.scale_rates(rates)
        method.step(images)
        after = copied(method.state_dict(), source)
        with torch.no_grad():
            mean.network.load_state_dict(mean_weights(method))
            # Each network is judged, or a sound teacher would hide a ruined student and follow it.
            answers = {"mean": mean(images)}
            if len(method.networks) > 1:
                inputs = judge.normalise(images)
                answers |= {name: network(inputs) for name, network in method.networks.items()}
            # The batch is balanced, so the verdict does not depend on what the camera sees.
            frozen = judge(images)
        score = min(health(logits, frozen) for logits in answers.values())
        weights = copied(mean.network.state_dict(), source)
        coverage = min(1.0, len(images) / (WELL_COVERED * frozen.shape[1]))
        return Update(after, weights, before, coverage, score, finite(answers | after | weights))


class _Flight(NamedTuple):
    """An update that has not taken effect. A snapshot holds its input, and so need not wait."""

    pixels: Tensor
    rates: float
    condition: int
    result: Future[Update]


class Learner:
    def __init__(self, method: Method, schedule: UpdateSchedule, trainer: Trainer) -> None:
        self.method, self._schedule, self._trainer = method, schedule, trainer
        self._places = math.ceil(LEARNED * method.batch_size) if method.learns else 1
        self._until_start = self._places + int(schedule.phase * method.batch_size)
        self._until_effect = 0
        """Both in frames."""
        self._flight: _Flight | None = None

    def new_memory(self) -> Memory:
        """With more classes than places, it has room for a whole batch: that learns better."""
        method, classes = self.method, len(self.method.bundle.manifest.classes)
        room = min(classes, method.batch_size) if method.learns else 0
        return Memory(self._places, classes, method.bundle.model.shape, room)

    def count(self, memory: Memory, condition: int, time: int, tuning: Tuning) -> None:
        """Count a frame. If an update is due, start it on the memory of the frame's condition."""
        period = self.method.batch_size * tuning.adapt_every
        self._until_start = max(0, self._until_start - 1)
        if self._until_start > 2 * period:  # --adapt-every has been lowered
            self._until_start = period
        ready = self._until_start == 0 and memory.balanced
        if ready and self._schedule.claim_update(time, tuning):
            self._until_start = period
            self._until_effect = math.ceil(DELAY * self.method.batch_size)
            self._launch(memory.batch(), tuning.learning_rate_scale, condition)

    def _launch(self, pixels: Tensor, rates: float, condition: int) -> None:
        result = self._trainer.submit(self.method.state_dict(), pixels, rates)
        self._flight = _Flight(pixels, rates, condition, result)

    def landing(self) -> tuple[Update, int] | None:
        """Count a frame. If an update is to land on it, wait for that, and name its condition."""
        if self._flight is None:
            return None
        self._until_effect -= 1
        if self._until_effect > 0:
            return None
        flight, self._flight = self._flight, None
        return flight.result.result(), flight.condition

    def abandon(self) -> None:
        if self._flight:
            self._flight.result.cancel()
        self._flight = None

    def state_dict(self) -> dict[str, Tensor]:
        """All but the method's own."""
        state = {"counts.until_start": torch.tensor(self._until_start)}
        state["counts.until_effect"] = torch.tensor(self._until_effect)
        if self._flight:
            state["flight.pixels"] = self._flight.pixels
            state["flight.rates"] = torch.tensor(self._flight.rates, dtype=torch.float64)
            state["flight.condition"] = torch.tensor(self._flight.condition)
        return state

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        """After the method's, since an update in flight starts again from that."""
        self._until_start = int(state["counts.until_start"])
        self._until_effect = int(state["counts.until_effect"])
        if flight := section(state, "flight"):
            self._launch(flight["pixels"], flight["rates"].item(), int(flight["condition"]))
