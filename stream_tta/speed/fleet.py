"""Many live sensors at one level, from each frame's JPEG to its packed prediction."""

import math
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from stream_tta.adaptation.batching import Frame
from stream_tta.adaptation.factory import SensorFactory
from stream_tta.adaptation.live.policy import LEARN_AT_ONCE, POLICY
from stream_tta.adaptation.reporter import AnsweredBatch
from stream_tta.adaptation.sensor import Sensor
from stream_tta.images import decode
from stream_tta.models.threads import using_threads
from stream_tta.progress import OnProgress, silent
from stream_tta.speed.capacity import DISTINCT, LEAST_SECONDS
from stream_tta.speed.workload import Workload, as_jpeg

LEVELS = {
    "frozen": replace(POLICY, sound_distance=math.inf),
    "tracking": replace(LEARN_AT_ONCE, learning_score=math.inf),
    "learning": replace(LEARN_AT_ONCE, class_excess=1, least_filled=0, least_health=-math.inf),
}
"""The policies that hold a sensor there, whatever it sees."""
_SETTLING = POLICY.unsampled_frames + POLICY.group_frames
"""Frames, after which a sensor tracks whole groups, or has been found sound."""


class Fleet:
    """Its sensors are copies of one that has reached the level."""

    def __init__(self, work: Workload, level: str, sensors: int, sensor_rate: float) -> None:
        self._factory = factory = SensorFactory(work.settings, policy=LEVELS[level])
        frames = work.frames(factory.bundle.manifest.preprocessing, DISTINCT)
        self._files, self._step, self._rate = (
            list(map(as_jpeg, frames)),
            factory.new_step(),
            sensor_rate,
        )
        self.threads, self._waits, self._updates = factory.threads, list[float](), 0
        learns = level == "learning" and bool(
            factory.assembly.update and factory.assembly.update.bytes
        )
        period = factory.settings.batch_size * factory.settings.adapt_every
        self._cycle, self._number = period if learns else POLICY.group_frames, 0
        self._sensors = [first := factory.new("0")]
        with using_threads(self.threads):
            while self._number < _SETTLING or (
                learns and not self._updates and self._number < 3 * period
            ):
                self._round()
            state, self._bytes = first.capture(), first.bytes_in_memory()
            self._stored = sum(tensor.nbytes for tensor in state.tensors.values())
            fitting = min(sensors, int(factory.assembly.room // self._bytes))
            state = state._replace(tensors=dict(state.tensors))
            self._sensors += [factory.new(str(number), state) for number in range(1, fitting)]

    def _round(self) -> None:
        for sensor in self._sensors:
            self._give(sensor, self._number, time.perf_counter())
        self._step.run()
        self._number += 1

    def _give(self, sensor: Sensor, number: int, arrived: float) -> None:
        pixels = decode(self._files[(number + 7 * int(sensor.name)) % len(self._files)])
        frame = Frame(str(number), round(1000 * number / self._rate), number, pixels)
        self._step.add(sensor, [frame], self._factory.settings.tuning, partial(self._take, arrived))

    def _take(self, arrived: float, batch: AnsweredBatch) -> None:
        batch.answers[0].pack()
        self._waits.append(time.perf_counter() - arrived)
        self._updates += batch.updated

    def throughput(self, progress: Callable[[int, int], None] = lambda *_: None) -> dict[str, Any]:
        """Under a backlog, over whole cycles of tracking or learning."""
        began, first, self._updates = time.perf_counter(), self._number, 0
        with using_threads(self.threads):
            while (seconds := time.perf_counter() - began) < LEAST_SECONDS:
                for done in range(self._cycle):
                    progress(done, self._cycle)
                    self._round()
        return {
            "sensors": len(self._sensors),
            "frames_per_second": (self._number - first) * len(self._sensors) / seconds,
            "updates": self._updates,
            "memory_bytes": self._bytes,
            "state_bytes": self._stored,
        }

    def latency(self) -> dict[str, float]:
        """In milliseconds, with each sensor sending at its rate and in a phase of its own."""
        phases = np.random.default_rng(0).random(len(self._sensors))
        rounds = min(self._cycle, math.ceil(10 * LEAST_SECONDS * self._rate))
        began, self._waits = time.perf_counter(), []
        with using_threads(self.threads):
            for number in range(rounds):
                for place in phases.argsort():
                    due = began + (number + phases[place]) / self._rate
                    if due > time.perf_counter():
                        self._step.run()
                        time.sleep(max(0, due - time.perf_counter()))
                    self._give(self._sensors[place], self._number + number, due)
            self._step.run()
        median, worst = 1000 * np.percentile(self._waits, [50, 99])
        return {"p50_ms": median, "p99_ms": worst}

    def close(self) -> None:
        for sensor in self._sensors:
            sensor.close()


def measure_level(
    work: Workload, level: str, sensors: int, sensor_rate: float, progress: OnProgress = silent
) -> dict[str, Any]:
    """A fleet that the worker cannot keep up with has no latency."""
    with closing(Fleet(work, level, sensors, sensor_rate)) as fleet:
        found = fleet.throughput(partial(progress, f"Running sensors at the level {level}"))
        keeps_up = found["frames_per_second"] > found["sensors"] * sensor_rate
        waits = fleet.latency() if keeps_up else {"p50_ms": None, "p99_ms": None}
    return {"level": level, **found, **waits}
