"""A frame's way through live mode: it is answered, then tracked, and then kept to learn from."""

import weakref
from collections.abc import Mapping
from functools import partial

import numpy as np
from torch import Tensor

from stream_tta.adaptation.arrays import Array, Stateful, load_state, state_of
from stream_tta.adaptation.batching import Frame
from stream_tta.adaptation.checkup.measures import Look
from stream_tta.adaptation.drift import FrozenPass
from stream_tta.adaptation.guard import Guard, Tally
from stream_tta.adaptation.live.conditions import Conditions
from stream_tta.adaptation.live.exposure import all_brightened, brightened
from stream_tta.adaptation.live.group import Member
from stream_tta.adaptation.live.learner import Learner
from stream_tta.adaptation.live.mean_network import LIVE, MeanNetwork
from stream_tta.adaptation.live.prior import ClassPrior
from stream_tta.adaptation.live.screen import Screen
from stream_tta.adaptation.live.tracking import Tracker
from stream_tta.adaptation.live.upgrade import is_version_1, upgraded
from stream_tta.adaptation.sensor import Outcome
from stream_tta.adaptation.shelf import Held, at_hand, bytes_of, fetched, shelved
from stream_tta.adaptation.standalone import Answerer, Standalone
from stream_tta.adaptation.state import SensorStatus, Tuning
from stream_tta.errors import unknown_name
from stream_tta.methods.state import prefixed, section
from stream_tta.models.classifier import to_images

_LAYER_BYTES = 5000
"""Of Python's objects."""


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
        self._parts: dict[str, Stateful] = {"screen": self._screen, "tally": tally}
        self._parts |= {"prior": self._prior, "answer_prior": self._answer_prior}
        # With a cycle, a sensor that has left would stay in memory until a rare full collection.
        return_to = partial(LiveMode._return_to, weakref.proxy(self))
        self.guard = Guard(status, bundle.model, return_to, tally)

    @property
    def would_wait(self) -> bool:
        return self._learner.would_wait

    def answer(
        self,
        batch: list[Frame],
        images: Tensor,
        look: Look,
        frozen: FrozenPass | None,
        tuning: Tuning,
    ) -> Outcome:
        (frame,), status = batch, self._status
        self._tracker.wait()
        self._land_update()
        if not self._network.adapts:
            plain = self._ask(images, frozen)
            return Outcome(plain[None], status.model_version, _fault_of(plain))
        pixels, spectrum = np.array(frame.pixels), look.spectra[0]
        fault = None if status.paused else self._screen.fault(look.thumbnails[0], spectrum)
        learns = not (status.paused or fault)
        if fault != "blank":
            self._conditions.enter(spectrum, learn=learns)
            if (lifted := brightened(pixels, self._least_brightness)) is not pixels:
                pixels, images = lifted, to_images(lifted[None], images.device)

        plain = self._ask(images, frozen)
        if _fault_of(plain):
            if not self.guard.repairs_answer(images):
                return Outcome(plain[None], status.model_version, "blank")
            plain = self._ask(images, None)
        caution, heard = self._conditions.current.caution, frozen.answer if frozen else None
        answer, weight = caution.temper(plain, heard, learn=learns)
        leans = tuning.class_prior and not status.paused
        weighed = self._answer_prior.weigh(answer) if leans else answer
        if learns:
            self._answer_prior.learn(answer)
            self._learn(pixels, plain, frame.time, tuning)
        return Outcome(weighed[None], status.model_version, fault, weight, self._conditions.number)

    def _ask(self, image: Tensor, frozen: FrozenPass | None) -> Array:
        """The frame's one wait for the device."""
        logits = self._network.start(image)
        return (frozen.fetch_with(logits) if frozen else logits.cpu()).softmax(0).numpy()

    def _learn(self, pixels: Array, plain: Array, time: int, tuning: Tuning) -> None:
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
            if self.guard.admits_update(update.health, update.finite, self._keep_model):
                self._learner.state, load = (
                    update.method,
                    partial(self._network.take, update.weights),
                )
                self._conditions.statistics.take_over(
                    load, update.before, condition, update.coverage
                )

    def standalone(self, tuning: Tuning, condition: int | None) -> Standalone:
        network, conditions, least = self._network, self._conditions, self._least_brightness
        if not network.adapts:
            return Standalone(Answerer(network.views.logits, [network.model]))
        self._tracker.wait()
        if condition not in (None, *conditions.numbers):
            raise unknown_name("condition", str(condition), map(str, conditions.numbers))
        conditions.statistics.select(conditions.number if condition is None else condition)
        caution, source = conditions.current.caution, self._learner.method.bundle.model
        weight = caution.frozen_weight() if tuning.frozen else 0

        def logits(images: Tensor) -> Tensor:
            if weight == 1:
                return source(images)
            adapted = network.views.logits(all_brightened(images, least) if least else images)
            return adapted.lerp(source(images), weight) if weight else adapted

        facts = caution.drift.read(), conditions.number, conditions.numbers, weight
        return Standalone(Answerer(logits, [network.model, source]), *facts)

    def abandon(self) -> None:
        self._tracker.wait()
        self._learner.abandon()

    def _return_to(self, checkpoint: Mapping[str, Held]) -> None:
        self.abandon()
        if checkpoint:
            self._learner.state = section(checkpoint, "method")
            self._network.load_state_dict(fetched(prefixed(LIVE, section(checkpoint, LIVE))))
        else:
            self._learner.state = self._learner.trainer.first
            self._network.start_again()
        self._conditions.start_again()

    def _keep_model(self) -> dict[str, Held]:
        network = shelved(fetched(self._network.state_dict()))
        return prefixed("method", self._learner.state) | network

    def state_dict(self) -> dict[str, Held]:
        self._tracker.wait()
        return {
            **prefixed("method", self._learner.state),
            **self._network.state_dict(),
            **prefixed("checkpoint", self.guard.checkpoint),
            **state_of(self._parts),
            **self._conditions.state_dict(),
            **self._learner.state_dict(),
        }

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        self._learner.state = self._learner.trainer.shelve(section(state, "method"))
        self._network.load_state_dict(state)
        if is_version_1(state):
            self._conditions.start_again()
            state = upgraded(state, at_hand(self.state_dict()))
        self.guard.checkpoint = shelved(section(state, "checkpoint"))
        load_state(self._parts, state)
        self._conditions.load_state_dict(state)
        self._learner.load_state_dict(state)

    def bytes_in_memory(self) -> int:
        """Its parameters may be there again in the engine's layout, and in an update to land."""
        objects = _LAYER_BYTES * len(list(self._network.model.modules()))
        return bytes_of(at_hand(self.state_dict())) + 3 * self._network.parameter_bytes + objects


def _fault_of(probabilities: Array) -> str | None:
    return None if np.isfinite(probabilities).all() else "blank"
