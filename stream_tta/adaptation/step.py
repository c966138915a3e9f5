"""A step answers one batch of each of its sensors. In live mode, a batch is one frame."""

import time
from collections.abc import Callable
from typing import NamedTuple

from stream_tta.adaptation.batching import Frame
from stream_tta.adaptation.reporter import AnsweredBatch
from stream_tta.adaptation.runner import Runner
from stream_tta.adaptation.sensor import Sensor
from stream_tta.adaptation.state import Tuning
from stream_tta.models.devices import naming_memory_settings

_MOST_FRAMES, _GATHERED_SECONDS = 32, 0.02
"""Where each pass has one row, a step still gathers the frames that take so long together. Each
phase's code then stays in the processor's cache, which matters beside a very small network."""


class _Turn(NamedTuple):
    sensor: Sensor
    frames: list[Frame]
    tuning: Tuning
    deliver: Callable[[AnsweredBatch], None]


class Step:
    """It runs as soon as it is full, and then starts anew. Until then, no sensor is touched."""

    def __init__(self, runner: Runner) -> None:
        self._runner, self._room = runner, runner.size
        self._turns: dict[Sensor, _Turn] = {}

    def __contains__(self, sensor: object) -> bool:
        return sensor in self._turns

    def __len__(self) -> int:
        return len(self._turns)

    def add(
        self,
        sensor: Sensor,
        frames: list[Frame],
        tuning: Tuning,
        deliver: Callable[[AnsweredBatch], None],
    ) -> None:
        """Answers are delivered in the order in which their frames were added."""
        if sensor in self:
            self.run()
        self._turns[sensor] = _Turn(sensor, frames, tuning, deliver)
        if len(self) >= self._room or len(frames) > 1:
            self.run()

    def run(self) -> None:
        if not (turns := list(self._turns.values())):
            return
        self._turns, began = {}, time.perf_counter()
        for turn, answered in zip(turns, self._answer(turns), strict=True):
            turn.deliver(answered)
        if self._runner.size == 1:
            each = (time.perf_counter() - began) / len(turns)
            self._room = min(_MOST_FRAMES, 2 * self._room, max(1, int(_GATHERED_SECONDS / each)))

    @naming_memory_settings()
    def _answer(self, turns: list[_Turn]) -> list[AnsweredBatch]:
        plans = [turn.sensor.plan(turn.frames, turn.tuning) for turn in turns]
        outputs = self._runner.run([plan.row for plan in plans])
        return [
            turn.sensor.finish(plan, output) or self._answer([turn])[0]
            for turn, plan, output in zip(turns, plans, outputs, strict=True)
        ]
