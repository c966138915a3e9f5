"""One sensor: it plans and finishes its part of a step, and obeys commands."""

import logging
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any, Literal

import numpy as np
from torch import Tensor

from stream_tta.adaptation.batching import Batcher, Frame
from stream_tta.adaptation.checkup.examiner import measure_latest
from stream_tta.adaptation.drift import FrozenAnswer
from stream_tta.adaptation.mode import Mode, Outcome, Plan
from stream_tta.adaptation.reporter import AnsweredBatch, Reporter
from stream_tta.adaptation.runner import Output, Row
from stream_tta.adaptation.shelf import Captured, Held, bytes_of
from stream_tta.adaptation.standalone import Standalone
from stream_tta.adaptation.state import SensorState, SensorStatus, Tuning
from stream_tta.errors import UsageError, brief
from stream_tta.models.devices import is_machine_fault, naming_memory_settings

log = logging.getLogger(__name__)

Composer = Callable[[str], Callable[[SensorStatus], Mode]]
"""Given a sensor's name, it returns what makes its mode: at first, and after each reset."""
_NOT_THE_MODES = ("waiting", "drift", "examiner.")


class Sensor:
    """If its method raises, it is set aside: the frozen model answers until a command."""

    def __init__(self, name: str, compose: Composer, batcher: Batcher, reporter: Reporter) -> None:
        self.name, self.status, self.batcher = name, SensorStatus(), batcher
        self.notes: dict[str, bytes] = {}
        """The caller's, which are saved with the state."""
        self._compose, self._new_mode, self._reporter = compose, compose(name), reporter
        self._mode: Mode | None = None
        self._unloaded: Mapping[str, Tensor] = {}
        """A restored model, for as long as no mode holds it."""
        self._planned_version = 0

    def wake(self) -> None:
        """Make its model, which a sensor that only holds frames has no need of."""
        if self._mode is None and not self.status.failure:
            with naming_memory_settings(), self._containing_failure():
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
            self._set_aside(error)

    def _set_aside(self, error: Exception) -> None:
        if not self.status.failure:
            log.error("The method of %r has failed.", self.name, exc_info=error)
            cause = f"{type(error).__name__}: {brief(error)}"
            self.status.failure = cause.encode(errors="replace").decode()
        self.close()  # its model may be half way through a step
        self._new_mode = self._compose(self.name)  # nor is what outlives a reset saved now

    @property
    def awaited(self) -> Future[Any] | None:
        """What its next frame would have to wait for."""
        return self._mode.awaited if self._mode else None

    def plan(self, frames: list[Frame], tuning: Tuning) -> Plan:
        self.wake()
        self._planned_version = self.status.model_version
        if mode := self._mode:
            with self._containing_failure():
                return mode.plan(frames, tuning, sound=self._reporter.examiner.finds_sound)
        pixels = [frame.pixels for frame in frames]
        return Plan(frames, tuning, Row(pixels), measure_latest(pixels))

    def finish(self, plan: Plan, output: Output) -> AnsweredBatch | None:
        """None if it is set aside with no frozen answer at hand, and so must plan them again."""
        status, frozen = self.status, output.frozen
        shape = len(plan.frames), len(self._reporter.drift.classes)
        if output.error:
            self._set_aside(output.error)
            if plan.row.adapted:
                return None
            frozen = FrozenAnswer(np.full(shape, np.nan, np.float32), None)
        if not (outcome := self._adapt(plan, output, shape)):
            if frozen is None:
                return None
            outcome = Outcome(frozen.probabilities, status.model_version)
        news = dict(outcome.news)
        if rolled_back := self._mode and self._mode.guard.verdict():
            news = {"guard_rollback": f"is rolled back: {rolled_back}"} | news
        if status.failure and not status.failure_told:
            until = "The frozen model answers until 'sensor reset'"
            news["set_aside"] = f"is set aside ({status.failure}). {until}"
        status.failure_told = bool(status.failure)
        updated = status.model_version > self._planned_version and not rolled_back
        outcome = outcome._replace(news=news)
        return self._reporter.report(plan, outcome, frozen, status, updated=updated)

    def _adapt(self, plan: Plan, output: Output, shape: tuple[int, int]) -> Outcome | None:
        """The mode's answer, unless the sensor is set aside."""
        if mode := self._mode:
            with self._containing_failure():
                outcome = mode.finish(plan, output)
                if (found := outcome.probabilities.shape) != shape:
                    raise ValueError(f"its answer to {shape[0]} frames has shape {list(found)}")
                return outcome
        return None

    def obey(self, action: Literal["freeze", "resume", "reset", "rollback"]) -> None:
        """Neither a reset nor a rollback ends a pause, or touches the drift."""
        status = self.status
        self.wake()
        if action in ("freeze", "resume"):
            status.paused = action == "freeze"
        if action == "reset":
            self._reporter.examiner.start_again()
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

    def standalone(self, condition: int | None) -> Standalone:
        self.wake()
        if self._mode is None:
            raise UsageError(f"The sensor {self.name!r} is set aside, and has no model. Reset it.")
        found = self._mode.standalone(condition)
        if found.condition is None:
            return found._replace(drift=self._reporter.drift.read())
        return found

    def close(self) -> None:
        """Let go of its model."""
        mode, self._mode = self._mode, None
        if mode:
            with suppress(Exception):  # what has failed in the background no longer matters
                mode.abandon()

    def bytes_in_memory(self) -> int:
        """Of its tensors and frames."""
        held = sum(frame.pixels.nbytes for frame in self.batcher.waiting)
        if self._mode:
            with self._containing_failure():
                held += self._mode.bytes_in_memory()
        return held + bytes_of(self._unloaded)

    @naming_memory_settings()
    def capture(self) -> SensorState:
        """A copy of the whole state, which later steps leave alone."""
        tensors: dict[str, Held] = dict(self._unloaded)
        if self._mode:
            with self._containing_failure():
                tensors = self._mode.state_dict()
        waiting, notes = self.batcher.capture(), {"notes": dict(self.notes)} if self.notes else {}
        return SensorState(
            {**self.status.save(), **waiting.values, **notes},
            Captured({**tensors, **self._reporter.state_dict(), **waiting.tensors}),
        )

    def restore(self, state: SensorState) -> None:
        """For a new sensor."""
        self.batcher.restore(state)
        self.notes = dict(state.values.get("notes", {}))
        self.status.load(state.values)
        self._reporter.load_state_dict(state.tensors)
        tensors = state.tensors.items()
        self._unloaded = {name: t for name, t in tensors if not name.startswith(_NOT_THE_MODES)}
        if self._unloaded:
            self.wake()
