"""A scenario played on a data set."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from stream_tta.data import open_data
from stream_tta.errors import UsageError
from stream_tta.images import Pixels
from stream_tta.scenarios.catalogue import Order, Segment, find_scenario
from stream_tta.scenarios.footage import open_footage
from stream_tta.scenarios.schedule import Schedule, shuffled
from stream_tta.settings import StreamSettings

FRAME_INTERVAL_MS = 100
"""Of simulated time, between one sensor's frames."""
_PIXELS_AT_ONCE = 200_000


class Shot(NamedTuple):
    """One frame, with what only the simulation knows about it."""

    sensor: str
    position: int
    """Among the sensor's frames, from 0."""
    pixels: Pixels
    truth: int
    segment: Segment
    ends_segment: bool
    after_reset: bool = False


class Stream:
    """The sensors take turns. A frame depends only on the seed, its sensor and its position."""

    def __init__(self, settings: StreamSettings, classes: Sequence[str] | None = None) -> None:
        """Open and check the data. With a model's `classes`, truths are indices into them."""
        self._settings = settings
        self._scenario = find_scenario(settings.scenario)
        self._lapping = {"laps": settings.laps} if self._scenario.order is Order.LAPS else {}
        data = open_data(settings.data, settings.cache)
        self._sha256 = data.sha256
        self._truths = data.labels.for_classes(classes)
        self._per_segment = settings.per_segment or len(data)
        if self._per_segment > len(data):
            raise UsageError(
                f"--per-segment is {self._per_segment}, but {settings.data} has only "
                f"{len(data)} images. Ask for that many or fewer."
            )
        # As in the benchmark, Python's shuffle makes one order that serves every segment.
        chosen = shuffled(range(len(data)), settings.seed)[: self._per_segment]
        self._schedules = [
            Schedule(self._scenario, chosen, self._truths, settings.seed, sensor)
            for sensor in range(settings.sensors)
        ]
        self._positions = (
            len(self._scenario.segments) * self._per_segment * self._lapping.get("laps", 1)
        )
        self._footage = open_footage(data, settings.size)
        self._footage.check(self._scenario.segments, chosen)

    def __len__(self) -> int:
        return self._positions * self._settings.sensors

    def describe(self) -> dict[str, Any]:
        return {
            **self._settings.model_dump(include={"data", "scenario", "sensors", "seed"}),
            **self._lapping,
            "per_segment": self._per_segment,
            "size": self._footage.size,
            "data_sha256": self._sha256,
            "total_frames": len(self),
            **self._footage.describe(),
        }

    def identity(self) -> dict[str, Any]:
        """What decides the frames and labels. Where the data lies does not."""
        described = self.describe()
        content = hashlib.sha256(self._sha256.encode() + self._truths.tobytes()).hexdigest()
        settings = ("scenario", "per_segment", "sensors", "seed", "size", *self._lapping)
        return {**{name: described[name] for name in settings}, "content": content}

    def play(self, start: int = 0) -> Iterator[list[Shot]]:
        """The frames from number `start` on, counted over all sensors, a handful at a time."""
        segment_frames = self._per_segment * self._settings.sensors
        at_once = max(1, _PIXELS_AT_ONCE // self._footage.size**2)
        while start < len(self):
            index = start // segment_frames
            stop = min(start + at_once, (index + 1) * segment_frames)
            yield self._shoot(range(start, stop))
            start = stop

    def _shoot(self, numbers: range) -> list[Shot]:
        by_segment = defaultdict(list)
        for number in numbers:
            position, sensor = divmod(number, self._settings.sensors)
            segment, index = self._schedules[sensor].at(position)
            by_segment[segment].append((position, sensor, index))
        # A mixed stream's segments all end together.
        span = self._positions if self._scenario.order is Order.MIXED else self._per_segment
        shots = {}
        for segment, frames in by_segment.items():
            seeds = [(self._settings.seed, sensor, position) for position, sensor, _ in frames]
            images = self._footage.read(segment, [index for *_, index in frames], seeds)
            for (position, sensor, index), pixels in zip(frames, images, strict=True):
                shots[position, sensor] = Shot(
                    sensor=f"sensor-{sensor}",
                    position=position,
                    pixels=pixels,
                    truth=int(self._truths[index]),
                    segment=segment,
                    ends_segment=(position + 1) % span == 0,
                    after_reset=self._scenario.resets and position > 0 and position % span == 0,
                )
        return [shots[place] for place in sorted(shots)]
