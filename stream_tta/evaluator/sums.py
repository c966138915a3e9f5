"""Sums over frames, which can be pooled and taken back."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Self

from stream_tta.evaluator.scored import Score

_MOST_DIAGNOSES = 20


@dataclass(slots=True)
class Sums:
    @classmethod
    def pooled(cls, parts: Iterable[Self]) -> Self:
        counted = list(parts)
        return cls(**{f.name: sum(getattr(c, f.name) for c in counted) for f in fields(cls)})


@dataclass(slots=True)
class Counts(Sums):
    """Of labelled frames. In all but `frames`, each counts for as many as its label stands for.

    The last three are what weights and pairing add to plain counts, so 0 serves an older state.
    """

    frames: int = 0
    wrong: float = 0
    frozen_frames: float = 0
    frozen_wrong: float = 0
    surplus: float = 0
    """Of the weights over 1."""
    surplus_squares: float = 0
    """Of their squares over themselves."""
    discord: float = 0
    """The squared weights of frames on which just one model is wrong, less both's mistakes."""

    @property
    def weight(self) -> float:
        return self.frames + self.surplus

    def count(self, score: Score, times: int) -> None:
        weight, wrong = times * score.weight, score.label != score.truth
        self.frames += times
        self.wrong += weight * wrong
        self.surplus += weight - times
        self.surplus_squares += weight * (score.weight - 1)
        if score.frozen_label is not None:
            theirs = score.frozen_label != score.truth
            self.frozen_frames += weight
            self.frozen_wrong += weight * theirs
            self.discord += weight * (score.weight * (wrong != theirs) - wrong - theirs)


@dataclass(slots=True)
class DriftCounts(Counts):
    drift: float = 0
    """The sum over the `drift_frames` that have one."""
    drift_frames: int = 0

    def add_drift(self, drift: float | None) -> None:
        if drift is not None and math.isfinite(drift):
            self.drift, self.drift_frames = self.drift + drift, self.drift_frames + 1


def count_diagnosis(counts: dict[str, int], name: str | None) -> None:
    if name and (name in counts or len(counts) < _MOST_DIAGNOSES):
        counts[name] = counts.get(name, 0) + 1


def commonest(diagnoses: Mapping[str, int], frames: float) -> str | None:
    """If most of the frames have one."""
    most = 2 * sum(diagnoses.values()) > max(1, frames)
    return max(sorted(diagnoses), key=diagnoses.__getitem__) if most else None


@dataclass(slots=True)
class Risks(Sums):
    answers: float = 0
    risk: float = 0

    def add(self, risk: float | None, times: float) -> None:
        if risk is not None:
            self.answers, self.risk = self.answers + times, self.risk + times * risk


@dataclass(slots=True)
class Evidence:
    """What some answers say of themselves, with no labels."""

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
        self.adapted.add(score.risk, times)
        self.frozen.add(score.frozen_risk, times)
        self.margins += times * (score.margin or 0)
