"""Each sensor's predictions over time, in bounded space: the latest finely, the older coarsely."""

import math
from bisect import bisect_right
from dataclasses import dataclass, fields
from itertools import pairwise
from operator import attrgetter

import msgpack

from stream_tta.evaluator.scored import Score
from stream_tta.evaluator.totals import WINDOW_FRAMES
from stream_tta.transport.records import Prediction

MOST_STRETCHES = 200
FINE_STRETCHES = 50
"""The latest so many are never merged."""


@dataclass(slots=True)
class Stretch:
    """Consecutive predictions of one sensor."""

    first: int
    """The first one's number among the sensor's."""
    start: int
    end: int
    """The first and the last frame's own time."""
    domain: str | None = None
    lead: int = 0
    """Of that domain's labels over all others, by Boyer and Moore's vote."""
    answered: int = 0
    compared: int = 0
    changed: int = 0
    """Of those that were `compared`, the answers that are not the frozen model's."""
    drift: float = 0
    """The sum over the `drift_frames` that have one."""
    drift_frames: int = 0
    frames: int = 0
    """Those that have met their label."""
    wrong: int = 0
    frozen_frames: int = 0
    frozen_wrong: int = 0

    def vote(self, domain: str | None, votes: int) -> None:
        self.lead += votes if domain == self.domain else -votes
        if self.lead < 0:
            self.domain, self.lead = domain, -self.lead

    def absorb(self, later: "Stretch") -> None:
        self.end = later.end
        self.vote(later.domain, later.lead)
        for name in SUMS:
            setattr(self, name, getattr(self, name) + getattr(later, name))


_FIELDS = [field.name for field in fields(Stretch)]
SUMS = _FIELDS[_FIELDS.index("answered") :]


class History:
    def __init__(self, saved: bytes | None = None) -> None:
        content = msgpack.unpackb(saved) if saved else {"heard": {}, "sensors": {}}
        self.heard: dict[str, int] = content["heard"]
        """When each sensor's latest prediction was sent, in milliseconds since 1970."""
        self.sensors = {
            name: [Stretch(*row) for row in rows] for name, rows in content["sensors"].items()
        }

    def save(self) -> bytes:
        row = attrgetter(*_FIELDS)
        sensors = {name: list(map(row, own)) for name, own in self.sensors.items()}
        packed: bytes = msgpack.packb({"heard": self.heard, "sensors": sensors})
        return packed

    def add_answer(self, answer: Prediction, adapted: int, number: int, sent: int) -> None:
        own = self.sensors.setdefault(answer.sensor, [])
        if not own or own[-1].answered >= WINDOW_FRAMES:
            own.append(Stretch(number, answer.time, answer.time))
            _coarsen(own)
        stretch, self.heard[answer.sensor] = own[-1], sent
        stretch.end = answer.time
        stretch.answered += 1
        if answer.frozen_label is not None:
            stretch.compared += 1
            stretch.changed += adapted != answer.frozen_label
        if answer.drift is not None and math.isfinite(answer.drift):
            stretch.drift += answer.drift
            stretch.drift_frames += 1

    def add_score(self, sensor: str, number: int, score: Score) -> None:
        if stretch := self._find(sensor, "first", number):
            stretch.vote(score.domain[0], 1)
            stretch.frames += 1
            stretch.wrong += score.label != score.truth
            if score.frozen_label is not None:
                stretch.frozen_frames += 1
                stretch.frozen_wrong += score.frozen_label != score.truth

    def amend(self, sensor: str, old: Score, truth: int, time: int | None) -> None:
        """Correct a truth. Where scores go by `time`, that is rounded, and may miss its stretch."""
        place = ("first", old.number) if time is None else ("start", time)
        if stretch := self._find(sensor, *place):
            change = (old.label != truth) - (old.label != old.truth)
            stretch.wrong = min(stretch.frames, max(0, stretch.wrong + change))
            change = (old.frozen_label != truth) - (old.frozen_label != old.truth)
            stretch.frozen_wrong = min(stretch.frozen_frames, max(0, stretch.frozen_wrong + change))

    def _find(self, sensor: str, field: str, value: int) -> Stretch | None:
        own = self.sensors.get(sensor, [])
        place = bisect_right(own, value, key=attrgetter(field))
        return own[place - 1] if place else None


def _coarsen(own: list[Stretch]) -> None:
    """Merge the two shortest neighbours, and rather two of one domain."""
    if len(own) > MOST_STRETCHES:
        costs = [
            (a.answered + b.answered) * (1 if a.domain == b.domain else 4)
            for a, b in pairwise(own[:-FINE_STRETCHES])
        ]
        place = costs.index(min(costs))
        own[place].absorb(own.pop(place + 1))
