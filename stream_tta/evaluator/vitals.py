"""How one sensor is doing: over its whole life, and over its latest frames."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from stream_tta.evaluator.estimates import Estimate, Risks
from stream_tta.evaluator.scored import Score
from stream_tta.evaluator.sums import Counts
from stream_tta.prediction import Prediction

RECENT_FRAMES, RECENT_BUCKETS = 50, 5
"""A sensor's recent frames are so many buckets of so many."""
_MOST_DIAGNOSES = 20

Estimates = tuple[Estimate | None, Estimate | None]
"""Of the adapted and the frozen model."""


@dataclass(slots=True)
class Evidence:
    """What some answers say of themselves, and what their labels say of that."""

    adapted: Risks = field(default_factory=Risks)
    frozen: Risks = field(default_factory=Risks)
    margins: float = 0
    calibrated: int = 0
    diagnoses: dict[str, int] = field(default_factory=dict)

    @classmethod
    def pooled(cls, parts: Iterable[Self]) -> Self:
        all_ = list(parts)
        return cls(
            Risks.pooled(one.adapted for one in all_),
            Risks.pooled(one.frozen for one in all_),
            sum(one.margins for one in all_),
            sum(one.calibrated for one in all_),
            dict(sum((Counter(one.diagnoses) for one in all_ if one.diagnoses), Counter[str]())),
        )

    def add_answer(self, score: Score, times: float = 1) -> None:
        """Its truth plays no part."""
        self.adapted.add_answer(score.risk, times)
        self.frozen.add_answer(score.frozen_risk, times)
        self.margins += times * (score.margin or 0)

    def add_diagnosis(self, name: str | None) -> None:
        if name and (name in self.diagnoses or len(self.diagnoses) < _MOST_DIAGNOSES):
            self.diagnoses[name] = self.diagnoses.get(name, 0) + 1

    def add_label(self, score: Score, times: int) -> None:
        self.adapted.add_label(score.risk, score.label != score.truth, score, times)
        wrong = score.frozen_label != score.truth
        self.frozen.add_label(score.frozen_risk, wrong, score, times)

    @property
    def rough(self) -> bool:
        return 2 * self.calibrated <= self.adapted.answers

    @property
    def faulty(self) -> float:
        """The share of the frames that have a diagnosis."""
        return sum(self.diagnoses.values()) / max(1, self.adapted.answers)

    @property
    def diagnosis(self) -> str | None:
        """The commonest, if most frames have one."""
        return (
            max(sorted(self.diagnoses), key=self.diagnoses.__getitem__)
            if self.faulty > 0.5
            else None
        )

    def estimates(self, elsewhere: Estimates = (None, None)) -> Estimates:
        margin = self.margins / max(1, self.adapted.answers)
        ours, theirs = (one.correction if one else 0 for one in elsewhere)
        return self.adapted.estimate(margin, ours), self.frozen.estimate(margin, theirs)


@dataclass(slots=True)
class Vitals:
    lifetime: Evidence = field(default_factory=Evidence)
    latest: dict[int, Evidence] = field(default_factory=dict)
    """The latest buckets, by number."""
    labelled: dict[int, Counts] = field(default_factory=dict)
    """The latest that have labels."""
    time: int = 0
    """Of its latest answered frame."""
    damaged: int = 0
    refused: int = 0
    """Frames in a row that its producer, and that the worker, could not read."""
    damaged_position: int = 0
    damaged_time: int = 0
    """Of the last that its producer could not read. Earlier frames may be answered after that."""

    def add_answer(self, score: Score, answer: Prediction) -> None:
        if not self.time <= answer.time < self.damaged_time:  # a clock that is set back starts anew
            self.damaged = 0
        self.time = answer.time
        if (number := score.place // RECENT_FRAMES) not in self.latest:
            self.latest[number] = Evidence()
            _trim(self.latest)
        for evidence in (self.lifetime, self.latest[number]):
            evidence.add_answer(score)
            evidence.add_diagnosis(answer.diagnosis)
            evidence.calibrated += answer.calibrated

    def add_label(self, score: Score, times: int) -> None:
        self.lifetime.add_label(score, times)
        if (number := score.place // RECENT_FRAMES) in self.latest:
            self.latest[number].add_label(score, times)
        if times > 0 and number not in self.labelled:
            self.labelled[number] = Counts()
            _trim(self.labelled)
        if number in self.labelled and (times > 0 or self.labelled[number].frames):
            self.labelled[number].count(score, times)

    def recent(self) -> tuple[Evidence, Estimates]:
        evidence = Evidence.pooled(self.latest.values())
        return evidence, evidence.estimates(self.lifetime.estimates())


def _trim(buckets: dict[int, Evidence] | dict[int, Counts]) -> None:
    if len(buckets) > RECENT_BUCKETS:
        del buckets[min(buckets)]
