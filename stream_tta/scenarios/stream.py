"""A scenario played on a data set."""

import hashlib
import logging
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from stream_tta.data import open_clean_data, open_data
from stream_tta.data.labels import in_runs_like_footage
from stream_tta.durations import parse_duration, show_duration
from stream_tta.errors import UsageError
from stream_tta.images import Size
from stream_tta.scenarios.benchmark import Benchmark
from stream_tta.scenarios.catalogue import SCENARIOS, find_scenario
from stream_tta.scenarios.corrupted_images import open_corrupted
from stream_tta.scenarios.schedule import Indices, shuffled
from stream_tta.scenarios.script import Script, Shot
from stream_tta.scenarios.simulation.plan import read_plan
from stream_tta.scenarios.simulation.script import Simulation
from stream_tta.settings import StreamSettings

log = logging.getLogger(__name__)

PIXELS_AT_ONCE = 200_000
_IDENTIFYING = ("scenario", "per_segment", "sensors", "seed", "size", "laps", "from")


def first_position(time: int, interval: float, positions: int) -> int:
    """Where a scenario starts that is played from this time."""
    if (first := math.ceil((time - 0.5) / interval)) >= positions:
        end = show_duration(positions * interval)
        raise UsageError(f"The scenario lasts {end}. Give --from an earlier time.")
    return first


class Stream:
    """The sensors take turns. Its length counts the frames that a sensor drops, too."""

    endless, labelled = False, True

    def __init__(
        self,
        settings: StreamSettings,
        classes: Sequence[str] | None = None,
        size: Size | None = None,
    ) -> None:
        """Open and check the data. With a model's `classes`, truths are indices into them.

        `size` is that of its input.
        """
        self._settings, self._oblong = settings, size if isinstance(size, tuple) else None
        self.script = self._open(classes)
        self._start = parse_duration(settings.from_ or 0)
        self.first = first_position(self._start, self.script.interval, self.script.positions)
        self.sensors = self.script.sensors
        self.length: int | None = len(self)

    def _open(self, classes: Sequence[str] | None) -> Script:
        settings, path = self._settings, Path(self._settings.scenario).expanduser()
        if settings.scenario in SCENARIOS or not (path.suffix or path.is_file()):
            scenario = find_scenario(settings.scenario)
            data = open_data(settings.data, settings.cache, settings.bit_depth)
            chosen = self._choose(data.labels.for_classes(classes), data.sha256)
            corrupted = open_corrupted(data, settings.size, self._oblong)
            return Benchmark(scenario, corrupted, chosen, self._truths, settings)
        plan = read_plan(path, settings.sensors if "sensors" in settings.model_fields_set else None)
        images = open_clean_data(settings.data, settings.cache, settings.bit_depth)
        chosen = self._choose(images.labels.for_classes(classes), images.sha256)
        return Simulation(
            plan, images, chosen, self._truths, settings.seed, settings.size, self._oblong
        )

    def _choose(self, truths: Indices, sha256: str) -> list[int]:
        """As in the benchmark, Python's shuffle makes one order that serves every segment."""
        settings, self._truths, self._sha256 = self._settings, truths, sha256
        if in_runs_like_footage(truths):
            log.warning(
                "%s looks like footage: its classes come and go in runs. --data shuffles and "
                "corrupts it. To play it as it is, use --footage.",
                settings.data,
            )
        self._per_segment = settings.per_segment or len(truths)
        if self._per_segment > len(truths):
            raise UsageError(
                f"--per-segment is {self._per_segment}, but {settings.data} has only "
                f"{len(truths)} images. Ask for that many or fewer."
            )
        return shuffled(range(len(truths)), settings.seed)[: self._per_segment]

    def __len__(self) -> int:
        return (self.script.positions - self.first) * len(self.script.sensors)

    def count_frames(self) -> int:
        """Those that are not dropped. It takes time in proportion to the length."""
        end, step = self.script.positions, 100_000
        return len(self) - sum(
            int(self.script.dropped(sensor, np.arange(start, min(end, start + step))).sum())
            for sensor in range(len(self.script.sensors))
            for start in range(self.first, end, step)
        )

    def describe(self) -> dict[str, Any]:
        return {
            **self._settings.model_dump(include={"data", "scenario", "seed"}),
            **({"from": self._start} if self._start else {}),
            "sensors": len(self.script.sensors),
            "per_segment": self._per_segment,
            "data_sha256": self._sha256,
            "total_frames": len(self),
            **self.script.describe(),
        }

    def identity(self) -> dict[str, Any]:
        described = self.describe()
        content = hashlib.sha256(self._sha256.encode() + self._truths.tobytes()).hexdigest()
        if "scenario_hash" in described:
            described["scenario"] = "FILE"
        facts = {name: described.get(name) for name in (*_IDENTIFYING, "scenario_hash")}
        return facts | {"content": content}

    def play(self, start: int = 0) -> Iterator[list[Shot]]:
        sensors = len(self.script.sensors)
        at_once = max(1, PIXELS_AT_ONCE // math.prod(self.script.shape))
        span = self.script.span * sensors
        start += self.first * sensors
        while start < self.script.positions * sensors:
            stop = min(start + at_once, (start // span + 1) * span)
            positions, turns = np.divmod(np.arange(start, stop), sensors)
            yield self.script.shoot(turns, positions)
            start = stop
