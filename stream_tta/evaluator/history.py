"""The account: each sensor's answers and labels over time, from which its figures are reckoned.

It takes bounded space, since it keeps the latest finely and the older coarsely.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from operator import add, attrgetter

import msgpack

from stream_tta.errors import check_version
from stream_tta.evaluator.scored import Score
from stream_tta.evaluator.sums import Counts, DriftCounts, Evidence, count_diagnosis
from stream_tta.prediction import Prediction

VERSION = 3
BUCKET_FRAMES = 100
"""A sensor's predictions are counted in buckets of so many, whenever their labels come."""
RETIRED = ""
"""The name, which no sensor can have, under which the retired ones' counts are pooled."""
_RETIRED_INTERVALS = 20
MOST_INTERVALS = 200
FINE_INTERVALS = 50
"""The latest so many are never merged."""
_OF_ANSWERS = ("answered", "compared", "changed", "drift", "drift_frames")
SUMS: tuple[str, ...] = (*_OF_ANSWERS, "frames", "wrong", "frozen_frames", "frozen_wrong")
SUMS += ("surplus", "judged", "risk", "frozen_judged", "frozen_risk")
_ADDED = ("margins", "calibrated", "diagnoses", "strata")
_ROW = ("first", "start", "end", "domain", "lead", *SUMS, *_ADDED)
"""Version 2 lacks what was added, and version 1 the five before."""
_OF_LABELS = ("risk", "wrong", "better")
COLUMNS = ("answers", "risk", "risk_squares", "labels", *(f"labelled_{n}" for n in _OF_LABELS))
COLUMNS += ("drawn", *(f"drawn_{name}" for name in _OF_LABELS), "stood_for")
"""Of a stratum. `better` is 1 if only the adapted answer is right, and 0 if only the other."""
_UNKNOWN_RISK = 0.5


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
    margins: float = 0
    calibrated: int = 0
    diagnoses: dict[str, int] = field(default_factory=dict)
    strata: list[float] = field(default_factory=lambda: list[float]([0]) * 2 * len(COLUMNS))
    """The `COLUMNS` of the frames on which the models agree, and then those of the others."""

    @property
    def diagnosed(self) -> int:
        return sum(self.diagnoses.values())

    def add_answer(self, score: Score, answer: Prediction) -> None:
        self.end, self.answered = answer.time, self.answered + 1
        if score.frozen_label is not None:
            self.compared += 1
            self.changed += score.differs
        self.add_drift(answer.drift)
        if score.risk is not None:
            self.judged, self.risk = self.judged + 1, self.risk + score.risk
            self.margins += score.margin or 0
        if score.frozen_risk is not None:
            self.frozen_judged += 1
            self.frozen_risk += score.frozen_risk
        self.calibrated += answer.calibrated
        count_diagnosis(self.diagnoses, answer.diagnosis)
        risk = _UNKNOWN_RISK if score.risk is None else score.risk
        self._add(score.differs, 0, (1, risk, risk**2), 1)

    def count(self, score: Score, times: int) -> None:
        Counts.count(self, score, times)
        wrong, theirs = score.label != score.truth, score.frozen_label != score.truth
        risk = _UNKNOWN_RISK if score.risk is None else score.risk
        own = 1, risk, wrong, (1 + theirs - wrong) / 2
        self._add(score.differs, 3, (*own, *own, score.weight) if score.drawn else own, times)

    def _add(self, differing: bool, column: int, values: Iterable[float], times: float) -> None:
        for at, value in enumerate(values, differing * len(COLUMNS) + column):
            self.strata[at] += times * value

    def fill_in(self, lifetime: Evidence) -> None:
        """What version 2 did not keep is taken to have been spread evenly."""
        judged = max(1, lifetime.adapted.answers)
        self.margins = self.judged * lifetime.margins / judged
        self.calibrated = round(self.judged * lifetime.calibrated / judged)
        risk = (self.risk + _UNKNOWN_RISK * (self.answered - self.judged)) / self.answered
        wrong, theirs = (one / max(1, self.weight) for one in (self.wrong, self.frozen_wrong))
        changed, labels = self.changed / self.answered, self.frames
        better = (1 + (theirs - wrong) / max(changed, abs(theirs - wrong), 1e-9)) / 2
        own = labels, labels * risk, labels * wrong, labels * better
        sums = *(self.answered * one for one in (1, risk, risk)), *own
        for differing, share in ((False, 1 - changed), (True, changed)):
            self._add(differing, 0, (*sums, *own, self.weight) if self.surplus else sums, share)

    def vote(self, domain: str | None, votes: int) -> None:
        self.lead += votes if domain == self.domain else -votes
        if self.lead < 0:
            self.domain, self.lead = domain, -self.lead

    def absorb(self, later: "Interval") -> None:
        self.end = later.end
        self.vote(later.domain, later.lead)
        for name in (*SUMS, "margins", "calibrated"):
            setattr(self, name, getattr(self, name) + getattr(later, name))
        self.diagnoses = dict(Counter(self.diagnoses) + Counter(later.diagnoses))
        self.strata = list(map(add, self.strata, later.strata))


class History:
    def __init__(self, saved: bytes | None = None) -> None:
        content = msgpack.unpackb(saved) if saved else {"heard": {}, "sensors": {}}
        self.version: int = content.get("version", 1)
        check_version("A history", self.version, VERSION)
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

    def add_answer(self, score: Score, answer: Prediction, sent: int) -> None:
        own, number = self.sensors.setdefault(answer.sensor, []), score.place
        # As fine as the room allows, so that a slow camera's days stay apart.
        if not own or own[-1].answered >= min(BUCKET_FRAMES, number / MOST_INTERVALS):
            own.append(Interval(first=number, start=answer.time, end=answer.time))
            _coarsen(own, MOST_INTERVALS, FINE_INTERVALS)
        own[-1].add_answer(score, answer)
        self.heard[answer.sensor] = sent

    def forget(self, sensor: str) -> None:
        """Its frames still count for the whole."""
        if own := self.sensors.pop(sensor, None):
            self.sensors.setdefault(RETIRED, []).extend(own)
            _coarsen(self.sensors[RETIRED], _RETIRED_INTERVALS, 0)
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
        """For the scores of version 1, which have a rounded time and no place."""
        own = self.sensors.get(sensor, [])
        found = bisect_right(own, time, key=attrgetter("start"))
        return own[found - 1].first if found else -1

    def _find(self, sensor: str, number: int) -> Interval | None:
        own = self.sensors.get(sensor, [])
        place = bisect_right(own, number, key=attrgetter("first"))
        return own[place - 1] if place else None


def _coarsen(own: list[Interval], most: int, fine: int) -> None:
    """Merge the two shortest neighbours, and rather two that look alike. Labels may come later."""
    while len(own) > most:
        costs = [
            (a.answered + b.answered) * (1 if a.diagnoses.keys() == b.diagnoses.keys() else 4)
            for a, b in pairwise(own[: len(own) - fine])
        ]
        place = costs.index(min(costs))
        own[place].absorb(own.pop(place + 1))
