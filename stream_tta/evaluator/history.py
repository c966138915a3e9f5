"""Each sensor's predictions over time, in bounded space: the latest finely, the older coarsely."""

from bisect import bisect_right
from dataclasses import dataclass
from itertools import pairwise
from operator import attrgetter

import msgpack

from stream_tta.errors import check_version
from stream_tta.evaluator.scored import Score
from stream_tta.evaluator.totals import BUCKET_FRAMES, DriftCounts
from stream_tta.transport.records import Prediction

VERSION = 1
MOST_INTERVALS = 200
FINE_INTERVALS = 50
"""The latest so many are never merged."""
_OF_ANSWERS = ("answered", "compared", "changed", "drift", "drift_frames")
SUMS = (*_OF_ANSWERS, "frames", "wrong", "frozen_frames", "frozen_wrong")
_ROW = ("first", "start", "end", "domain", "lead", *SUMS)


@dataclass(slots=True, kw_only=True)
class Interval(DriftCounts):
    """Consecutive predictions of one sensor. `frames` are those that have met their label."""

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

    def vote(self, domain: str | None, votes: int) -> None:
        self.lead += votes if domain == self.domain else -votes
        if self.lead < 0:
            self.domain, self.lead = domain, -self.lead

    def absorb(self, later: "Interval") -> None:
        self.end = later.end
        self.vote(later.domain, later.lead)
        for name in SUMS:
            setattr(self, name, getattr(self, name) + getattr(later, name))


class History:
    def __init__(self, saved: bytes | None = None) -> None:
        content = msgpack.unpackb(saved) if saved else {"heard": {}, "sensors": {}}
        check_version("A history", content.get("version", 1), VERSION)
        self.heard: dict[str, int] = content["heard"]
        """When each sensor's latest prediction was sent, in milliseconds since 1970."""
        self.sensors = {
            name: [Interval(**dict(zip(_ROW, row, strict=True))) for row in rows]
            for name, rows in content["sensors"].items()
        }

    def save(self) -> bytes:
        row = attrgetter(*_ROW)
        sensors = {name: list(map(row, own)) for name, own in self.sensors.items()}
        packed: bytes = msgpack.packb({"version": VERSION, "heard": self.heard, "sensors": sensors})
        return packed

    def add_answer(self, answer: Prediction, adapted: int, number: int, sent: int) -> None:
        own = self.sensors.setdefault(answer.sensor, [])
        if not own or own[-1].answered >= BUCKET_FRAMES:
            own.append(Interval(first=number, start=answer.time, end=answer.time))
            _coarsen(own)
        interval, self.heard[answer.sensor] = own[-1], sent
        interval.end = answer.time
        interval.answered += 1
        if answer.frozen_label is not None:
            interval.compared += 1
            interval.changed += adapted != answer.frozen_label
        interval.add_drift(answer.drift)

    def add_score(self, sensor: str, number: int, score: Score) -> None:
        if interval := self._find(sensor, "first", number):
            interval.vote(score.domain[0], 1)
            interval.count(score, 1)

    def amend(self, sensor: str, old: Score, truth: int, time: int | None) -> None:
        """Correct a truth. A `time` is rounded, and may miss its interval."""
        place = ("first", old.number) if time is None else ("start", time)
        if interval := self._find(sensor, *place):
            change = (old.label != truth) - (old.label != old.truth)
            interval.wrong = min(interval.frames, max(0, interval.wrong + change))
            change = (old.frozen_label != truth) - (old.frozen_label != old.truth)
            interval.frozen_wrong = min(
                interval.frozen_frames, max(0, interval.frozen_wrong + change)
            )

    def _find(self, sensor: str, field: str, value: int) -> Interval | None:
        own = self.sensors.get(sensor, [])
        place = bisect_right(own, value, key=attrgetter(field))
        return own[place - 1] if place else None


def _coarsen(own: list[Interval]) -> None:
    """Merge the two shortest neighbours, and rather two of one domain."""
    if len(own) > MOST_INTERVALS:
        costs = [
            (a.answered + b.answered) * (1 if a.domain == b.domain else 4)
            for a, b in pairwise(own[:-FINE_INTERVALS])
        ]
        place = costs.index(min(costs))
        own[place].absorb(own.pop(place + 1))
