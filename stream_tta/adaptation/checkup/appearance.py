"""What a sound camera's frames look like, and how far a sensor's latest are from that."""

from typing import NamedTuple, Self

import numpy as np
import torch
from scipy.optimize import nnls
from torch import Tensor
from torch.nn.functional import one_hot

from stream_tta.adaptation.arrays import Array, mean
from stream_tta.adaptation.checkup.measures import (
    BRIGHTNESS,
    CONTRAST,
    SIDE,
    FrameMeasures,
    usual_covariance,
)

FAR, MARKED = 70, 4
"""The squared Mahalanobis distance, and the marks' variance over chance's, that count as a change.
Chance alone takes 25 measures so far about once in 300,000 times."""
DIM = 2.5
"""Frames that are darker by so many deviations of single frames have changed, however few."""
TOLERANCE = 0.005
"""Of the variance among sound frames: no two cameras are quite alike."""
LEAST_VARIANCE = 0.005
"""Of the usual one. Some sources never vary in a measure, as grey ones in colour."""
_OF_A_CLASS = 10
"""With fewer images of a class on average, a class is taken to explain the following share."""
_CLASS_SHARE = 0.3
_OWN_SCENES = 10
_HIDDEN = 0.03
"""Of the detail that is left in the rest of the view."""
_BINDING = 1e4
"""The weight of the equation that makes weights sum to 1."""
_SCENE = [0, 1, 2, BRIGHTNESS, CONTRAST]
"""The measures that most follow what is in view."""


def moments(marks: Array) -> Array:
    return np.array([mean(_without_stripes(marks), 0), mean(marks**2, 0)])


def _without_stripes(marks: Array) -> Array:
    """Those are the sensor's, and no mark on a lens."""
    squares = marks.reshape(-1, SIDE, SIDE)
    return np.reshape(squares - mean(squares, 1)[:, None], marks.shape)


class Sight(NamedTuple):
    """A sensor's latest frames."""

    measures: Tensor
    """A row for each, in their order."""
    marks: Tensor
    """Their mean, and their mean square."""
    shares: Tensor
    """Of each class, going by the answers."""


class Change(NamedTuple):
    """Sizes are 1 at the most that sound frames reach."""

    gap: Tensor
    """In each measure."""
    size: float
    marked: float
    """The size of what stands still in the frames, and did not before."""
    hidden: float
    """The share of the view that has lost its detail, while the rest has not."""
    smear: float
    """The logarithm of how much a thumbnail's detail has faded, beyond the contrast."""


class Appearance(NamedTuple):
    """Of sound frames. Each `between` is the part of the variation that the classes explain."""

    mean: Tensor
    covariance: Tensor
    between: Tensor
    marks: Tensor
    """As a sight's."""
    marks_variance: Tensor
    marks_between: Tensor
    shares: Tensor
    scenes: Tensor
    """The number behind all this, and the least that a sensor's frames count for."""

    @classmethod
    def of_images(cls, looks: FrameMeasures, labels: Tensor, classes: int) -> Self:
        measures, marks = torch.from_numpy(looks.measures).double(), looks.marks.astype(float)
        bare, usual = torch.from_numpy(_without_stripes(marks)), torch.from_numpy(moments(marks))
        members = one_hot(labels, classes).double()
        shares, many = members.mean(0), len(labels) >= _OF_A_CLASS * len(labels.unique())

        def spread(rows: Tensor) -> tuple[Tensor, Tensor]:
            centred = rows - rows.mean(0)
            means = members.T @ centred / members.sum(0).clamp(min=1)[:, None]
            whole = centred.T @ centred / len(rows)
            return whole, means.T @ (shares[:, None] * means) if many else _CLASS_SHARE * whole

        covariance, between = spread(measures)
        # A few images vary in fewer ways than the camera's will.
        covariance += usual_covariance() * len(covariance) / len(labels)
        whole, explained = (part.diagonal().mean() for part in spread(bare))
        scenes = measures.new_tensor([len(labels), 1])
        return cls(measures.mean(0), covariance, between, usual, whole, explained, shares, scenes)

    @classmethod
    def of_first_frames(cls, mean: Tensor, marks: Tensor, shares: Tensor) -> Self:
        """With no source images. A camera's view stays its own, so few frames say much of it."""
        usual, mean, marks = usual_covariance(), mean.double(), marks.double()
        variance, scenes = (2 * mean[CONTRAST]).exp() / 2, mean.new_tensor([100, _OWN_SCENES])
        return cls(mean, usual, usual, marks, variance, variance, shares.double(), scenes)

    def change_in(self, sight: Sight, looks: Array | None = None, tolerance: float = 0) -> Change:
        """Beyond what these few scenes, and their classes, could differ by.

        With `looks`, the size is of what no mixture of them explains, nor more contrast.
        """
        measures, (known, least) = sight.measures.double(), self.scenes
        (marks, detail), (usual_marks, usual_detail) = sight.marks.double(), self.marks
        scenes = self._scenes_in(measures).maximum(least)
        chance = (1 + 1 / scenes) / scenes + 1 / known + TOLERANCE + tolerance
        skew = (sight.shares - self.shares).square().sum()
        spread = chance * self.covariance + skew * self.between
        whiten = torch.linalg.cholesky(spread + LEAST_VARIANCE * usual_covariance()).inverse()
        gap = novel = measures.mean(0) - self.mean
        if looks is not None:
            gaps = measures.mean(0) - torch.from_numpy(looks)
            novel = _least_mixture(gaps, -self.covariance[CONTRAST], whiten)
        distance = (whiten @ novel).square().sum()

        kept = marks @ usual_marks / (usual_marks @ usual_marks + 1e-12)
        expected = chance * self.marks_variance + 2 * skew * self.marks_between
        expected = expected * (2 * gap[CONTRAST]).exp() + 255**-2
        marked = float((marks - kept * usual_marks).square().mean() / expected) / MARKED
        single = self.covariance + skew * self.between + _CLASS_SHARE * usual_covariance()
        dim = novel[BRIGHTNESS].clamp(max=0).square() / single[BRIGHTNESS, BRIGHTNESS]
        left = (detail / (usual_detail + 1e-12))[usual_detail >= usual_detail.mean() / 4]
        hidden = float((left < _HIDDEN * left.quantile(0.75)).sum()) / len(detail)
        size = max(float(distance) / FAR, marked, float(dim) / DIM**2)
        faded = (usual_detail.mean() + 255**-2) / (detail.mean() + 255**-2)
        return Change(gap, size, marked, hidden, float(faded.log() + 2 * gap[CONTRAST]))

    def _scenes_in(self, measures: Tensor) -> Tensor:
        """In video, each frame is much like the last, and so says less."""
        steps = measures.diff(dim=0)[:, _SCENE].square().mean(0)
        fresh = (steps / (2 * self.covariance.diagonal()[_SCENE])).median().clamp(max=1)
        return len(measures) * fresh / (2 - fresh)


def _least_mixture(rows: Tensor, free: Tensor, whiten: Tensor) -> Tensor:
    """The shortest mean of the rows, under any weights, plus any positive multiple of `free`."""
    parts, binding = torch.vstack([rows, free]), np.r_[np.full(len(rows), _BINDING), 0]
    system = np.vstack([(whiten @ parts.T).numpy(), binding])
    weights, _ = nnls(system, np.r_[np.zeros(len(free)), _BINDING])
    return torch.from_numpy(weights) @ parts
