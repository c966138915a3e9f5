"""Sorts a sensor's frames into conditions, such as day, night and rain: clouds of their spectra."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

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


class Opening(NamedTuple):
    condition: int
    parent: int
    """The one that its frames were taken for until now."""
    frames: int
    """How many of the latest frames are its own."""


class Recogniser(nn.Module):
    centres: Tensor
    shapes: Tensor
    whitenings: Tensor
    sizes: Tensor
    """The frames behind each cloud. 0 for a place that is free."""
    latest: Tensor
    """Each one's last spectrum."""
    spectra: Tensor
    owners: Tensor
    novelties: Tensor
    """These three are of the latest frames, oldest first."""
    beliefs: Tensor
    evidence: Tensor
    """These two are for each switch rate."""
    frames: Tensor
    opened: Tensor
    """The frames so far, and those before the last condition opened."""

    def __init__(self) -> None:
        super().__init__()
        zeros = {
            "centres": (MOST, LENGTH),
            "sizes": (MOST,),
            "latest": (MOST, LENGTH),
            "spectra": (KEPT, LENGTH),
            "novelties": (KEPT,),
            "beliefs": (len(SWITCH_RATES), MOST),
            "evidence": (len(SWITCH_RATES),),
        }
        for name, shape in zeros.items():
            self.register_buffer(name, torch.zeros(shape, dtype=torch.float64))
        self.register_buffer("shapes", natural_covariance().repeat(MOST, 1, 1))
        self.register_buffer("whitenings", whitening(self.shapes))
        self.register_buffer("owners", torch.zeros(KEPT, dtype=torch.int64))
        self.register_buffer("frames", torch.tensor(0))
        self.register_buffer("opened", torch.tensor(0))
        self.beliefs[:, 0] = 1

    @property
    def present(self) -> Tensor:
        """How many of the latest frames each condition has had."""
        return self.owners.bincount(self.novelties, MOST)

    def recognise(self, spectrum: Tensor) -> int:
        """The likeliest of the known conditions, given the frames before."""
        if not self.frames:
            return 0
        likelihoods = log_density(distances(spectrum - self.centres, self.whitenings))
        likelihoods += self.whitenings.diagonal(0, 1, 2).log().sum(1)
        lately = (self.present + 5) * (self.sizes > 0)
        rates = lately.new_tensor(SWITCH_RATES)[:, None]
        joint = self.beliefs.lerp(lately / lately.sum(), rates).log()
        joint += likelihoods * self._novelty(spectrum)
        self.evidence.mul_(0.99).add_(joint.logsumexp(1))
        self.beliefs.copy_(joint.softmax(1))
        return int(self.beliefs[self.evidence.argmax()].argmax())

    def learn(self, spectrum: Tensor) -> tuple[int, Opening | None]:
        """Recognise a frame, and revise the conditions by it."""
        condition, novelty = self.recognise(spectrum), self._novelty(spectrum)
        self._add(condition, spectrum, novelty)
        opened = self._find_onset()
        if not opened and self.frames % REVIEW_EVERY == 0 and not self._merge():
            opened = self._split()
        return int(self.owners[-1]), opened

    def _novelty(self, spectrum: Tensor) -> float:
        """What a frame counts for. Neighbours in a video say little more than one of them."""
        if not self.frames:
            return 1
        step = distances(spectrum - self.spectra[-1], NATURAL)
        return min(1, max(LEAST_NOVELTY, (float(step) / LENGTH / NEW_SCENE) ** 2))

    def _add(self, condition: int, spectrum: Tensor, novelty: float) -> None:
        """A shape is learned from steps between frames, which a slow or missed change spares."""
        for kept in (self.spectra, self.owners, self.novelties):
            kept.copy_(kept.roll(-1, 0))
        self.spectra[-1], self.owners[-1], self.novelties[-1] = spectrum, condition, novelty
        self.frames += 1
        if (size := float(self.sizes[condition])) and novelty > 0.5:
            step = (spectrum - self.latest[condition]) / 2**0.5
            far = float(distances(step, self.whitenings[condition]))
            usual = min(1, (TAILS + LENGTH) / (TAILS + far))
            seen = usual * step.outer(step) + LEAST_SPREAD * natural_covariance()
            share = novelty / (min(size, KEPT) + clouds.TRUST_IN_FIRST_SHAPE)
            self.shapes[condition].lerp_(seen, share)
            self.whitenings[condition] = whitening(self.shapes[condition])
        self.sizes[condition] += novelty
        self.centres[condition].lerp_(spectrum, novelty / min(size + novelty, KEPT))
        self.latest[condition] = spectrum

    def _find_onset(self) -> Opening | None:
        """Open a condition if the latest frames are much likelier about a centre of their own."""
        count = min(LONGEST_ONSET, int(self.frames) // 2, int(self.frames - self.opened))
        if not count:
            return None
        spectra, owners, weights = (
            kept[-count:].flip(0) for kept in (self.spectra, self.owners, self.novelties)
        )
        parent, totals = int(owners[0]), weights.cumsum(0)
        points = spectra @ self.whitenings[parent]
        centres = (points * weights[:, None]).cumsum(0) / totals.clamp(min=1e-9)[:, None]
        gains = log_density(torch.cdist(centres, points).square() + 2 * LENGTH / totals[:, None])
        volumes = self.whitenings.diagonal(0, 1, 2).log().sum(1)
        gains -= log_density(distances(spectra - self.centres[owners], self.whitenings[owners]))
        gains -= volumes[owners] - volumes[parent]
        scores = gains.tril() @ weights - ONSET_MARGIN * totals
        scores[: SHORTEST_ONSET - 1] = 0
        if scores.max() < ONSET_EVIDENCE:
            return None
        frames = int(scores.argmax()) + 1
        return Opening(self._open(torch.arange(KEPT) >= KEPT - frames), parent, frames)

    def _open(self, members: Tensor) -> int:
        """For these frames: in a free place, or that of the least used of the absent conditions."""
        place = int((self.sizes + self.present * 1e9).argmin())
        self.novelties[(self.owners == place) & ~members] = 0
        self.owners[members] = place
        self._fit(place)
        self.opened.copy_(self.frames)
        self.beliefs.zero_()[:, self.owners[-1]] = 1
        return place

    def _fit(self, condition: int) -> None:
        """Make a cloud anew from its share of the latest frames."""
        own = self.owners == condition
        points, weights = self.spectra[own], self.novelties[own]
        self.sizes[condition], self.latest[condition] = weights.sum(), points[-1]
        self.centres[condition] = weights @ points / weights.sum()
        usual = torch.tensordot(self.sizes / self.sizes.sum(), self.shapes, 1)
        usual += FIRST_SPREAD * natural_covariance()
        self.shapes[condition] = clouds.shape_of(points - self.centres[condition], weights, usual)
        self.whitenings[condition] = whitening(self.shapes[condition])

    def _merge(self) -> bool:
        known = self.sizes > 0
        gaps = distances(self.centres[:, None] - self.centres, self.whitenings)
        gaps = gaps.maximum(gaps.T).where(known.outer(known).triu(1), torch.inf)
        if gaps.min() >= TOGETHER:
            return False
        lost, kept = sorted(
            divmod(int(gaps.argmin()), MOST), key=lambda one: float(self.sizes[one])
        )
        self.sizes[kept] += self.sizes[lost]
        self.centres[kept].lerp_(self.centres[lost], self.sizes[lost] / self.sizes[kept])
        self.beliefs[:, kept] += self.beliefs[:, lost]
        self.beliefs[:, lost] = self.sizes[lost] = 0
        self.owners[self.owners == lost] = kept
        return True

    def _split(self) -> Opening | None:
        """Conditions that are interleaved frame by frame have no onset, and are found here."""
        steps = self.spectra[-int(self.frames) :].diff(dim=0)
        spread = distances(steps, NATURAL).mean() / (2 * LENGTH)
        if spread < MIXED or self.present.all():
            return None
        best, parent, members = float(APART), None, self.owners < 0
        for condition in self.present.nonzero()[:, 0].tolist():
            own = self.owners == condition
            gap, half = clouds.halve(self.spectra[own], self.novelties[own])
            if gap > best:
                best, parent, members = gap, condition, own.masked_scatter(own, half)
        if parent is None:
            return None
        opened = self._open(members)
        self._fit(parent)
        return Opening(opened, parent, 0)
