"""What one partition has counted."""

from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel

from stream_tta.evaluator.scored import Score

WINDOW_FRAMES = 100
"""A sensor's predictions are cut into windows of so many, whenever their labels come."""
ROLLING_WINDOWS = 5


class Counts(BaseModel):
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
    def pooled(cls, parts: Iterable["Counts"]) -> "Counts":
        counted = list(parts)
        return cls(**{name: sum(getattr(c, name) for c in counted) for name in cls.model_fields})


class Series(BaseModel):
    """One sensor in one domain at one severity."""

    sensor: str
    domain: str
    severity: float
    first: int
    """The number of its earliest frame among the sensor's, which puts the domains in order."""
    cumulative: Counts = Counts()
    windows: dict[int, Counts] = {}
    """The latest few, by number."""

    def add(self, score: Score) -> None:
        self.first = min(self.first, score.number)
        self.cumulative.count(score, 1)
        window = score.number // WINDOW_FRAMES
        if window not in self.windows:
            self.windows[window] = Counts()
        self.windows[window].count(score, 1)
        if len(self.windows) > ROLLING_WINDOWS:
            del self.windows[min(self.windows)]

    def take_back(self, score: Score) -> None:
        self.cumulative.count(score, -1)
        # An emptied window stays, or an older one could come back with part of its frames.
        if window := self.windows.get(score.number // WINDOW_FRAMES):
            window.count(score, -1)


class Condition(BaseModel):
    """What a sensor's latest prediction says of it, with no need of labels."""

    state: str = "adapting"
    drift: float | None = None
    health: float | None = None
    rollbacks: int = 0
    model_version: int = 0
    passed_over: int = 0
    """All its frames so far that were blank or repeated."""


class Totals(BaseModel):
    series: list[Series] = []
    answered: dict[str, int] = {}
    """Predictions so far, by sensor."""
    conditions: dict[str, Condition] = {}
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
