"""A rate over all frames, from a prior for each and from whatever labels there are.

A labelled frame counts as it is. The others lie in cells, each of like frames of one sensor, and a
cell's labels measure by how much its prior is off (prediction-powered inference: Angelopoulos et
al., Science 2023). Where a cell has too few, those of like cells are pooled. Every figure is a sum
over the same rows, so a fleet's is the weighted mean of its sensors'. Intervals are taken on
angles, the arcsines of roots, on which chance is as large at a rate of 2% as at one of 50%.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Z = 1.959964
"""For 95%."""
_OUTWEIGHING = 50
"""So many labels halve the weight that a prior has against them. It then fades fast."""
_CONTRADICTING = 10
"""So many can overturn it."""
_SHARED = 0.5
"""Of a correction, what is taken to hold for a sensor's frames that no label stands for."""
_SUREST = 0.02

Numbers = NDArray[np.float64]
Groups = NDArray[np.intp]


class Estimate(NamedTuple):
    """Shares from 0 to 1."""

    rate: float
    low: float
    high: float


class Rows(NamedTuple):
    """Sums over the frames of each row. The three groupings number from 0."""

    cell: Groups
    pool: Groups
    """Of like cells."""
    kin: Groups
    """Of one sensor's cells."""
    frames: Numbers
    prior: Numbers
    margin: Numbers
    """An angle for each frame: how far a cell's rate may be from its prior."""
    labels: Numbers
    labelled_prior: Numbers
    outcome: Numbers
    sample: Numbers
    residual: Numbers
    """Of the labels that are a fair sample of their cell: their outcomes, less their priors."""
    stood_for: Numbers
    """The frames that drawn labels say they stand for."""


def ratio(part: ArrayLike, whole: ArrayLike) -> Numbers:
    """0 where there is no whole."""
    return np.asarray(np.where(np.greater(whole, 0), part, 0) / np.maximum(whole, 1e-12), float)


def sums(groups: Groups, values: ArrayLike, count: int = 0) -> Numbers:
    return np.asarray(np.bincount(groups, np.asarray(values, float), count), float)


def angle(share: ArrayLike) -> Numbers:
    return np.asarray(np.arcsin(np.sqrt(np.clip(share, 0, 1))), float)


def about(rate: ArrayLike, deviation: ArrayLike) -> tuple[Numbers, Numbers]:
    """The interval for a deviation of the angle."""
    low, high = (angle(rate) + side * Z * np.asarray(deviation) for side in (-1, 1))
    return np.sin(low.clip(0, np.pi / 2)) ** 2, np.sin(high.clip(0, np.pi / 2)) ** 2


def _slope(rate: Numbers) -> Numbers:
    """Of a rate, over its angle."""
    sure = rate.clip(_SUREST, 1 - _SUREST)
    return np.asarray(2 * np.sqrt(sure * (1 - sure)), float)


def _trust(deviation: Numbers, gap: Numbers, noise: Numbers, labels: Numbers) -> Numbers:
    """In labels that have found this gap, against a prior that is unsure by `deviation`."""
    ours = deviation**2 * (1 + (labels / _OUTWEIGHING) ** 2)
    ours = np.maximum(ours, (gap**2 - 2 * noise) * (labels >= _CONTRADICTING))
    return ratio(ours, ours + noise) * (labels > 0)


class Inference:
    def __init__(self, rows: Rows) -> None:
        self._rows, cell = rows, rows.cell
        self._open = np.maximum(0, rows.frames - rows.labels)
        """Each row's frames that have no label."""
        pool, kin = (np.zeros(cell.max(initial=-1) + 1, np.intp) for _ in range(2))
        pool[cell], kin[cell] = rows.pool, rows.kin
        frames, left, labels = (sums(cell, one) for one in (rows.frames, self._open, rows.sample))
        prior = ratio(sums(cell, rows.prior), frames)
        gap, labelled = ratio(sums(cell, rows.residual), labels), labels > 0
        deviation = ratio(sums(cell, rows.margin), frames) / Z * _slope(prior)
        # A few labels may by luck have met no mistake.
        found = ratio(sums(pool, labels * gap), sums(pool, labels))[pool]
        usual = (prior + found.clip(0)).clip(0, 1)
        likely = (labels * (prior + gap).clip(0, 1) + 2 * usual + 0.5) / (labels + 3)
        noise = ratio(likely * (1 - likely), labels)
        own = _trust(deviation, gap, noise, labels)

        # What each cell still takes from its prior is corrected by its pool's labels.
        unmended = left * (1 - own) * labelled
        share = ratio(unmended, sums(pool, unmended)[pool])
        common, common_noise = sums(pool, share * gap), sums(pool, share**2 * noise)
        voices = sums(pool, labels * (1 - own))
        pooled = _trust(sums(pool, share * deviation), common, common_noise, voices)
        pooled *= 1 - sums(pool, share**2)
        # A cell that a review has missed by chance is one that its labels stand for.
        spare = sums(rows.pool, rows.stood_for) - sums(pool, frames * labelled)
        reach = np.where(labelled, 1, ratio(spare, sums(pool, frames * ~labelled)).clip(0, 1)[pool])
        borrowed = (1 - own) * reach * pooled[pool]
        shift = own * gap + borrowed * common[pool]
        kept = 1 - own - borrowed
        hint = _SHARED * ratio(sums(kin, labels * shift), sums(kin, labels))[kin] * ~labelled
        shift += kept * hint

        self._pool, self._left, self._share, self._noise = pool, left, share, noise
        self._own, self._borrowed, self._common_noise = own, borrowed, common_noise
        doubt = reach * (abs(common) * (voices >= _CONTRADICTING))[pool]
        self._bias = kept * np.hypot(np.maximum(deviation, doubt), hint)
        self._uneven = np.maximum(deviation, abs(shift) / 2) * (1 - kept)
        self.reached = rows.labels + self._open * reach[cell]
        """Each row's frames that labels stand for."""
        guessed = (rows.prior - rows.labelled_prior).clip(0, self._open)
        room = np.where(shift[cell] < 0, guessed, self._open - guessed)
        moved = ratio(left * abs(shift), sums(cell, room)).clip(0, 1) * np.sign(shift)
        self._guessed = guessed + moved[cell] * room
        self.counts: Numbers = rows.outcome + self._guessed
        """Of the outcomes in each row."""

    def over(self, owner: Groups, owners: int) -> list[Estimate | None]:
        """For each owner's rows. A row of -1 has none."""
        rows, taken = self._rows, owner >= 0
        frames, known, left, guessed = (
            sums(owner[taken], one[taken], owners)
            for one in (rows.frames, rows.outcome, self._open, self._guessed)
        )
        rate = ratio(guessed, left)
        variance = self._variance(owner[taken], rows.cell[taken], self._open[taken], owners)
        deviation = np.sqrt(ratio(variance, (left * _slope(rate)) ** 2) + ratio(0.25, left))
        shares = (ratio(known + left * one, frames) for one in (rate, *about(rate, deviation)))
        found = zip(frames.tolist(), *(one.clip(0, 1).tolist() for one in shares), strict=True)
        return [Estimate(*shares) if count else None for count, *shares in found]

    def _variance(self, owner: Groups, cell: Groups, left: Numbers, owners: int) -> Numbers:
        """Of each owner's count. What is wrong with the priors is wrong with all of them alike."""
        cells, pools = max(1, len(self._left)), max(1, len(self._common_noise))
        pairs, place = np.unique(owner * cells + cell, return_inverse=True)
        (owner, cell), left = np.divmod(pairs, cells), sums(place, left)
        side = owner * pools + self._pool[cell]
        borrowed = sums(side, left * self._borrowed[cell], owners * pools)
        own = left * self._own[cell]
        chance = own * (own + 2 * borrowed[side] * self._share[cell]) * self._noise[cell]
        # A part of a cell, or a cell of a pool, may differ from the whole.
        seen = ratio(left, self._left[cell]) * self._own[cell]
        apart = (1 - seen) * (left * self._uneven[cell]) ** 2
        common = borrowed.reshape(owners, pools) ** 2 @ np.resize(self._common_noise, pools)
        bias = sums(owner, left * self._bias[cell], owners)
        return np.asarray(sums(owner, chance + apart, owners) + common + bias**2, float)
