"""A frame's way through live mode: it is answered, judged, tracked, and kept to learn from."""

import weakref
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
from torch import Tensor

from stream_tta.adaptation.arrays import Array, Stateful, load_state, mean, softmax, state_of
from stream_tta.adaptation.batching import Frame
from stream_tta.adaptation.checkup.measures import Look
from stream_tta.adaptation.drift import FrozenAnswer, FrozenPass
from stream_tta.adaptation.guard import Guard
from stream_tta.adaptation.live.conditions import Conditions
from stream_tta.adaptation.live.exposure import all_brightened, brightened
from stream_tta.adaptation.live.faults import KnownFaults
from stream_tta.adaptation.live.group import Member
from stream_tta.adaptation.live.learner import Learner
from stream_tta.adaptation.live.levels import LearningGate
from stream_tta.adaptation.live.mean_network import LIVE, MeanNetwork
from stream_tta.adaptation.live.policy import LivePolicy
from stream_tta.adaptation.live.prior import ClassPrior
from stream_tta.adaptation.live.screen import Screen
from stream_tta.adaptation.live.tracking import Tracker
from stream_tta.adaptation.live.upgrade import is_current, upgraded
from stream_tta.adaptation.sensor import Outcome
from stream_tta.adaptation.shelf import Held, at_hand, bytes_of, fetched, shelved
from stream_tta.adaptation.standalone import Answerer, Standalone
from stream_tta.adaptation.state import SensorStatus, Tuning
from stream_tta.errors import unknown_name
from stream_tta.methods.state import prefixed, section
from stream_tta.models.classifier import to_images

_LAYER_BYTES = 5000
"""Of Python's objects."""
_TINY = np.finfo(np.float32).tiny


class _Adapted(NamedTuple):
    """A frame as the adapted model saw it, and that model's answer."""

    pixels: Array
    classes: Array
    confidence: float
    """The mean of its views'. Their joint answer is less sure than one view's, though better."""


class LiveMode:
    needs_frozen = True

    def __init__(
        self,
        status: SensorStatus,
        network: MeanNetwork,
        conditions: Conditions,
        tracker: Tracker,
        learner: Learner,
        faults: KnownFaults | None,
        least_brightness: float,
        policy: LivePolicy,
    ) -> None:
        self._status, self._network, self._conditions = status, network, conditions
        self._tracker, self._learner, self._faults = tracker, learner, faults
        self._least_brightness, self._policy = least_brightness, policy
        self._bundle = bundle = learner.method.bundle
        self._screen, self._learning = (
            Screen(policy),
            LearningGate(policy, learner.method.batch_size),
        )
        self._classes = len(bundle.manifest.classes)
        self._prior = ClassPrior(self._classes, policy)
        self._parts: dict[str, Stateful] = {
            "screen": self._screen,
            "learning": self._learning,
            "answer_prior": self._prior,
        }
        # With a cycle, a sensor that has left would stay in memory until a rare full collection.
        self.guard = Guard(status, bundle.model, partial(LiveMode._return_to, weakref.proxy(self)))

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
        assert frozen is not None
        (frame,), status, conditions = batch, self._status, self._conditions
        self._tracker.wait()
        self._land_update()
        if not self._network.adapts:
            theirs = frozen.answer.probabilities
            return Outcome(theirs, status.model_version, _fault_of(theirs), level="frozen")
        spectrum = look.spectra[0]
        fault: str | None = None
        if not status.paused:
            fault = self._screen.fault(look.thumbnails[0], spectrum)
        if fault != "blank":
            conditions.enter(spectrum, learn=not (status.paused or fault))

        adapted = self._ask(frame.pixels, images, frozen) if conditions.current.gate.open else None
        answer = frozen.answer.probabilities[0]
        fault, share = _fault_of(answer) or fault, self._share if adapted else 0
        drift, likeness = conditions.current.drift, self._policy.source_likeness
        counts = not (status.paused or fault)
        if share and not counts and drift.is_nearer_the_source(frozen.answer, likeness):
            share = 0
        if adapted and share:
            logs = np.log(np.maximum([adapted.classes, answer], _TINY))
            answer = softmax(share * logs[0] + (1 - share) * logs[1])
        leans = tuning.class_prior and not status.paused
        outcome = Outcome(
            probabilities=(self._prior.weigh(answer) if leans else answer)[None],
            model_version=status.model_version,
            passed_over=fault,
            frozen_weight=1 - share,
            condition=conditions.number,
            level="frozen" if not adapted else "learning" if self._learning.open else "tracking",
        )
        if counts:
            self._prior.learn(answer)
            self._judge(adapted, frozen.answer)
            if adapted and conditions.current.gate.open:
                self._learn(adapted, frame.time, tuning)
        return outcome

    @property
    def _share(self) -> float:
        """The adapted model's, in the current condition."""
        most = 1 - self._bundle.manifest.least_frozen_weight
        return min(most, self._conditions.current.gate.share)

    def _ask(self, pixels: Array, image: Tensor, frozen: FrozenPass) -> _Adapted | None:
        """None if the adapted model has no finite answer."""
        lifted = brightened(pixels, self._least_brightness, self._policy.clipped)
        if lifted is not pixels:
            image = to_images(lifted[None], image.device)
        # This is the frame's one wait for the device.
        views = frozen.fetch_with(self._network.start(image)).numpy().reshape(-1, self._classes)
        probabilities = softmax(mean(views, 0))
        if _fault_of(probabilities):
            self.guard.repairs_answer(image)
            return None
        return _Adapted(np.array(lifted), probabilities, float(mean(softmax(views).max(1))))

    def _judge(self, adapted: _Adapted | None, frozen: FrozenAnswer) -> None:
        """Count the frame as evidence, by which the sensor may change its level.

        The surer model is taken for the better, with an allowance for where that is known to
        mislead: under faults that `prepare` has tried, and where the frozen model is lost.
        """
        policy, condition, gain = self._policy, self._conditions.current, None
        condition.drift.add(frozen)
        departure = condition.drift.departure()
        if adapted:
            theirs = float(frozen.probabilities.max())
            doubt = (1 - theirs) ** policy.doubt_power
            gain = adapted.confidence - theirs + policy.doubt_credit * doubt
            bias = self._faults.bias_at(departure.gap) if self._faults else 0
            gain += bias * policy.fault_credit
            condition.gate.gain.add(gain)
        if condition.gate.review(departure):
            self._conditions.stop_tracking()
        if self._learner.method.learns and self._learning.review(gain):
            self._stop_learning()

    def _learn(self, adapted: _Adapted, time: int, tuning: Tuning) -> None:
        """By the adapted model's own answer, since the frozen one fails when most is to learn."""
        member = Member(adapted.pixels, adapted.classes)
        self._tracker.add(self._conditions.current.group, member, self._screen.variety)
        if self._learning.open:
            memory = self._conditions.memory()
            memory.add(adapted.pixels, int(adapted.classes.argmax()))
            self._learner.count(memory, self._conditions.number, time, tuning)

    def _land_update(self) -> None:
        if not (landed := self._learner.landing()):
            return
        update, condition = landed
        if self.guard.admits_update(update.health, update.finite, self._policy, self._keep_model):
            before = update.before if self._network.has_learned else update.unadapted
            self._learner.state = update.method
            load = partial(self._network.take, update.weights)
            coverage = min(1, update.frames / (self._policy.anchor_frames * self._classes))
            self._conditions.statistics.take_over(load, before, condition, coverage)
        else:
            self._stop_learning()

    def _stop_learning(self) -> None:
        self._learner.abandon()
        self._learning.shut()
        self._conditions.drop_memories()
        if self._network.has_learned or self.guard.checkpoint:
            self.guard.checkpoint = {}
            self.guard.roll_back()

    def standalone(self, tuning: Tuning, condition: int | None) -> Standalone:
        network, conditions, least = self._network, self._conditions, self._least_brightness
        if not network.adapts:
            return Standalone(Answerer(network.views.logits, [network.model]))
        self._tracker.wait()
        if condition not in (None, *conditions.numbers):
            raise unknown_name("condition", str(condition), map(str, conditions.numbers))
        conditions.statistics.select(conditions.number if condition is None else condition)
        source, clipped, weight = self._bundle.model, self._policy.clipped, 1 - self._share

        def logits(images: Tensor) -> Tensor:
            if weight == 1:
                return source(images)
            adapted = network.views.logits(
                all_brightened(images, least, clipped) if least else images
            )
            return adapted.lerp(source(images), weight)

        facts = conditions.current.drift.read(), conditions.number, conditions.numbers, weight
        return Standalone(Answerer(logits, [network.model, source]), *facts)

    def abandon(self) -> None:
        self._tracker.wait()
        self._learner.abandon()

    def _return_to(self, checkpoint: Mapping[str, Held]) -> None:
        self.abandon()
        if checkpoint:
            self._learner.state = section(checkpoint, "method")
            self._network.load_state_dict(fetched(prefixed(LIVE, section(checkpoint, LIVE))))
        if not (checkpoint and self._network.has_learned):
            self._learner.state = self._learner.trainer.first
            self._network.take({})
            self._learning.shut()
            self._conditions.drop_memories()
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
        if is_earlier := not is_current(state):
            method = self._learner.method
            state = upgraded(state, at_hand(self.state_dict()), method.learns * method.batch_size)
        self.guard.checkpoint = shelved(section(state, "checkpoint"))
        load_state(self._parts, state)
        self._conditions.load_state_dict(state)
        self._learner.load_state_dict(state)
        if is_earlier:
            self._conditions.statistics.take_as_observed(anchored=self._network.has_learned)

    def bytes_in_memory(self) -> int:
        """Its parameters may be there again in the engine's layout, and in an update to land."""
        objects = _LAYER_BYTES * len(list(self._network.model.modules()))
        return bytes_of(at_hand(self.state_dict())) + 3 * self._network.parameter_bytes + objects


def _fault_of(probabilities: Array) -> str | None:
    return None if np.isfinite(probabilities).all() else "blank"
