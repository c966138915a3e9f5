"""One sensor: it takes frames and commands, and gives answers."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from stream_tta.adaptation.advice import Advice
from stream_tta.adaptation.arrays import Array
from stream_tta.adaptation.batching import Batcher, Frame
from stream_tta.adaptation.checkup.examiner import FRAMES, Examiner
from stream_tta.adaptation.checkup.measures import Look, look_at
from stream_tta.adaptation.checkup.risk import Signs
from stream_tta.adaptation.collapse import describe_collapse
from stream_tta.adaptation.drift import FrozenModel, FrozenPass
from stream_tta.adaptation.guard import Guard
from stream_tta.adaptation.naming import Naming
from stream_tta.adaptation.shelf import Captured, Held, at_hand, bytes_of
from stream_tta.adaptation.standalone import Standalone
from stream_tta.adaptation.state import PAUSED, SET_ASIDE, SensorState, SensorStatus, Tuning
from stream_tta.errors import UsageError, brief
from stream_tta.methods.state import prefixed, section
from stream_tta.models.devices import is_machine_fault, naming_memory_settings
from stream_tta.models.transfers import Transfers

log = logging.getLogger(__name__)


class Answer(NamedTuple):
    """docs/pipeline.md describes these, as a prediction's fields."""

    id: str
    sensor: str
    time: int
    label: int
    confidence: float
    frozen_label: int | None
    shadow_label: int | None
    model_version: int
    state: str
    drift: float | None
    health: float | None
    rollbacks: int
    frozen_weight: float | None
    condition: int | None
    level: str | None
    risk: float
    frozen_risk: float | None
    risk_margin: float
    calibrated: bool
    diagnosis: str | None
    bundle: str
    class_name: str
    top: list[dict[str, Any]] | None


class AnsweredBatch(NamedTuple):
    frames: list[Frame]
    answers: list[Answer]
    updated: bool
    """Whether an update took effect."""
    news: dict[str, str]
    """What has happened to the sensor, by the name of its event: the rest of a sentence."""
    probabilities: Array
    """Of the answers that are published."""
    signs: Signs
    """From which their risks were estimated."""


class Outcome(NamedTuple):
    probabilities: Array
    model_version: int
    """Of the weights that gave them."""
    passed_over: str | None = None
    """Why the frames were not learned from, if the fault is theirs."""
    frozen_weight: float | None = None
    condition: int | None = None
    level: str | None = None
    collapsed: bool = False


class Mode(Protocol):
    """What answers and what learns. modes.py composes them."""

    guard: Guard
    needs_frozen: bool
    """Whether it must have the frozen model's answer, even if that is not to be reported."""

    @property
    def would_wait(self) -> bool:
        """Whether the next frame needs an update that is still being computed."""

    def answer(
        self,
        batch: list[Frame],
        images: Tensor,
        look: Look,
        frozen: FrozenPass | None,
        tuning: Tuning,
    ) -> Outcome:
        """Answer, and learn unless the sensor is paused."""

    def standalone(self, tuning: Tuning, condition: int | None) -> Standalone:
        """It shares the sensor's networks, and holds until the next frame."""

    def abandon(self) -> None:
        """Give up any work in the background."""

    def bytes_in_memory(self) -> int: ...

    def state_dict(self) -> Mapping[str, Held]: ...

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None: ...


Composer = Callable[[str], Callable[[SensorStatus], Mode]]
"""Given a sensor's name, it returns what makes its mode: at first, and after each reset."""


class Sensor:
    """If its method raises, it is set aside: the frozen model answers until a command."""

    def __init__(
        self,
        name: str,
        compose: Composer,
        batcher: Batcher,
        examiner: Examiner,
        frozen: FrozenModel,
        transfers: Transfers,
        advice: Advice,
        naming: Naming,
    ) -> None:
        self.name, self.status = name, SensorStatus()
        self.notes: dict[str, bytes] = {}
        """The caller's, which are saved with the state."""
        self._compose, self._new_mode = compose, compose(name)
        self._mode: Mode | None = None
        self._unloaded: Mapping[str, Tensor] = {}
        """A restored model, for as long as no mode holds it."""
        self._frozen, self._drift = frozen, frozen.new_drift()
        self._examiner, self._naming = examiner, naming
        self._batcher, self._transfers, self._advice = batcher, transfers, advice

    @naming_memory_settings()
    def wake(self) -> None:
        """Make its model, which a sensor that only holds frames has no need of."""
        if self._mode is None and not self.status.failure:
            with self._containing_failure():
                self._mode = self._new_mode(self.status)
                if self._unloaded:
                    self._mode.load_state_dict(self._unloaded)
                self._unloaded = {}

    @contextmanager
    def _containing_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # a user's method or model can raise anything
            if is_machine_fault(error):
                raise
            if not self.status.failure:
                log.exception("The method of %r has failed.", self.name)
                cause = f"{type(error).__name__}: {brief(error)}"
                self.status.failure = cause.encode(errors="replace").decode()
            self.close()  # its model may be half way through a step
            self._new_mode = self._compose(self.name)  # nor is what outlives a reset saved now

    def take(
        self, frame: Frame | None, tuning: Tuning, before: int | None = None
    ) -> list[AnsweredBatch]:
        """Answer and learn from the batches that a frame completes. None is a flush."""
        if frame and tuning.update_interval:
            self._advice.watch_clock(self.name, frame.time)
        batches = self._batcher.batches(frame, self._batcher.size, before)
        return [self._answer(batch, tuning) for batch in batches]

    def pass_over(self, frame: Frame | None, batch_size: int, before: int | None) -> list[Frame]:
        """Take a frame as an earlier model did, only to find out which frames that answered."""
        return [one for batch in self._batcher.batches(frame, batch_size, before) for one in batch]

    def hold(self, frame: Frame) -> None:
        """Keep a frame waiting, whether or not it completes a batch."""
        self._batcher.hold(frame)

    @property
    def first_waiting(self) -> int | None:
        """The position of the oldest unanswered frame."""
        return self._batcher.waiting[0].position if self._batcher.waiting else None

    @property
    def would_wait(self) -> bool:
        """Whether its next frame would have to wait for an update."""
        return bool(self._mode and self._mode.would_wait)

    def bytes_in_memory(self) -> int:
        """Of its tensors and frames."""
        held = sum(frame.pixels.nbytes for frame in self._batcher.waiting)
        if self._mode:
            with self._containing_failure():
                held += self._mode.bytes_in_memory()
        return held + bytes_of(self._unloaded)

    def is_waiting(self, frame_id: str) -> bool:
        return any(frame.id == frame_id for frame in self._batcher.waiting)

    def forget_frames(self, before: int) -> None:
        self._batcher.waiting = [one for one in self._batcher.waiting if one.position >= before]

    @naming_memory_settings()
    def _answer(self, batch: list[Frame], tuning: Tuning) -> AnsweredBatch:
        self.wake()
        status, version = self.status, self.status.model_version
        pixels = [frame.pixels for frame in batch]
        images = self._transfers.to_device(pixels)
        needed = tuning.frozen or (self._mode and self._mode.needs_frozen)
        asked = self._ask_frozen(images) if needed else None
        look = look_at(np.stack(pixels[-FRAMES:]))
        outcome = self._adapt(batch, images, look, asked, tuning) or Outcome(
            (asked or self._ask_frozen(images)).answer.probabilities, status.model_version
        )
        frozen, drift = None, None
        if asked and tuning.frozen:
            self._drift.add(asked.answer)
            frozen, drift = _sound(asked.answer.probabilities), self._drift.read()
        adapted = _sound(outcome.probabilities)
        rolled_back = self._mode.guard.verdict() if self._mode else None
        state = PAUSED if status.paused else outcome.passed_over or "adapting"
        state = SET_ASIDE if status.failure else state
        news = {"guard_rollback": f"is rolled back: {rolled_back}"} if rolled_back else {}
        if outcome.collapsed:
            news["collapsed"] = describe_collapse(status.health)
        if status.failure and not status.failure_told:
            until = "The frozen model answers until 'sensor reset'"
            news["set_aside"] = f"is set aside ({status.failure}). {until}"
        status.failure_told = bool(status.failure)

        adapting = not (status.paused or status.failure)
        untrained = outcome.level is not None and not (outcome.level == "learning" and version)
        found = self._examiner.examine(
            look, adapted, frozen, drift, adapting=adapting, untrained=untrained
        )
        published = frozen if tuning.shadow and frozen is not None else adapted
        confidences, labels = published.max(1), published.argmax(1)
        nothing = [None] * len(batch)
        rows = zip(
            batch,
            labels.tolist(),
            confidences.tolist(),
            nothing if frozen is None else frozen.argmax(1).tolist(),
            adapted.argmax(1).tolist() if tuning.shadow else nothing,
            zip(found.risks, found.frozen_risks, strict=True),
            self._naming.top(published),
            strict=True,
        )
        shared = (
            *(outcome.model_version, state, found.drift, status.health, status.rollbacks),
            *(outcome.frozen_weight, outcome.condition, outcome.level),
        )
        judged = found.margin, found.calibrated, found.diagnosis, self._naming.bundle
        names = self._naming.classes
        answers = [
            Answer._make(
                (one.id, self.name, one.time, *own, *shared, *risks, *judged, names[own[0]], top)
            )
            for one, *own, risks, top in rows
        ]
        classes = [one.label if frozen is None else one.frozen_label for one in answers]
        self._advice.watch_classes(self.name, classes, drift)
        updated = status.model_version > version and not rolled_back
        return AnsweredBatch(batch, answers, updated, news, published, found.signs)

    def _ask_frozen(self, images: Tensor) -> FrozenPass:
        with self._containing_failure():
            return self._frozen.start(images)
        shape = len(images), self._frozen.classes
        return FrozenPass(torch.full(shape, torch.nan).flatten(), *shape)

    def _adapt(
        self,
        batch: list[Frame],
        images: Tensor,
        look: Look,
        asked: FrozenPass | None,
        tuning: Tuning,
    ) -> Outcome | None:
        """The mode's answer, unless the sensor is set aside."""
        if mode := self._mode:
            with self._containing_failure():
                outcome = mode.answer(batch, images, look, asked, tuning)
                if (shape := outcome.probabilities.shape) != (len(batch), self._frozen.classes):
                    raise ValueError(f"its answer to {len(batch)} frames has shape {list(shape)}")
                return outcome
        return None

    def obey(self, action: Literal["freeze", "resume", "reset", "rollback"]) -> None:
        """Neither a reset nor a rollback ends a pause, or touches the drift."""
        status = self.status
        self.wake()
        if action in ("freeze", "resume"):
            status.paused = action == "freeze"
        if action == "reset":
            self._examiner.start_again()
        if action == "reset" or (status.failure and action != "freeze"):
            self.close()
            self._unloaded = self._unloaded if action == "resume" else {}
            status.health = status.last_update = status.skipped = status.failure = None
            status.failure_told = False
            status.model_version += 1
            self.wake()
        elif self._mode and action != "resume":
            with self._containing_failure():
                self._mode.abandon()
                if action == "rollback":
                    self._mode.guard.roll_back()

    def standalone(self, tuning: Tuning, condition: int | None) -> Standalone:
        self.wake()
        if self._mode is None:
            raise UsageError(f"The sensor {self.name!r} is set aside, and has no model. Reset it.")
        found = self._mode.standalone(tuning, condition)
        return found._replace(drift=self._drift.read()) if found.condition is None else found

    def close(self) -> None:
        """Let go of its model."""
        mode, self._mode = self._mode, None
        if mode:
            with suppress(Exception):  # what has failed in the background no longer matters
                mode.abandon()

    @naming_memory_settings()
    def capture(self) -> SensorState:
        """A copy of the whole state, which later steps leave alone."""
        tensors: dict[str, Held] = dict(self._unloaded)
        if self._mode:
            with self._containing_failure():
                tensors = dict(self._mode.state_dict())
        tensors |= prefixed("drift", self._drift.state_dict())
        tensors |= prefixed("examiner", self._examiner.state_dict())
        if waiting := self._batcher.waiting:
            tensors["waiting"] = torch.from_numpy(np.stack([frame.pixels for frame in waiting]))
        facts = [[frame.id, frame.time, frame.position] for frame in waiting]
        values = self.status.save() | {"waiting": facts}
        if any(frame.baggage for frame in waiting):
            values["baggage"] = [frame.baggage for frame in waiting]
        if self.notes:
            values["notes"] = dict(self.notes)
        return SensorState(values, Captured(tensors, self._transfers.to_host(at_hand(tensors))))

    def restore(self, state: SensorState) -> None:
        """For a new sensor."""
        for index, (id, time, position) in enumerate(state.values["waiting"]):
            baggage = state.values["baggage"][index] if "baggage" in state.values else ()
            pixels = state.tensors["waiting"][index].numpy()
            self.hold(Frame(id, time, position, pixels, baggage=baggage))
        self.notes = dict(state.values.get("notes", {}))
        self.status.load(state.values)
        if drift := section(state.tensors, "drift"):
            self._drift.load_state_dict(drift)
        if examined := section(state.tensors, "examiner"):
            self._examiner.load_state_dict(examined)
        own = ("waiting", "drift.", "examiner.")
        self._unloaded = {name: t for name, t in state.tensors.items() if not name.startswith(own)}
        if self._unloaded:
            self.wake()


def _sound(probabilities: Array) -> Array:
    """A frame to which a network has no finite answer gets even odds."""
    return np.where(np.isnan(probabilities), 1 / probabilities.shape[1], probabilities)
