"""Sums over frames, which can be pooled and taken back."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Self

from stream_tta.evaluator.scored import Score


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
