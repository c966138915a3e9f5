"""The records that wait for their partners, and when they give up.

Time here is the partition's count of predictions, so that a backlog ages nothing.
"""

from collections import OrderedDict
from typing import Any, NamedTuple

LEAD = 5000
"""How many labels may wait before they count as running ahead."""

Key = tuple[str, str]
"""A sensor and an id."""


class Truth(NamedTuple):
    since: int
    truth: int
    domain: str
    severity: float
    window: int | None = None
    weight: float | None = None
    """None for a plain label."""


class Guess(NamedTuple):
    since: int
    number: int
    """Among the sensor's predictions."""
    label: int
    confidence: float
    frozen_label: int | None
    time: int = 0
    drift: float | None = None
    risk: float | None = None
    frozen_risk: float | None = None
    margin: float | None = None
    diagnosis: str | None = None
    bundle: int = -1


class WaitingRoom:
    """A record waits for `horizon` predictions.

    A label that was read early is not charged for that. Its wait begins again whenever a label
    matches, until one that came after it has matched: then its own prediction is overdue.
    """

    def __init__(self, horizon: int, saved: dict[str, Any] | None = None) -> None:
        saved = saved or {"last_match": 0, "early": [], "overdue": [], "guesses": []}
        self._horizon = horizon
        self._last_match: int = saved["last_match"]
        self._early, self._overdue, self._replaced = (
            OrderedDict(((s, i), Truth(*row)) for s, i, *row in saved.get(side, ()))
            for side in ("early", "overdue", "replaced")
        )
        self._guesses = OrderedDict(((s, i), Guess(*row)) for s, i, *row in saved["guesses"])

    def save(self) -> dict[str, Any]:
        sides: dict[str, OrderedDict[Key, Any]] = {"early": self._early, "overdue": self._overdue}
        sides |= {"guesses": self._guesses, "replaced": self._replaced}
        rows = {name: [(*key, *row) for key, row in side.items()] for name, side in sides.items()}
        return {"last_match": self._last_match, **rows}

    @property
    def labels(self) -> int:
        return len(self._early) + len(self._overdue)

    @property
    def labels_ahead(self) -> bool:
        """Whether to stop reading labels. A prediction that lacks its label lets more in."""
        most = self._horizon // 2
        return len(self._early) >= (most if self._guesses else min(LEAD, most))

    def label_for(self, key: Key) -> Truth | None:
        return self._early.get(key) or self._overdue.get(key)

    def note_replaced(self, key: Key, truth: Truth) -> None:
        """Keep a scored frame's first label, in case the second is for a new frame with its id."""
        self._replaced.setdefault(key, truth)

    def take_replaced(self, key: Key) -> Truth | None:
        return self._replaced.pop(key, None)

    def time_of(self, key: Key) -> int | None:
        return guess.time if (guess := self._guesses.get(key)) else None

    def has_guess(self, key: Key) -> bool:
        return key in self._guesses

    def admit(
        self, key: Key, record: Truth | Guess, *, late: bool = False
    ) -> tuple[Truth, Guess] | None:
        """Add a record, in place of any repeat of it. Returns the pair, if it completes one.

        A late label is overdue at once, so that no number of them can pass for running ahead.
        """
        if isinstance(record, Truth):
            self._overdue.pop(key, None)
            self._early.pop(key, None)
            (self._overdue if late else self._early)[key] = record
        else:
            self._guesses.pop(key, None)
            self._guesses[key] = record
        if key not in self._guesses or not (key in self._early or key in self._overdue):
            return None
        self._last_match = record.since
        while key in self._early:
            passed, truth = self._early.popitem(last=False)
            self._overdue[passed] = truth._replace(since=record.since)
        return self._overdue.pop(key), self._guesses.pop(key)

    def forget(self, sensor: str) -> None:
        """Its labels stay, since they may be for a new sensor of that name."""
        sides: list[OrderedDict[Key, Any]] = [self._guesses, self._replaced]
        for side in sides:
            for key in [key for key in side if key[0] == sensor]:
                del side[key]

    def expire(self, now: int) -> int:
        """Drop what has passed the horizon, and return how many of those were labels."""
        limit, before = now - self._horizon, self.labels
        _drop(self._guesses, limit)
        _drop(self._overdue, limit)
        if self._last_match < limit:
            _drop(self._early, limit)
        # Labels that no prediction will ever meet can come faster than the clock runs.
        while len(self._overdue) > self._horizon:
            self._overdue.popitem(last=False)
        _drop(self._replaced, limit)
        return before - self.labels


def _drop(side: OrderedDict[Key, Any], limit: int) -> None:
    while side and next(iter(side.values())).since < limit:
        side.popitem(last=False)
