"""A built-in scenario played on a data set."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_tta.images import Pixels, width_and_height
from stream_tta.scenarios.catalogue import FRAME_INTERVAL, Order, Scenario, Segment
from stream_tta.scenarios.corrupted_images import CorruptedImages
from stream_tta.scenarios.schedule import Indices, Schedule
from stream_tta.scenarios.script import Positions, Script, Shot
from stream_tta.settings import StreamSettings


class Benchmark(Script):
    interval = FRAME_INTERVAL

    def __init__(
        self,
        scenario: Scenario,
        corrupted: CorruptedImages,
        chosen: Sequence[int],
        truths: Indices,
        settings: StreamSettings,
    ) -> None:
        corrupted.check(scenario.segments, chosen)
        self._scenario, self._images, self._truths = scenario, corrupted, truths
        self._seed = settings.seed
        self._lapping = {"laps": settings.laps} if scenario.order is Order.LAPS else {}
        self._schedules = [
            Schedule(scenario, chosen, truths, settings.seed, sensor)
            for sensor in range(settings.sensors)
        ]
        self.sensors = [f"sensor-{sensor}" for sensor in range(settings.sensors)]
        self.shape = width_and_height(corrupted.size)
        self.positions = len(scenario.segments) * len(chosen) * self._lapping.get("laps", 1)
        # A mixed stream's segments all end together.
        self.span = self.positions if scenario.order is Order.MIXED else len(chosen)

    def describe(self) -> dict[str, Any]:
        size = self._images.size if isinstance(self._images.size, int) else list(self.shape)
        return {**self._lapping, "size": size, **self._images.describe()}

    def shoot(self, sensors: Positions, positions: Positions) -> list[Shot]:
        slots = list(zip(sensors.tolist(), positions.tolist(), strict=True))
        seen = [self._schedules[sensor].at(position) for sensor, position in slots]
        rows = zip(
            slots, self.times(positions).tolist(), seen, self._read(slots, seen), strict=True
        )
        return [
            Shot(
                sensor=self.sensors[sensor],
                position=position,
                time=time,
                pixels=pixels,
                truth=int(self._truths[index]),
                segment=segment,
                ends_segment=(position + 1) % self.span == 0,
                after_reset=self._scenario.resets and position > 0 and position % self.span == 0,
            )
            for (sensor, position), time, (segment, index), pixels in rows
        ]

    def severities(self, sensor: int, positions: Positions) -> dict[str, NDArray[np.float64]]:
        curves = {segment.domain: np.zeros(len(positions)) for segment in self._scenario.segments}
        for row, position in enumerate(positions.tolist()):
            segment, _ = self._schedules[sensor].at(position)
            curves[segment.domain][row] = segment.severity
        return curves

    def stills(self, sensor: int, positions: Positions) -> Pixels:
        schedule, places = self._schedules[sensor], positions.tolist()
        _, first = schedule.at(0)
        seen = [(schedule.at(position)[0], first) for position in places]
        return np.stack(self._read([(sensor, position) for position in places], seen))

    def _read(
        self, slots: Sequence[tuple[int, int]], seen: Sequence[tuple[Segment, int]]
    ) -> list[Pixels]:
        by_segment = defaultdict(list)
        for row, (segment, _) in enumerate(seen):
            by_segment[segment].append(row)
        frames: dict[int, Pixels] = {}
        for segment, rows in by_segment.items():
            seeds = [(self._seed, *slots[row]) for row in rows]
            images = self._images.read(segment, [seen[row][1] for row in rows], seeds)
            frames |= zip(rows, images, strict=True)
        return [frames[row] for row in range(len(seen))]
