"""Sorts a sensor's frames into conditions, such as day, night and rain: clouds of their spectra."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from stream_tta.adaptation.arrays import Array, ArrayState, follow, push
from stream_tta.adaptation.live import clouds
from stream_tta.adaptation.live.clouds import NATURAL, TAILS, distances, log_density, whitening
from stream_tta.adaptation.spectrum import LENGTH, natural_covariance

MOST = 12
KEPT = 600
"""The latest frames, whose spectra are kept. A condition with none of them is absent."""
SWITCH_RATES = (0.003, 0.05, 1.0)
"""The candidates for how often the next frame's condition is drawn afresh."""
LEAST_NOVELTY = 0.03
"""What a frame counts for if it is just like the one before."""
NEW_SCENE = 0.6
"""A frame counts in full so far from the one before: a squared distance for each number."""
LEAST_SPREAD = 0.05
"""What a cloud keeps of the photographs' shape, however still the picture."""
FIRST_SPREAD = 0.3
"""A new cloud has the sensor's usual shape, and so much of the photographs' besides."""

SHORTEST_ONSET, LONGEST_ONSET = 3, 60
ONSET_EVIDENCE, ONSET_MARGIN = 25, 1.3
"""The latest frames open a condition if it gains so much log-likelihood: in all, and a frame."""
REVIEW_EVERY = 50
MIXED = 1.0
"""Conditions are interleaved if neighbouring frames differ by this much of what photographs do."""
APART, TOGETHER = 10, 3
"""The squared distances beyond which a cloud is then halved, and within which two clouds merge."""

_RATES, _EARLIER = np.array(SWITCH_RATES)[:, None], np.tri(LONGEST_ONSET)


class Opening(NamedTuple):
    condition: int
    parent: int
    """The one that its frames were taken for until now."""
    frames: int
    """How many of the latest frames are its own."""


class Recogniser(ArrayState):
    def __init__(self) -> None:
        self.centres = np.zeros((MOST, LENGTH))
        self.shapes = np.tile(natural_covariance(), (MOST, 1, 1))
        self.whitenings = np.tile(NATURAL, (MOST, 1, 1))
        self.sizes = np.zeros(MOST)
        """The frames behind each cloud. 0 for a place that is free."""
        self.latest = np.zeros((MOST, LENGTH))
        """Each one's last spectrum."""
        self.spectra, self.owners = np.zeros((KEPT, LENGTH)), np.zeros(KEPT, np.int64)
        self.novelties = np.zeros(KEPT)
        """These three are of the latest frames, oldest first."""
        self.beliefs = np.tile(np.eye(1, MOST), (len(SWITCH_RATES), 1))
        self.evidence = np.zeros(len(SWITCH_RATES))
        """These two are for each switch rate."""
        self.frames = self.opened = 0
        """The frames so far, and those before the last condition opened."""

    @property
    def present(self) -> Array:
        """How many of the latest frames each condition has had."""
        return np.bincount(self.owners, self.novelties, MOST)

    def recognise(self, spectrum: Array) -> int:
        """The likeliest of the known conditions, given the frames before."""
        return self._recognise(spectrum, self._novelty(spectrum))

    def _recognise(self, spectrum: Array, novelty: float) -> int:
        if not self.frames:
            return 0
        likelihoods = log_density(distances(spectrum - self.centres, self.whitenings))
        lately = (self.present + 5) * (self.sizes > 0)
        joint = self.beliefs + _RATES * (lately / lately.sum() - self.beliefs)
        # With heavy tails and a least spread, no likelihood is too large or small for a float.
        joint *= np.exp((likelihoods + self._volumes()) * novelty)
        totals = joint.sum(1)
        self.evidence = 0.99 * self.evidence + np.log(totals)
        self.beliefs = joint / totals[:, None]
        return int(self.beliefs[self.evidence.argmax()].argmax())

    def learn(self, spectrum: Array) -> tuple[int, Opening | None]:
        """Recognise a frame, and revise the conditions by it."""
        novelty = self._novelty(spectrum)
        self._add(self._recognise(spectrum, novelty), spectrum, novelty)
        opened = self._find_onset()
        if not opened and self.frames % REVIEW_EVERY == 0 and not self._merge():
            opened = self._split()
        return int(self.owners[-1]), opened

    def _volumes(self) -> Array:
        """The logarithm of how narrow each cloud is."""
        return np.asarray(np.log(self.whitenings.diagonal(0, 1, 2)).sum(1))

    def _novelty(self, spectrum: Array) -> float:
        """What a frame counts for. Neighbours in a video say little more than one of them."""
        if not self.frames:
            return 1
        step = distances(spectrum - self.spectra[-1], NATURAL)
        return min(1, max(LEAST_NOVELTY, (float(step) / LENGTH / NEW_SCENE) ** 2))

    def _add(self, condition: int, spectrum: Array, novelty: float) -> None:
        """A shape is learned from steps between frames, which a slow or missed change spares."""
        push(self.spectra, spectrum[None])
        push(self.owners, np.array([condition]))
        push(self.novelties, np.array([novelty]))
        self.frames += 1
        if (size := float(self.sizes[condition])) and novelty > 0.5:
            step = (spectrum - self.latest[condition]) / 2**0.5
            far = float(distances(step, self.whitenings[condition]))
            usual = min(1, (TAILS + LENGTH) / (TAILS + far))
            seen = usual * step[:, None] * step + LEAST_SPREAD * natural_covariance()
            share = novelty / (min(size, KEPT) + clouds.TRUST_IN_FIRST_SHAPE)
            follow(self.shapes[condition], seen, share)
            self.whitenings[condition] = whitening(self.shapes[condition])
        self.sizes[condition] += novelty
        follow(self.centres[condition], spectrum, novelty / min(size + novelty, KEPT))
        self.latest[condition] = spectrum

    def _find_onset(self) -> Opening | None:
        """Open a condition if the latest frames are much likelier about a centre of their own."""
        count = min(LONGEST_ONSET, self.frames // 2, self.frames - self.opened)
        if not count:
            return None
        kept: list[Array] = [self.spectra, self.owners, self.novelties]
        spectra, owners, weights = (one[: -count - 1 : -1].copy() for one in kept)
        parent, totals = int(owners[0]), weights.cumsum()
        points = spectra @ self.whitenings[parent]
        centres = (points * weights[:, None]).cumsum(0) / np.maximum(totals, 1e-9)[:, None]
        squared = cdist(centres, points, "sqeuclidean") + 2 * LENGTH / totals[:, None]
        as_is = log_density(distances(spectra - self.centres[owners], self.whitenings[owners]))
        volumes = self._volumes()
        gains = log_density(squared) - (as_is + volumes[owners] - volumes[parent])
        scores = np.vecdot(gains * _EARLIER[:count, :count], weights) - ONSET_MARGIN * totals
        scores[: SHORTEST_ONSET - 1] = 0
        if scores.max() < ONSET_EVIDENCE:
            return None
        frames = int(scores.argmax()) + 1
        return Opening(self._open(np.arange(KEPT) >= KEPT - frames), parent, frames)

    def _open(self, members: Array) -> int:
        """For these frames: in a free place, or that of the least used of the absent conditions."""
        place = int((self.sizes + self.present * 1e9).argmin())
        self.novelties[(self.owners == place) & ~members] = 0
        self.owners[members] = place
        self._fit(place)
        self.opened = self.frames
        self.beliefs[:] = np.arange(MOST) == self.owners[-1]
        return place

    def _fit(self, condition: int) -> None:
        """Make a cloud anew from its share of the latest frames."""
        own = self.owners == condition
        points, weights = self.spectra[own], self.novelties[own]
        self.sizes[condition], self.latest[condition] = weights.sum(), points[-1]
        self.centres[condition] = np.average(points, 0, weights)
        usual = np.average(self.shapes, 0, self.sizes) + FIRST_SPREAD * natural_covariance()
        self.shapes[condition] = clouds.shape_of(points - self.centres[condition], weights, usual)
        self.whitenings[condition] = whitening(self.shapes[condition])

    def _merge(self) -> bool:
        known = self.sizes > 0
        gaps = distances(self.centres[:, None] - self.centres, self.whitenings)
        gaps = np.where(np.triu(np.outer(known, known), 1), np.maximum(gaps, gaps.T), np.inf)
        if gaps.min() >= TOGETHER:
            return False
        lost, kept = sorted(divmod(int(gaps.argmin()), MOST), key=self.sizes.item)
        self.sizes[kept] += self.sizes[lost]
        follow(self.centres[kept], self.centres[lost], self.sizes[lost] / self.sizes[kept])
        self.beliefs[:, kept] += self.beliefs[:, lost]
        self.beliefs[:, lost] = self.sizes[lost] = 0
        self.owners[self.owners == lost] = kept
        return True

    def _split(self) -> Opening | None:
        """Conditions that are interleaved frame by frame have no onset, and are found here."""
        steps = np.diff(self.spectra[-self.frames :], axis=0)
        spread = distances(steps, NATURAL).mean() / (2 * LENGTH)
        if spread < MIXED or self.present.all():
            return None
        best, parent, members = float(APART), None, np.zeros(KEPT, bool)
        for condition in np.flatnonzero(self.present).tolist():
            own = self.owners == condition
            gap, half = clouds.halve(self.spectra[own], self.novelties[own])
            if gap > best:
                best, parent, members = gap, condition, own.copy()
                members[own] = half
        if parent is None:
            return None
        opened = self._open(members)
        self._fit(parent)
        return Opening(opened, parent, 0)
