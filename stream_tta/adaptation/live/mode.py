"""A frame's way through live mode: it is planned, answered, judged, tracked and learned from."""

import weakref
from collections.abc import Mapping
from concurrent.futures import Future
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from stream_tta.adaptation.arrays import Array, mean, softmax
from stream_tta.adaptation.batching import Frame
from stream_tta.adaptation.checkup.measures import measure_frames
from stream_tta.adaptation.drift import Baseline, FrozenAnswer
from stream_tta.adaptation.guard import Guard
from stream_tta.adaptation.live.conditions import Conditions
from stream_tta.adaptation.live.differences import LIVE, MARK
from stream_tta.adaptation.live.exposure import all_brightened, brightened
from stream_tta.adaptation.live.faults import KnownFaults
from stream_tta.adaptation.live.frame_filter import FrameFilter
from stream_tta.adaptation.live.learner import Learner
from stream_tta.adaptation.live.levels import LearningGate
from stream_tta.adaptation.live.policy import LivePolicy
from stream_tta.adaptation.live.prior import ClassPrior
from stream_tta.adaptation.live.sampler import Sampler
from stream_tta.adaptation.live.statistics import NORMALISING
from stream_tta.adaptation.live.tracking import Tracker
from stream_tta.adaptation.live.trainer import Trainer
from stream_tta.adaptation.live.upgrade import is_current, upgraded
from stream_tta.adaptation.mode import Mode, Outcome, Plan
from stream_tta.adaptation.runner import AdaptedRow, Output, Row
from stream_tta.adaptation.schedule import UpdateSchedule
from stream_tta.adaptation.shelf import Held, SpilledState, at_hand, bytes_of
from stream_tta.adaptation.standalone import Answerer, Standalone
from stream_tta.adaptation.state import SensorStatus, Tuning
from stream_tta.adaptation.stateful import INLINE, stored
from stream_tta.errors import unknown_name
from stream_tta.models.twin import SOURCE, Twin

_OBJECT_BYTES = 30_000
"""Of Python's objects."""
_TINY = np.finfo(np.float32).tiny
_WITHHELD = (
    "stays at the level tracking, since there is not the memory for an update. Raise "
    "--memory-budget, or lower --batch-size"
)


class Shared(NamedTuple):
    """By all live sensors."""

    policy: LivePolicy
    baseline: Baseline
    statistics: Array
    """The source's."""
    faults: KnownFaults | None
    least_brightness: float
    tracker: Tracker
    trainer: Trainer


class _Adapted(NamedTuple):
    """A frame as the adapted model saw it, and that model's answer."""

    pixels: Array
    classes: Array
    confidence: float
    """The mean of its views'. Their joint answer is less sure than one view's, though better."""


class LiveMode(Mode):
    _filter: FrameFilter = stored("screen")
    _sampler: Sampler = stored("sampler")
    _learning: LearningGate = stored("learning")
    _prior: ClassPrior = stored("answer_prior")
    _conditions: Conditions = stored(INLINE)
    _learner: Learner = stored(INLINE)
    _withheld: bool = stored("withheld")
    """Whether it has said that it would learn, if there were the memory."""

    def __init__(self, sensor: str, shared: Shared, status: SensorStatus) -> None:
        policy, self._method = shared.policy, shared.trainer.example
        self._status, self._shared, self._policy = status, shared, policy
        self._filter, self._sampler = FrameFilter(policy), Sampler(policy)
        self._learning, self._withheld = LearningGate(policy, self._method.batch_size), False
        self._prior = ClassPrior(shared.baseline.classes, policy)
        self._learner = Learner(UpdateSchedule(sensor, status), shared.trainer, policy)
        self._conditions = Conditions(
            shared.statistics, shared.baseline, policy, self._learner.new_memory
        )
        self._tracking: Future[Array] | None = None
        """Of the current condition."""
        # With a cycle, a sensor that has left would stay in memory until a rare full collection.
        self.guard = Guard(status, partial(LiveMode._roll_back, weakref.proxy(self)))

    @property
    def awaited(self) -> Future[Any] | None:
        needed = self._tracking, self._learner.awaited
        return next((one for one in needed if one and not one.done()), None)

    def plan(self, frames: list[Frame], tuning: Tuning, *, sound: bool) -> Plan:
        (frame,), paused, conditions = frames, self._status.paused, self._conditions
        self._land_tracking()
        self._land_update()
        sound = sound and conditions.all_sound and not paused
        stands_for = self._sampler.count(frame.pixels, sound=sound)
        measures = measure_frames(frame.pixels[None]) if stands_for else None
        if not self._method.networks:
            return Plan(frames, tuning, Row([frame.pixels]), measures)
        spectrum = measures.spectra[0] if measures else None
        fault = None if paused else self._filter.fault(frame.pixels, spectrum)
        if spectrum is not None and fault != "blank":
            conditions.enter(spectrum, stands_for, learn=not (paused or fault))
        adapted = None
        if conditions.current.gate.open:
            lifted = brightened(frame.pixels, self._shared.least_brightness, self._policy.clipped)
            adapted = AdaptedRow(lifted, self._statistics[NORMALISING], self._learner.weights)
        return Plan(frames, tuning, Row([frame.pixels], adapted), measures, fault)

    def finish(self, plan: Plan, output: Output) -> Outcome:
        status, conditions, frozen = self._status, self._conditions, output.frozen
        assert frozen is not None
        answer = frozen.probabilities[0]
        unanswered = _fault_of(answer)
        if not self._method.networks:
            return Outcome(frozen.probabilities, status.model_version, unanswered, level="frozen")

        adapted = _adapted(plan.row, output)
        if plan.row.adapted and not (adapted or unanswered):
            self.guard.repair_answer()
        fault, share = unanswered or plan.passed_over, self._share if adapted else 0
        drift, likeness = conditions.current.drift, self._policy.source_likeness
        counts = not (status.paused or fault)
        if share and not counts and drift.is_nearer_the_source(frozen, likeness):
            share = 0
        if adapted and share:
            logs = np.log(np.maximum([adapted.classes, answer], _TINY))
            answer = softmax(share * logs[0] + (1 - share) * logs[1])
        leans = plan.tuning.class_prior and not status.paused
        outcome = Outcome(
            probabilities=(self._prior.weigh(answer) if leans else answer)[None],
            model_version=status.model_version,
            passed_over=fault,
            frozen_weight=1 - share,
            condition=conditions.number,
            level="frozen" if not adapted else "learning" if self._learns else "tracking",
            news=self._news(),
        )
        if counts:
            self._prior.learn(answer)
            self._judge(adapted, frozen, measured=plan.measures is not None)
            if adapted and conditions.current.gate.open:
                self._learn(adapted, plan.frames[0].time, plan.tuning)
        return outcome

    @property
    def _statistics(self) -> Array:
        return self._conditions.statistics_of(self._conditions.current)

    @property
    def _share(self) -> float:
        """The adapted model's, in the current condition."""
        most = 1 - self._method.bundle.manifest.least_frozen_weight
        return min(most, self._conditions.current.gate.share)

    @property
    def _learns(self) -> bool:
        return self._learning.open and self._shared.trainer.fits

    def _news(self) -> dict[str, str]:
        said, self._withheld = self._withheld, self._learning.open and not self._learns
        return {"learning_withheld": _WITHHELD} if self._withheld and not said else {}

    def _judge(self, adapted: _Adapted | None, frozen: FrozenAnswer, *, measured: bool) -> None:
        """Count the frame as evidence, by which the sensor may change its level.

        The surer model is taken for the better, with an allowance for where that is known to
        mislead: under faults that `prepare` has tried, and where the frozen model is lost.
        """
        policy, condition, gain = self._policy, self._conditions.current, None
        condition.drift.add(frozen)
        if measured:
            departure, faults = condition.drift.departure(), self._shared.faults
            if adapted:
                theirs = float(frozen.probabilities.max())
                doubt = (1 - theirs) ** policy.doubt_power
                gain = adapted.confidence - theirs + policy.doubt_credit * doubt
                gain += (faults.bias_at(departure.gap) if faults else 0) * policy.fault_credit
                condition.gate.gain.add(gain)
            if condition.gate.review(departure):
                self._conditions.stop_tracking()
        if self._method.learns and self._learning.review(gain):
            self._stop_learning()

    def _learn(self, adapted: _Adapted, time: int, tuning: Tuning) -> None:
        """By the adapted model's own answer, since the frozen one fails when most is to learn."""
        conditions, most = self._conditions, self._policy.group_frames
        if full := conditions.current.group.add(adapted.pixels, adapted.classes, most):
            self._tracking = self._shared.tracker.submit(
                self._statistics, self._learner.weights, full, self._filter.variety
            )
        if self._learns:
            conditions.memory().add(adapted.pixels, int(adapted.classes.argmax()))
            self._learner.count(conditions.memory(), conditions.number, time, tuning)

    def _land_tracking(self) -> None:
        if self._tracking:
            self._conditions.current.statistics = self._tracking.result()
            self._tracking = None

    def _land_update(self) -> None:
        if not (landed := self._learner.landing()):
            return
        (update, condition), learner = landed, self._learner
        keep = partial(learner.keep, self._statistics[NORMALISING])
        if self.guard.admits_update(update.health, update.finite, self._policy, keep):
            before = update.unadapted if learner.weights is SOURCE else update.before
            anchoring = self._policy.anchor_frames * self._shared.baseline.classes
            coverage = min(1, update.frames / anchoring)
            self._conditions.follow_update(before, update.after, condition, coverage)
            learner.take(update)
        else:
            self._stop_learning()

    def _stop_learning(self) -> None:
        self._learner.abandon()
        self._learning.shut()
        self._conditions.drop_memories()
        if self._learner.weights is not SOURCE:
            self._learner.checkpoint = SpilledState()
            self.guard.roll_back()

    def _roll_back(self) -> None:
        self.abandon()
        self._conditions.start_again(self._learner.roll_back())
        if self._learner.weights is SOURCE:
            self._learning.shut()
            self._conditions.drop_memories()

    def abandon(self) -> None:
        self._land_tracking()
        self._learner.abandon()

    def standalone(self, condition: int | None) -> Standalone:
        source, conditions = self._method.bundle.model, self._conditions
        if not self._method.networks:
            return Standalone(Answerer(source, [source]))
        self._land_tracking()
        if condition not in (None, *conditions.known):
            raise unknown_name("condition", str(condition), map(str, sorted(conditions.known)))
        conditions.number = conditions.number if condition is None else condition
        twin, weight = Twin(source, mirrors=self._method.mirrors), 1 - self._share
        twin.take(self._learner.weights)
        twin.table.copy_(torch.tensor(self._statistics[NORMALISING]))
        least, clipped = self._shared.least_brightness, self._policy.clipped

        def logits(images: Tensor) -> Tensor:
            if weight == 1:
                return source(images)
            adapted = twin.views(all_brightened(images, least, clipped) if least else images)
            return adapted.mean(0).lerp(source(images), weight)

        return Standalone(
            answerer=Answerer(logits, [twin.model, source]),
            drift=conditions.current.drift.read(),
            condition=conditions.number,
            conditions=tuple(sorted(conditions.known)),
            frozen_weight=weight,
        )

    def state_dict(self) -> dict[str, Held]:
        self._land_tracking()
        answering = {f"{LIVE}.{MARK}": torch.zeros(0)} if self._method.networks else {}
        return super().state_dict() | answering

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        if not is_current(state):
            state = upgraded(state, at_hand(self.state_dict()), self._shared.trainer)
        super().load_state_dict(state)

    def bytes_in_memory(self) -> int:
        """Its weights may be there again in the engine's layout, and in an update to land."""
        held = bytes_of(at_hand(super().state_dict()))
        return held + 3 * bytes_of(self._learner.weights.tensors) + _OBJECT_BYTES


def _adapted(row: Row, output: Output) -> _Adapted | None:
    """None unless the adapted model has a finite answer."""
    if row.adapted is None or (views := output.views) is None:
        return None
    if _fault_of(probabilities := softmax(mean(views, 0))):
        return None
    confidence = float(mean(softmax(views).max(1)))
    return _Adapted(np.array(row.adapted.pixels), probabilities, confidence)


def _fault_of(probabilities: Array) -> str | None:
    return None if np.isfinite(probabilities).all() else "blank"
