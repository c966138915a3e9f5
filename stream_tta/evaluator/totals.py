"""What one partition has counted."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any, Self

from pydantic import BaseModel

from stream_tta.evaluator.scored import Score
from stream_tta.settings import MAX_WINDOWS
from stream_tta.transport.records import CLEAN

BUCKET_FRAMES = 100
"""A sensor's predictions are counted in buckets of so many, whenever their labels come."""
ROLLING_BUCKETS = 5


@dataclass(slots=True)
class Counts:
    frames: int = 0
    wrong: int = 0
    frozen_frames: int = 0
    frozen_wrong: int = 0

    def count(self, score: Score, times: int) -> None:
        self.frames += times
        self.wrong += times * (score.label != score.truth)
        if score.frozen_label is not None:
            self.frozen_frames += times
            self.frozen_wrong += times * (score.frozen_label != score.truth)

    @classmethod
    def pooled(cls, parts: Iterable[Self]) -> Self:
        counted = list(parts)
        return cls(**{f.name: sum(getattr(c, f.name) for c in counted) for f in fields(cls)})


class Series(BaseModel):
    """One sensor in one domain at one severity."""

    sensor: str
    domain: str
    severity: float
    first: int
    """The number of its earliest frame among the sensor's, which puts the domains in order."""
    cumulative: Counts = Counts()
    windows: dict[int, Counts] = {}
    """The latest few buckets, by number, under the name that they were released with."""

    def add(self, score: Score) -> None:
        self.first = min(self.first, score.number)
        self.cumulative.count(score, 1)
        self.windows.setdefault(score.number // BUCKET_FRAMES, Counts()).count(score, 1)
        if len(self.windows) > ROLLING_BUCKETS:
            del self.windows[min(self.windows)]

    def take_back(self, score: Score) -> None:
        self.cumulative.count(score, -1)
        # An emptied bucket stays, or an older one could come back with part of its frames.
        if bucket := self.windows.get(score.number // BUCKET_FRAMES):
            bucket.count(score, -1)


@dataclass(slots=True)
class DriftCounts(Counts):
    drift: float = 0
    """The sum over the `drift_frames` that have one."""
    drift_frames: int = 0

    def add_drift(self, drift: float | None) -> None:
        if drift is not None and math.isfinite(drift):
            self.drift, self.drift_frames = self.drift + drift, self.drift_frames + 1


@dataclass(slots=True)
class TimeWindow(DriftCounts):
    touched: int = 0
    """Frames under any effect, however faint."""
    degraded: int = 0
    """Frames of severity 1 or more."""

    def count(self, score: Score, times: int) -> None:
        Counts.count(self, score, times)
        self.touched += times * (score.domain[0] != CLEAN)
        self.degraded += times * (score.domain[1] >= 1)


class Timeline(BaseModel):
    """One sensor, in windows of its frames' own time."""

    length: int
    """Of a window, in milliseconds."""
    windows: dict[int, TimeWindow] = {}

    def number_at(self, time: int) -> int:
        """What stands for a score's number, so that every window follows time."""
        return min(2**63 - 1, max(0, time) * BUCKET_FRAMES // self.length)

    def time_of(self, number: int) -> int:
        return -(-number * self.length // BUCKET_FRAMES)

    def add(self, score: Score, drift: float | None) -> None:
        window = self.windows.setdefault(score.number // BUCKET_FRAMES, TimeWindow())
        window.count(score, 1)
        window.add_drift(drift)
        if len(self.windows) > MAX_WINDOWS:
            del self.windows[min(self.windows)]

    def amend(self, old: Score, new: Score) -> None:
        if window := self.windows.get(old.number // BUCKET_FRAMES):
            window.count(old, -1)
            window.count(new, 1)


class Latest(BaseModel):
    """What a sensor's predictions say of it, with no need of labels."""

    state: str = "adapting"
    drift: float | None = None
    health: float | None = None
    rollbacks: int = 0
    model_version: int = 0
    frozen_weight: float | None = None
    condition: int | None = None
    passed_over: int = 0
    """All its frames so far that were blank or repeated."""
    compared: int = 0
    changed: int = 0
    """Of the answers that were `compared`, those that are not the frozen model's."""


class Totals(BaseModel):
    series: list[Series] = []
    answered: dict[str, int] = {}
    """Predictions so far, by sensor."""
    conditions: dict[str, Latest] = {}
    """By sensor, under the name that they were released with."""
    skipped: dict[str, dict[str, int]] = {}
    """How often each sensor's producer had no frame to send, by the reason."""
    timelines: dict[str, Timeline] = {}
    waiting_labels: int = 0
    unmatched_labels: int = 0
    """Those that passed the horizon without a prediction."""
    repeated_labels: int = 0
    corrected_labels: int = 0
    bad_records: int = 0
    first_time: int | None = None
    """When the first predictions were sent, in milliseconds since 1970."""
    answered_at_first: int = 0
    last_time: int | None = None
    replay: dict[str, Any] = {}
    """What the producer said that it replays."""
    positions: dict[str, int] = {}
    """The next unread offset in each topic."""

    def note_time(self, timestamp: int) -> None:
        if self.first_time is None:
            self.first_time = timestamp
        self.answered_at_first += timestamp == self.first_time
        self.last_time = timestamp
