"""What the account says of each sensor's error, and of the gain from adapting."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_tta.evaluator.estimates import (
    Estimate,
    Groups,
    Inference,
    Numbers,
    Rows,
    angle,
    ratio,
    sums,
)
from stream_tta.evaluator.history import COLUMNS, Interval

RECENT_FRAMES = 225
"""A sensor's recent frames are its latest intervals, with at least so many."""
_DENSITY_FRAMES = 50
"""On each side of an interval, over which it is seen whether most frames have labels."""
_REACH = 4
"""A label speaks for frames up to so many of the usual gaps between labels away."""
_UNFAIR_DEVIATIONS, _UNFAIR_ANGLE = 3.5, 0.05
_TELLING_DUELS = 10
"""Labels on frames where the models differ. With fewer, the frozen error goes by its risks."""
_SUMMED = "risk", "wrong", "better"
_FIELDS: tuple[str, ...] = "answered", "compared", "judged", "margins", "calibrated", "diagnosed"
_FIELDS += "risk", "frozen_judged", "frozen_risk"


class Figures(NamedTuple):
    """Of some frames. Rates are shares of them all."""

    error: Estimate | None
    """None unless some have a risk."""
    gain: Estimate | None
    """The frozen model's error less that. None unless it has answered them all."""
    frozen: Estimate | None
    labels: int
    changed: int
    changed_labels: int
    reached: float
    """The share that labels stand for."""
    rough: bool
    picked: bool
    """Whether labels were plainly no fair sample, and no review has made up for that."""


def recent_of(own: Sequence[Interval]) -> Sequence[Interval]:
    frames, start = 0, len(own)
    while start and frames < RECENT_FRAMES:
        start -= 1
        frames += own[start].answered
    return own[start:]


class Reckoning:
    """Frames on which the two models differ are kept apart, since a review favours them."""

    def __init__(self, sensors: Sequence[tuple[str, Sequence[Interval]]]) -> None:
        """A sensor that has changed its partition comes once for each."""
        self.names = list(dict.fromkeys(name for name, _ in sensors))
        numbers = {name: number for number, name in enumerate(self.names)}
        intervals, lengths = [i for _, own in sensors for i in own], [len(o) for _, o in sensors]
        self._starts = np.cumsum([0, *lengths])
        self._owner = np.repeat([numbers[name] for name, _ in sensors], lengths).astype(np.intp)
        recent = np.repeat([len(recent_of(own)) for _, own in sensors], lengths)
        self._recent = np.repeat(self._starts[1:], lengths) - np.arange(len(intervals)) <= recent
        plain = np.array(list(map(attrgetter(*_FIELDS), intervals)), float)
        self._plain = dict(zip(_FIELDS, plain.reshape(-1, len(_FIELDS)).T, strict=True))
        strata = np.array([one.strata for one in intervals], float).reshape(-1, 2, len(COLUMNS))
        # Rows: each interval's frames on which the models agree, and then each one's others.
        own = dict(zip(COLUMNS, strata.clip(0).T.reshape(len(COLUMNS), -1), strict=True))
        self._own, half = own, slice(len(intervals), None)

        troubled = (2 * self._plain["diagnosed"] > self._plain["answered"]).astype(np.intp)
        cell = np.unique(2 * self._zones() + troubled, return_inverse=True)[1]
        cell, stratum = np.r_[2 * cell, 2 * cell + 1], np.repeat([0, 1], len(intervals))
        self._picked = picked = self._are_picked(cell)[cell]
        fair = {n: np.where(picked, own[f"drawn_{n}"], own[f"labelled_{n}"]) for n in _SUMMED}
        sample = np.where(picked, own["drawn"], own["labels"])
        unjudged = self._plain["answered"] - self._plain["judged"]
        margin = ratio(self._plain["margins"] + np.pi / 4 * unjudged, self._plain["answered"])
        rows = Rows(
            cell=cell,
            pool=2 * np.tile(troubled, 2) + stratum,
            kin=2 * np.tile(self._owner, 2) + stratum,
            frames=own["answers"],
            prior=own["risk"],
            margin=np.tile(margin, 2) * own["answers"],
            labels=own["labels"],
            labelled_prior=own["labelled_risk"],
            outcome=own["labelled_wrong"],
            sample=sample,
            residual=fair["wrong"] - fair["risk"],
            stood_for=own["stood_for"],
        )
        self._error = Inference(rows)
        # The risks always favour adapting, so only labels have a say in which answer is better.
        duels = rows._replace(
            prior=own["answers"] / 2,
            margin=own["answers"] * np.pi / 4,
            labelled_prior=own["labels"] / 2,
            outcome=own["labelled_better"],
            residual=fair["better"] - sample / 2,
        )
        self._better = Inference(Rows._make(one[half] for one in duels))

    def _zones(self) -> Groups:
        """Numbers the runs of intervals that are mostly labelled, near labels, or far from any."""
        labels, drawn, stood_for = (self._both(name) for name in ("labels", "drawn", "stood_for"))
        answered, kind = self._plain["answered"], np.zeros(len(labels), np.intp)
        for own in map(slice, self._starts, self._starts[1:]):
            if not 0 < labels[own].sum() < answered[own].sum():
                continue
            edges, counted = (np.r_[0, one[own].cumsum()] for one in (answered, labels))
            middles = (edges[:-1] + edges[1:]) / 2
            early, late = ((middles + n * _DENSITY_FRAMES).clip(0, edges[-1]) for n in (-1, 1))
            within = np.interp(late, edges, counted) - np.interp(early, edges, counted)
            dense = 2 * within > late - early
            places = middles[(labels[own] > 0) & ~dense]
            weight = float(ratio(stood_for[own].sum(), drawn[own].sum()))
            few = 0 if weight or dense.any() else np.inf
            gap = max(weight, np.diff(places).mean() if len(places) > 2 else few)
            near = abs(middles[:, None] - places).min(1, initial=np.inf) < _REACH * gap
            kind[own] = np.where(dense, 2, near)
        fresh = np.diff(kind, prepend=-1) != 0
        fresh[self._starts[self._starts < len(kind)]] = True
        return np.asarray(fresh.cumsum(), np.intp)

    def _both(self, name: str) -> Numbers:
        return np.asarray(self._own[name].reshape(2, -1).sum(0), float)

    def _are_picked(self, cell: Groups) -> NDArray[np.bool_]:
        """Whether the labels that no review drew are of plainly more, or less, doubtful answers."""
        own = {name: sums(cell, values) for name, values in self._own.items()}
        chosen, mean = own["labels"] - own["drawn"], ratio(own["risk"], own["answers"])
        theirs = ratio(own["labelled_risk"] - own["drawn_risk"], chosen)
        chance = ratio(ratio(own["risk_squares"], own["answers"]) - mean**2, chosen)
        plain = (chosen > 0) & ((theirs - mean) ** 2 > _UNFAIR_DEVIATIONS**2 * chance)
        return plain & (abs(angle(theirs) - angle(mean)) > _UNFAIR_ANGLE)

    @cached_property
    def fleet(self) -> Figures:
        return self._figures(np.zeros_like(self._owner), 1)[0]

    @cached_property
    def lifetime(self) -> Mapping[str, Figures]:
        return dict(zip(self.names, self._figures(self._owner, len(self.names)), strict=True))

    @cached_property
    def recent(self) -> Mapping[str, Figures]:
        figures = self._figures(np.where(self._recent, self._owner, -1), len(self.names))
        return dict(zip(self.names, figures, strict=True))

    def curves(self) -> list[Numbers]:
        """For each sensor as given, each interval's mistakes, and the frozen model's."""
        wrong = self._error.counts.reshape(2, -1).sum(0)
        theirs = wrong + 2 * self._better.counts - self._own["answers"][len(wrong) :]
        return np.split(np.c_[wrong, theirs], self._starts[1:-1])

    def _figures(self, owner: Groups, owners: int) -> list[Figures]:
        def total(values: Numbers) -> list[float]:
            return list(sums(owner + 1, values, owners + 1)[1:].tolist())

        own, half = self._own, slice(len(owner), None)
        totals = {name: total(values) for name, values in self._plain.items()}
        totals |= {name: total(self._both(name)) for name in ("labels", "drawn")}
        totals |= {"changed": total(own["answers"][half]), "duels": total(own["labels"][half])}
        totals["reached"] = total(self._error.reached.reshape(2, -1).sum(0))
        totals["picked"] = total((self._picked * own["labels"]).reshape(2, -1).sum(0))
        errors = self._error.over(np.tile(owner, 2), owners)
        betters = self._better.over(owner, owners)
        return [
            _figures_of({name: values[n] for name, values in totals.items()}, errors[n], betters[n])
            for n in range(owners)
        ]


def _figures_of(
    sums: Mapping[str, float], error: Estimate | None, better: Estimate | None
) -> Figures:
    answered, gain, frozen = max(1, sums["answered"]), None, None
    error = error if sums["judged"] else None
    if error and sums["compared"] == answered:
        gain = Estimate(*((2 * one - 1) * sums["changed"] / answered for one in better or [0] * 3))
        low, high = max(0, error.low + gain.low), min(1, error.high + gain.high)
        few = sums["duels"] < min(_TELLING_DUELS, sums["changed"]) or not sums["labels"]
        by_risks = few and sums["frozen_judged"] == answered
        rate = sums["frozen_risk"] / answered if by_risks else error.rate + gain.rate
        rate = min(1, max(0, rate))
        frozen = Estimate(rate, min(low, rate), max(high, rate))
    return Figures(
        *(error, gain, frozen, round(sums["labels"]), round(sums["changed"]), round(sums["duels"])),
        reached=sums["reached"] / answered,
        rough=2 * sums["calibrated"] <= sums["answered"],
        picked=bool(sums["picked"] and not sums["drawn"]),
    )
