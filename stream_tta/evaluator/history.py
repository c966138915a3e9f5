"""Each sensor's predictions over time, in bounded space: the latest finely, the older coarsely."""

from bisect import bisect_right
from dataclasses import dataclass
from itertools import pairwise
from operator import attrgetter

import msgpack

from stream_tta.errors import check_version
from stream_tta.evaluator.scored import Score
from stream_tta.evaluator.sums import DriftCounts
from stream_tta.evaluator.totals import BUCKET_FRAMES
from stream_tta.prediction import Prediction

VERSION = 2
MOST_INTERVALS = 200
FINE_INTERVALS = 50
"""The latest so many are never merged."""
_OF_ANSWERS = ("answered", "compared", "changed", "drift", "drift_frames")
SUMS: tuple[str, ...] = (*_OF_ANSWERS, "frames", "wrong", "frozen_frames", "frozen_wrong")
SUMS += ("surplus", "judged", "risk", "frozen_judged", "frozen_risk")
_ROW = ("first", "start", "end", "domain", "lead", *SUMS)
"""Version 1 lacks the last five."""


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
    judged: int = 0
    risk: float = 0
    frozen_judged: int = 0
    frozen_risk: float = 0
    """Each sum is over the answers that have one."""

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
            name: [Interval(**dict(zip(_ROW, row, strict=False))) for row in rows]
            for name, rows in content["sensors"].items()
        }

    def save(self) -> bytes:
        row = attrgetter(*_ROW)
        sensors = {name: list(map(row, own)) for name, own in self.sensors.items()}
        packed: bytes = msgpack.packb({"version": VERSION, "heard": self.heard, "sensors": sensors})
        return packed

    def add_answer(self, answer: Prediction, adapted: int, number: int, sent: int) -> None:
        own = self.sensors.setdefault(answer.sensor, [])
        # As fine as the room allows, so that a slow camera's days stay apart.
        if not own or own[-1].answered >= min(BUCKET_FRAMES, number / MOST_INTERVALS):
            own.append(Interval(first=number, start=answer.time, end=answer.time))
            _coarsen(own)
        interval, self.heard[answer.sensor] = own[-1], sent
        interval.end = answer.time
        interval.answered += 1
        if answer.frozen_label is not None:
            interval.compared += 1
            interval.changed += adapted != answer.frozen_label
        interval.add_drift(answer.drift)
        if answer.risk is not None:
            interval.judged, interval.risk = interval.judged + 1, interval.risk + answer.risk
        if answer.frozen_risk is not None:
            interval.frozen_judged += 1
            interval.frozen_risk += answer.frozen_risk

    def forget(self, sensor: str) -> None:
        self.sensors.pop(sensor, None)
        self.heard.pop(sensor, None)

    def add_score(self, sensor: str, score: Score) -> None:
        if interval := self._find(sensor, score.place):
            interval.vote(score.domain[0], 1)
            interval.count(score, 1)

    def amend(self, sensor: str, place: int, old: Score, new: Score) -> None:
        if interval := self._find(sensor, place):
            interval.count(old, -1)
            interval.count(new, 1)
            # A place that was found by its time may have missed the interval.
            interval.wrong = min(interval.weight, max(0, interval.wrong))
            interval.frozen_wrong = min(interval.frozen_frames, max(0, interval.frozen_wrong))

    def place_at(self, sensor: str, time: int) -> int:
        """For the first release's scores, which have a rounded time and no place."""
        own = self.sensors.get(sensor, [])
        found = bisect_right(own, time, key=attrgetter("start"))
        return own[found - 1].first if found else -1

    def _find(self, sensor: str, number: int) -> Interval | None:
        own = self.sensors.get(sensor, [])
        place = bisect_right(own, number, key=attrgetter("first"))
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
