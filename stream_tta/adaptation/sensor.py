"""One sensor: it takes frames and commands, and gives answers."""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from stream_tta.adaptation.advice import ClassRunWarning
from stream_tta.adaptation.batching import Batcher, Frame
from stream_tta.adaptation.drift import FrozenAnswer, FrozenModel
from stream_tta.adaptation.guard import Guard
from stream_tta.adaptation.state import PAUSED, SensorState, SensorStatus, Tuning
from stream_tta.methods.state import prefixed, section
from stream_tta.models.devices import naming_memory_settings
from stream_tta.models.transfers import Transfers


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


class AnsweredBatch(NamedTuple):
    frames: list[Frame]
    answers: list[Answer]
    updated: bool
    """Whether an update took effect."""
    rolled_back: str | None
    """Why the guard stepped in, if it did."""


class Outcome(NamedTuple):
    probabilities: Tensor
    model_version: int
    """Of the weights that gave them."""
    passed_over: str | None = None
    """Why the frames were not learned from, if the fault is theirs."""
    frozen_weight: float | None = None
    condition: int | None = None


class Mode(Protocol):
    """What answers and what learns. modes.py composes them."""

    guard: Guard

    def answer(
        self, batch: list[Frame], images: Tensor, frozen: FrozenAnswer | None, tuning: Tuning
    ) -> Outcome:
        """Answer, and learn unless the sensor is paused."""

    def abandon(self) -> None:
        """Give up any work in the background."""

    def state_dict(self) -> dict[str, Tensor]: ...

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None: ...


class Sensor:
    def __init__(
        self,
        name: str,
        new_mode: Callable[[SensorStatus], Mode],
        batcher: Batcher,
        frozen: FrozenModel,
        transfers: Transfers,
        warning: ClassRunWarning,
    ) -> None:
        self.name, self.status = name, SensorStatus()
        self._new_mode, self._mode = new_mode, new_mode(self.status)
        self._frozen, self._drift = frozen, frozen.new_drift()
        self._batcher, self._transfers, self._warning = batcher, transfers, warning

    def take(self, frame: Frame | None, tuning: Tuning) -> list[AnsweredBatch]:
        """Answer and learn from the batches that a frame completes. None is a flush."""
        batches = self._batcher.batches(frame, self._batcher.size)
        return [self._answer(batch, tuning) for batch in batches]

    def pass_over(self, frame: Frame | None, batch_size: int) -> None:
        """Take a frame as an earlier model did, only to find out which frames it left waiting."""
        self._batcher.batches(frame, batch_size)

    @property
    def first_waiting(self) -> int | None:
        """The position of the oldest unanswered frame."""
        return self._batcher.waiting[0].position if self._batcher.waiting else None

    def forget_frames(self, before: int) -> None:
        self._batcher.waiting = [one for one in self._batcher.waiting if one.position >= before]

    @naming_memory_settings()
    def _answer(self, batch: list[Frame], tuning: Tuning) -> AnsweredBatch:
        status, guard, version = self.status, self._mode.guard, self.status.model_version
        images = self._transfers.to_device([frame.pixels for frame in batch])
        heard = self._frozen.answer(images) if tuning.frozen else None
        outcome = self._mode.answer(batch, images, heard, tuning)
        adapted, frozen = _sound(outcome.probabilities), None
        if heard:
            self._drift.add(heard)
            frozen = _sound(heard.probabilities)
        drift = self._drift.read() if tuning.frozen else None
        state = PAUSED if status.paused else outcome.passed_over or "adapting"
        if frozen is not None and state == "adapting":
            guard.compare(adapted, frozen, drift)
        rolled_back = guard.verdict()

        confidences, labels = (frozen if tuning.shadow and frozen is not None else adapted).max(1)
        nothing = [None] * len(batch)
        rows = zip(
            batch,
            labels.tolist(),
            confidences.tolist(),
            nothing if frozen is None else frozen.argmax(1).tolist(),
            adapted.argmax(1).tolist() if tuning.shadow else nothing,
            strict=True,
        )
        shared = (
            *(outcome.model_version, state, drift, status.health, status.rollbacks),
            *(outcome.frozen_weight, outcome.condition),
        )
        answers = [Answer._make((one.id, self.name, one.time, *own, *shared)) for one, *own in rows]
        classes = [one.label if frozen is None else one.frozen_label for one in answers]
        self._warning.watch(self.name, classes, drift)
        updated = status.model_version > version and not rolled_back
        return AnsweredBatch(batch, answers, updated, rolled_back)

    def obey(self, action: Literal["freeze", "resume", "reset", "rollback"]) -> None:
        """Neither a reset nor a rollback ends a pause, or touches the drift."""
        status = self.status
        if action != "resume":
            self._mode.abandon()
        if action == "reset":
            self._mode = self._new_mode(status)
            status.health = status.last_update = status.skipped = None
            status.model_version += 1
        elif action == "rollback":
            self._mode.guard.roll_back()
        else:
            status.paused = action == "freeze"

    def close(self) -> None:
        """The sensor is not used again."""
        self._mode.abandon()

    @naming_memory_settings()
    def capture(self) -> SensorState:
        """A copy of the whole state, which later steps leave alone."""
        tensors = self._mode.state_dict() | prefixed("drift", self._drift.state_dict())
        if waiting := self._batcher.waiting:
            tensors["waiting"] = torch.from_numpy(np.stack([frame.pixels for frame in waiting]))
        facts = [[frame.id, frame.time, frame.position] for frame in waiting]
        values = self.status.save() | {"waiting": facts}
        return SensorState(values, self._transfers.to_host(tensors))

    def restore(self, state: SensorState, *, with_model: bool) -> None:
        """For a new sensor. The unanswered frames and a pause hold whatever the model."""
        for index, facts in enumerate(state.values["waiting"]):
            self._batcher.hold(Frame._make([*facts, state.tensors["waiting"][index].numpy()]))
        self.status.paused = state.values.get(PAUSED, False)
        if with_model:
            self.status.load(state.values)
            self._mode.load_state_dict(state.tensors)
            if drift := section(state.tensors, "drift"):
                self._drift.load_state_dict(drift)


def _sound(probabilities: Tensor) -> Tensor:
    """A frame to which a network has no finite answer gets even odds."""
    return probabilities.nan_to_num(1 / probabilities.shape[1])
