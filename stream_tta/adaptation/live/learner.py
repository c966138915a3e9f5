"""A live sensor's updates. They run in the background, and each lands on a frame fixed before."""

import math
from collections.abc import Callable, Mapping
from concurrent.futures import Executor, Future
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from stream_tta.adaptation.guard import finite, health
from stream_tta.adaptation.live.blend import blend_of
from stream_tta.adaptation.live.memory import Memory
from stream_tta.adaptation.schedule import UpdateSchedule
from stream_tta.adaptation.state import Tuning
from stream_tta.methods.base import Method
from stream_tta.methods.state import gather, scatter, section
from stream_tta.methods.training import adaptable_copy
from stream_tta.models.classifier import Classifier, to_images
from stream_tta.models.norms import Statistics, read_statistics
from stream_tta.models.sharing import copied

DELAY = 0.5
"""From an update's start to its effect, as a share of the frames between two starts."""
LEARNED = 0.5
"""The memory's size, as a share of those frames."""


class Update(NamedTuple):
    method: dict[str, Tensor]
    blend: dict[str, Tensor]
    """The network that is to answer, with the batch's statistics."""
    before: Statistics
    """The batch's statistics in the one that answers until then."""
    health: float
    finite: bool


class Trainer:
    """Runs all sensors' updates, one at a time, on a model of its own."""

    def __init__(self, new_method: Callable[[], Method], executor: Executor) -> None:
        self._new_method, self._executor = new_method, executor

    @cached_property
    def _models(self) -> tuple[Method, Classifier, Classifier]:
        """The method, the frozen weights and the blend. Where nothing learns, none is made."""
        method = self._new_method()
        return method, adaptable_copy(method.bundle.model), adaptable_copy(method.bundle.model)

    def submit(self, state: Mapping[str, Tensor], pixels: Tensor, rates: float) -> Future[Update]:
        """`state` is read later, so the result is of no use if it changes meanwhile."""
        return self._executor.submit(self.update, state, pixels, rates)

    def update(self, state: Mapping[str, Tensor], pixels: Tensor, rates: float) -> Update:
        method, judge, blend = self._models
        images, source = to_images(pixels.numpy(), judge.device), method.bundle.model
        method.load_state_dict(state)
        blend.network.load_state_dict(blend_of(method))
        blend(images)
        before = read_statistics(blend.network)
        method.scale_rates(rates)
        method.step(images)
        after = copied(method.state_dict(), source)
        with torch.no_grad():
            blend.network.load_state_dict(blend_of(method))
            # Each network is judged, or a sound teacher would hide a ruined student and follow it.
            answers = {"blend": blend(images)}
            if len(method.networks) > 1:
                inputs = judge.normalise(images)
                answers |= {name: network(inputs) for name, network in method.networks.items()}
            # The batch is balanced, so the verdict does not depend on what the camera sees.
            frozen = judge(images)
        score = min(health(logits, frozen) for logits in answers.values())
        blended = copied(blend.network.state_dict(), source)
        return Update(after, blended, before, score, finite(answers | after | blended))


class _Flight(NamedTuple):
    """An update that has not taken effect. A snapshot holds its input, and so need not wait."""

    pixels: Tensor
    rates: float
    result: Future[Update]


class Learner:
    def __init__(self, method: Method, schedule: UpdateSchedule, trainer: Trainer) -> None:
        self.method, self._schedule, self._trainer = method, schedule, trainer
        places = math.ceil(LEARNED * method.batch_size) if method.learns else 1
        self._memory = Memory(places, len(method.bundle.manifest.classes), method.bundle.model.size)
        self._until_start = places + int(schedule.phase * method.batch_size)
        self._until_effect = 0
        """Both in frames."""
        self._flight: _Flight | None = None

    def add(self, pixels: Tensor, label: int, time: int, tuning: Tuning) -> None:
        """Remember a frame, and start an update if one is due."""
        if not self.method.learns:
            return
        self._memory.add(pixels, label)
        period = self.method.batch_size * tuning.adapt_every
        self._until_start = max(0, self._until_start - 1)
        if self._until_start > 2 * period:  # --adapt-every has been lowered
            self._until_start = period
        ready = self._until_start == 0 and self._memory.balanced
        if ready and self._schedule.claim_update(time, tuning):
            self._until_start = period
            self._until_effect = math.ceil(DELAY * self.method.batch_size)
            self._launch(self._memory.batch(), tuning.learning_rate_scale)

    def _launch(self, pixels: Tensor, rates: float) -> None:
        result = self._trainer.submit(self.method.state_dict(), pixels, rates)
        self._flight = _Flight(pixels, rates, result)

    def landing(self) -> Update | None:
        """Count a frame. If an update is to land on it, wait for that."""
        if self._flight is None:
            return None
        self._until_effect -= 1
        if self._until_effect > 0:
            return None
        update, self._flight = self._flight.result.result(), None
        return update

    def abandon(self) -> None:
        if self._flight:
            self._flight.result.cancel()
        self._flight = None

    def state_dict(self) -> dict[str, Tensor]:
        """All but the method's own."""
        state = gather({"memory": self._memory})
        state["counts.until_start"] = torch.tensor(self._until_start)
        state["counts.until_effect"] = torch.tensor(self._until_effect)
        if self._flight:
            state["flight.pixels"] = self._flight.pixels
            state["flight.rates"] = torch.tensor(self._flight.rates, dtype=torch.float64)
        return state

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        """After the method's, since an update in flight starts again from that."""
        scatter({"memory": self._memory}, state)
        self._until_start = int(state["counts.until_start"])
        self._until_effect = int(state["counts.until_effect"])
        if flight := section(state, "flight"):
            self._launch(flight["pixels"], flight["rates"].item())
