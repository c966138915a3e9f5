"""What a worker carries: sensors at one level, from each frame's JPEG to its packed prediction."""

import math
import time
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
from stream_tta.speed.workload import LEAST_SECONDS, Workload, as_jpeg

LEVELS = {
    "frozen": replace(POLICY, sound_distance=math.inf),
    "tracking": replace(LEARN_AT_ONCE, learning_score=math.inf),
    "learning": replace(LEARN_AT_ONCE, class_excess=1, least_filled=0, least_health=-math.inf),
}
"""The policies that hold a live sensor there, whatever it sees."""
_DISTINCT = 1000
"""More frames than live mode's guard remembers, or it would pass over them as repeats."""


class Fleet:
    """Its sensors are copies of one that has reached the level."""

    def __init__(self, work: Workload, level: str, sensors: int, sensor_rate: float) -> None:
        self._factory = factory = SensorFactory(work.settings, policy=LEVELS[level])
        settings, self._step = factory.settings, factory.new_step()
        frames = work.frames(factory.bundle.manifest.preprocessing, _DISTINCT)
        self._files, self._level, self._rate = list(map(as_jpeg, frames)), level, sensor_rate
        self._sensors, self._waits = [first := factory.new("0")], list[float]()
        self._number = self._updates = 0
        self._cycle = settling = (settings.window or settings.batch_size) * settings.adapt_every
        if level != "learning":
            self._cycle = POLICY.group_frames
            settling = 2 * self._cycle + (level == "frozen") * POLICY.unsampled_frames
        elif settings.mode == "live":  # whose first update lands only in the second cycle or third
            settling *= 3
        with using_threads(factory.threads):
            while self._number < settling and not self._updates:
                self._round()
            state, self._bytes = first.capture(), first.bytes_in_memory()
            self._stored = sum(tensor.nbytes for tensor in state.tensors.values())
            fitting = min(sensors, int(factory.assembly.room // max(1, self._bytes)))
            self._sensors += [factory.new(str(number), state) for number in range(1, fitting)]

    def _round(self) -> None:
        for sensor in self._sensors:
            self._give(sensor, self._number, time.perf_counter())
        self._step.run()
        self._number += 1

    def _give(self, sensor: Sensor, number: int, arrived: float) -> None:
        pixels = decode(self._files[(number + 7 * int(sensor.name)) % len(self._files)])
        frame = Frame(str(number), round(1000 * number / self._rate), number, pixels)
        for batch in sensor.batcher.batches(frame, sensor.batcher.size):
            deliver = partial(self._take, arrived)
            self._step.add(sensor, batch, self._factory.settings.tuning, deliver)

    def _take(self, arrived: float, batch: AnsweredBatch) -> None:
        for answer in batch.answers:
            answer.pack()
        self._waits.append(time.perf_counter() - arrived)
        self._updates += batch.updated

    def throughput(self, progress: OnProgress = silent) -> dict[str, Any]:
        """Under a backlog, over whole cycles of tracking or learning."""
        began, first, self._updates = time.perf_counter(), self._number, 0
        with using_threads(self._factory.threads):
            while (seconds := time.perf_counter() - began) < LEAST_SECONDS or self._number == first:
                for done in range(self._cycle):
                    progress(f"Running sensors at the level {self._level}", done, self._cycle)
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
        with using_threads(self._factory.threads):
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
    work: Workload, level: str, sensors: int, sensor_rate: float, progress: OnProgress
) -> dict[str, Any]:
    """A fleet that the worker cannot keep up with has no latency."""
    with closing(Fleet(work, level, sensors, sensor_rate)) as fleet:
        found = fleet.throughput(progress)
        keeps_up = found["frames_per_second"] > found["sensors"] * sensor_rate
        waits = fleet.latency() if keeps_up else {"p50_ms": None, "p99_ms": None}
    return {"level": level, **found, **waits}
