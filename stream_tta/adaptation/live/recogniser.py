"""Sorts a sensor's frames into conditions, such as day, night and rain: clouds of their spectra."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from stream_tta.adaptation.arrays import Array, follow, push
from stream_tta.adaptation.live import clouds
from stream_tta.adaptation.live.clouds import NATURAL, distances, log_density, whitening
from stream_tta.adaptation.live.policy import LivePolicy
from stream_tta.adaptation.spectrum import LENGTH, natural_covariance
from stream_tta.adaptation.stateful import Stateful, stored


class Opening(NamedTuple):
    condition: int
    parent: int
    """The one that its frames were taken for until now."""


class Recogniser(Stateful):
    centres: Array = stored("centres")
    shapes: Array = stored("shapes")
    whitenings: Array = stored("whitenings")
    sizes: Array = stored("sizes")
    """The frames behind each cloud. 0 for a place that is free."""
    latest: Array = stored("latest")
    """Each one's last spectrum."""
    spectra: Array = stored("spectra")
    owners: Array = stored("owners")
    novelties: Array = stored("novelties")
    """These three are of the latest frames, oldest first."""
    belief: Array = stored("belief")
    """In each condition, as the last frame's."""
    frames: int = stored("frames")
    opened: int = stored("opened")
    """The frames so far, and those before the last condition opened."""

    def __init__(self, policy: LivePolicy) -> None:
        self._policy = policy
        most, kept = policy.most_conditions, policy.kept_spectra
        self.centres, self.latest = np.zeros((most, LENGTH)), np.zeros((most, LENGTH))
        self.shapes = np.tile(natural_covariance(), (most, 1, 1))
        self.whitenings = np.tile(NATURAL, (most, 1, 1))
        self.sizes, self.belief = np.zeros(most), np.eye(most)[0]
        self.spectra, self.owners = np.zeros((kept, LENGTH)), np.zeros(kept, np.int64)
        self.novelties = np.zeros(kept)
        self.frames = self.opened = 0

    @property
    def present(self) -> Array:
        """How many of the latest frames each condition has had."""
        return np.bincount(self.owners, self.novelties, len(self.sizes))

    def recognise(self, spectrum: Array) -> int:
        """The likeliest of the known conditions, given the frames before."""
        return self._recognise(spectrum, self._novelty(spectrum))

    def _recognise(self, spectrum: Array, novelty: float) -> int:
        if not self.frames:
            return 0
        squared = distances(spectrum - self.centres, self.whitenings)
        likelihoods = log_density(squared, self._policy.tails)
        lately = (self.present + self._policy.absent_frames) * (self.sizes > 0)
        follow(self.belief, lately / lately.sum(), self._policy.switch_rate * novelty)
        # With heavy tails and a least spread, no likelihood is too large or small for a float.
        self.belief *= np.exp((likelihoods + self._volumes()) * novelty)
        self.belief /= self.belief.sum()
        return int(self.belief.argmax())

    def learn(self, spectrum: Array, stands_for: int = 1) -> tuple[int, Opening | None]:
        """Recognise a frame, and revise the conditions by it."""
        novelty = self._novelty(spectrum)
        self._add(self._recognise(spectrum, novelty), spectrum, novelty, stands_for)
        opened = self._find_onset()
        if not opened and self.frames % self._policy.review_frames == 0:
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
        return min(
            1, max(self._policy.least_novelty, (float(step) / LENGTH / self._policy.new_scene) ** 2)
        )

    def _add(self, condition: int, spectrum: Array, novelty: float, stands_for: int) -> None:
        """A shape is learned from steps between frames, which a slow or missed change spares."""
        push(self.spectra, spectrum[None])
        push(self.owners, np.array([condition]))
        push(self.novelties, np.array([novelty]))
        self.frames += 1
        if (size := float(self.sizes[condition])) and novelty > self._policy.shaping_novelty:
            step = (spectrum - self.latest[condition]) / 2**0.5
            far = float(distances(step, self.whitenings[condition]))
            usual = min(1, (self._policy.tails + LENGTH) / (self._policy.tails + far))
            seen = usual * step[:, None] * step + self._policy.least_spread * natural_covariance()
            measured = min(size, self.frames, len(self.owners))
            share = novelty / (measured + self._policy.first_shape_frames)
            follow(self.shapes[condition], seen, share)
            self.whitenings[condition] = whitening(self.shapes[condition])
        # Or a sampled cloud would be so light that it followed a fault, and never saw its onset.
        self.sizes[condition] += (weight := novelty * stands_for)
        follow(self.centres[condition], spectrum, weight / min(size + weight, len(self.owners)))
        self.latest[condition] = spectrum

    def _find_onset(self) -> Opening | None:
        """Open a condition if the latest frames are much likelier about a centre of their own."""
        policy = self._policy
        count = min(policy.longest_onset, self.frames // 2, self.frames - self.opened)
        if not count:
            return None
        kept: list[Array] = [self.spectra, self.owners, self.novelties]
        spectra, owners, weights = (one[: -count - 1 : -1].copy() for one in kept)
        parent, totals = int(owners[0]), weights.cumsum()
        points = spectra @ self.whitenings[parent]
        centres = (points * weights[:, None]).cumsum(0) / np.maximum(totals, 1e-9)[:, None]
        squared = cdist(centres, points, "sqeuclidean") + 2 * LENGTH / totals[:, None]
        own = distances(spectra - self.centres[owners], self.whitenings[owners])
        as_is = log_density(own, policy.tails)
        volumes = self._volumes()
        gains = log_density(squared, policy.tails) - (as_is + volumes[owners] - volumes[parent])
        scores = np.vecdot(gains * np.tri(count), weights) - policy.onset_margin * totals
        scores[: policy.shortest_onset - 1] = 0
        if scores.max() < policy.onset_evidence:
            return None
        frames = int(scores.argmax()) + 1
        return Opening(self._open(np.arange(len(self.owners))[::-1] < frames), parent)

    def _open(self, members: Array) -> int:
        """For these frames: in a free place, or that of the least used of the absent conditions."""
        place = int((self.sizes + self.present * 1e9).argmin())
        self.novelties[(self.owners == place) & ~members] = 0
        self.owners[members] = place
        self._fit(place)
        self.opened = self.frames
        self.belief[:] = np.arange(len(self.sizes)) == self.owners[-1]
        return place

    def _fit(self, condition: int) -> None:
        """Make a cloud anew from its share of the latest frames."""
        own = self.owners == condition
        points, weights = self.spectra[own], self.novelties[own]
        self.sizes[condition], self.latest[condition] = weights.sum(), points[-1]
        self.centres[condition] = np.average(points, 0, weights)
        policy, residuals = self._policy, points - self.centres[condition]
        usual = np.average(self.shapes, 0, self.sizes) + policy.first_spread * natural_covariance()
        self.shapes[condition] = clouds.shape_of(
            residuals, weights, usual, policy.first_shape_frames
        )
        self.whitenings[condition] = whitening(self.shapes[condition])

    def _split(self) -> Opening | None:
        """Conditions that are interleaved frame by frame have no onset, and are found here."""
        steps = np.diff(self.spectra[-self.frames :], axis=0)
        spread = distances(steps, NATURAL).mean() / (2 * LENGTH)
        if spread < self._policy.interleaved or self.present.all():
            return None
        best, parent, members = self._policy.split_distance, None, np.zeros(len(self.owners), bool)
        for condition in np.flatnonzero(self.present).tolist():
            own = self.owners == condition
            gap, half = clouds.halve(self.spectra[own], self.novelties[own], self._policy)
            if gap > best:
                best, parent, members = gap, condition, own.copy()
                members[own] = half
        if parent is None:
            return None
        opened = self._open(members)
        self._fit(parent)
        return Opening(opened, parent)
