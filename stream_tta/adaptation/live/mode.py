"""A frame's way through live mode: it is answered, then tracked, and then kept to learn from."""

from collections.abc import Mapping

import torch
from torch import Tensor

from stream_tta.adaptation.batching import Frame
from stream_tta.adaptation.drift import FrozenAnswer
from stream_tta.adaptation.guard import Guard, Tally
from stream_tta.adaptation.live.conditions import Conditions
from stream_tta.adaptation.live.exposure import all_brightened, brightened
from stream_tta.adaptation.live.group import Member
from stream_tta.adaptation.live.learner import Learner
from stream_tta.adaptation.live.mean_network import MeanNetwork
from stream_tta.adaptation.live.prior import ClassPrior
from stream_tta.adaptation.live.screen import Screen
from stream_tta.adaptation.live.tracking import Tracker
from stream_tta.adaptation.live.upgrade import is_version_1, upgraded
from stream_tta.adaptation.sensor import Outcome
from stream_tta.adaptation.spectrum import spectrum
from stream_tta.adaptation.standalone import Answerer, Standalone
from stream_tta.adaptation.state import SensorStatus, Tuning
from stream_tta.errors import unknown_name
from stream_tta.methods.state import gather, prefixed, scatter, section
from stream_tta.models.classifier import to_images


class LiveMode:
    def __init__(
        self,
        status: SensorStatus,
        network: MeanNetwork,
        conditions: Conditions,
        tracker: Tracker,
        learner: Learner,
        least_brightness: float,
    ) -> None:
        self._status, self._network, self._conditions = status, network, conditions
        self._tracker, self._learner, self._least_brightness = tracker, learner, least_brightness
        bundle = learner.method.bundle
        classes = len(bundle.manifest.classes)
        self._screen, tally = Screen(), Tally(classes)
        self._prior, self._answer_prior = ClassPrior(classes), ClassPrior(classes)
        self._modules = {"screen": self._screen, "tally": tally}
        self._modules |= {"prior": self._prior, "answer_prior": self._answer_prior}
        self.guard = Guard(status, bundle.model, self._return_to, tally)

    def answer(
        self, batch: list[Frame], images: Tensor, frozen: FrozenAnswer | None, tuning: Tuning
    ) -> Outcome:
        (frame,), status = batch, self._status
        self._tracker.wait()
        self._land_update()
        if not self._network.adapts:
            plain = self._network.probabilities(images)
            return Outcome(plain[None], status.model_version, _fault_of(plain))
        look = spectrum(pixels := torch.tensor(frame.pixels))
        fault = None if status.paused else self._screen.fault(images, look)
        learns = not (status.paused or fault)
        if fault != "blank":
            self._conditions.enter(look, learn=learns)
            if (lifted := brightened(pixels, self._least_brightness)) is not pixels:
                pixels, images = lifted, to_images(lifted[None].numpy(), images.device)

        plain = self._network.probabilities(images)
        if _fault_of(plain):
            if not self.guard.repairs_answer(images):
                return Outcome(plain[None], status.model_version, "blank")
            plain = self._network.probabilities(images)
        answer, weight = self._conditions.current.caution.temper(plain, frozen, learn=learns)
        leans = tuning.class_prior and not status.paused
        weighed = self._answer_prior.weigh(answer) if leans else answer
        if learns:
            self._answer_prior.learn(answer)
            self._learn(pixels, plain, frame.time, tuning)
        return Outcome(weighed[None], status.model_version, fault, weight, self._conditions.number)

    def _learn(self, pixels: Tensor, plain: Tensor, time: int, tuning: Tuning) -> None:
        """By the adapted model's own answer, since the frozen one fails when most is to learn."""
        condition = self._conditions.current
        weighed = self._prior.weigh(plain) if tuning.class_prior else plain
        self._prior.learn(plain)
        self._tracker.add(condition.group, Member(pixels, weighed), self._screen)
        if self._learner.method.learns and condition.memory:
            condition.memory.add(pixels, int(weighed.argmax()))
            self._learner.count(condition.memory, self._conditions.number, time, tuning)

    def _land_update(self) -> None:
        if landed := self._learner.landing():
            update, condition = landed
            if self.guard.admits_update(update.health, update.finite, self._model_state()):
                self._learner.method.load_state_dict(update.method)
                self._conditions.statistics.take_over(
                    update.weights, update.before, condition, update.coverage
                )

    def standalone(self, tuning: Tuning, condition: int | None) -> Standalone:
        network, conditions, least = self._network, self._conditions, self._least_brightness
        if not network.adapts:
            return Standalone(Answerer(network.logits, [network.model]))
        self._tracker.wait()
        if condition not in (None, *conditions.numbers):
            raise unknown_name("condition", str(condition), map(str, conditions.numbers))
        conditions.statistics.select(conditions.number if condition is None else condition)
        caution, source = conditions.current.caution, self._learner.method.bundle.model
        weight = caution.frozen_weight() if tuning.frozen else 0

        def logits(images: Tensor) -> Tensor:
            if weight == 1:
                return source(images)
            adapted = network.logits(all_brightened(images, least) if least else images)
            return adapted.lerp(source(images), weight) if weight else adapted

        facts = caution.drift.read(), conditions.number, conditions.numbers, weight
        return Standalone(Answerer(logits, [network.model, source]), *facts)

    def abandon(self) -> None:
        self._tracker.wait()
        self._learner.abandon()

    def _return_to(self, checkpoint: Mapping[str, Tensor]) -> None:
        self.abandon()
        if checkpoint:
            self._load_model(checkpoint)
        else:
            self._learner.method.reset()
            self._network.follow(self._learner.method)
        self._conditions.start_again()

    def _model_state(self) -> dict[str, Tensor]:
        method, live = self._learner.method.state_dict(), self._network.state_dict()
        return prefixed("method", method) | prefixed("live", live)

    def _load_model(self, state: Mapping[str, Tensor]) -> None:
        self._learner.method.load_state_dict(section(state, "method"))
        self._network.load_state_dict(section(state, "live"))

    def state_dict(self) -> dict[str, Tensor]:
        self._tracker.wait()
        state = self._model_state() | prefixed("checkpoint", self.guard.checkpoint)
        state |= gather(self._modules) | self._conditions.state_dict()
        return state | self._learner.state_dict()

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        self._load_model(state)
        if is_version_1(state):
            self._conditions.start_again()
            state = upgraded(state, self.state_dict())
        self.guard.checkpoint = section(state, "checkpoint")
        scatter(self._modules, state)
        self._conditions.load_state_dict(state)
        self._learner.load_state_dict(state)


def _fault_of(probabilities: Tensor) -> str | None:
    return None if probabilities.isfinite().all() else "blank"
