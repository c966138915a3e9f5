"""What one partition has counted."""

from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel

WINDOW_FRAMES = 100
"""A sensor's predictions are cut into windows of so many, whenever their labels come."""
ROLLING_WINDOWS = 5


class Counts(BaseModel):
    frames: int = 0
    wrong: int = 0
    frozen_frames: int = 0
    frozen_wrong: int = 0

    def score(self, truth: int, label: int, frozen_label: int | None) -> None:
        self.frames += 1
        self.wrong += label != truth
        if frozen_label is not None:
            self.frozen_frames += 1
            self.frozen_wrong += frozen_label != truth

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

    def score(self, number: int, truth: int, label: int, frozen_label: int | None) -> None:
        self.first = min(self.first, number)
        self.cumulative.score(truth, label, frozen_label)
        window = number // WINDOW_FRAMES
        if window not in self.windows:
            self.windows[window] = Counts()
        self.windows[window].score(truth, label, frozen_label)
        if len(self.windows) > ROLLING_WINDOWS:
            del self.windows[min(self.windows)]


class Totals(BaseModel):
    series: list[Series] = []
    answered: dict[str, int] = {}
    """Predictions so far, by sensor."""
    waiting_labels: int = 0
    unmatched_labels: int = 0
    """Those that passed the horizon without a prediction."""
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
