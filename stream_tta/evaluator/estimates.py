"""A model's error from its answers' risks, corrected by whatever labels there are.

The correction is prediction-powered inference (Angelopoulos et al., Science 2023): the labelled
frames measure by how much the risks are off. Shares are handled as angles, the arcsines of their
roots, on which chance is as large at an error of 2% as at one of 50%.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from stream_tta.evaluator.scored import Score
from stream_tta.evaluator.sums import Sums

Z = 1.959964
"""For 95%."""
_OUTWEIGHING = 50
"""So many labels halve the weight that a calibration has against them. It then fades fast."""
_CONTRADICTING = 20
"""So many can overturn it."""
_SHARED = 0.5
"""Of a correction, what is taken to hold for frames that its labels do not stand for."""
_UNFAIR_DEVIATIONS, _UNFAIR_ANGLE = 3.5, 0.05


class Estimate(NamedTuple):
    """Shares from 0 to 1."""

    error: float
    low: float
    high: float
    correction: float
    """The angle that labels have added."""


@dataclass(slots=True)
class Risks(Sums):
    """One model's, over some answers. A label's weight is the number of frames it stands for."""

    answers: float = 0
    risk: float = 0
    risk_squares: float = 0
    labels: int = 0
    weight: float = 0
    weight_squares: float = 0
    chosen: int = 0
    chosen_risk: float = 0
    """Of the labels that 'review' has not drawn."""
    residual: float = 0
    """Of the labelled answers: 1 for a wrong one, less its risk."""
    residual_squares: float = 0

    def add_answer(self, risk: float | None, times: float = 1) -> None:
        if risk is not None:
            self.answers += times
            self.risk += times * risk
            self.risk_squares += times * risk**2

    def add_label(self, risk: float | None, wrong: bool, score: Score, times: int) -> None:
        if risk is not None:
            weight = score.weight
            self.labels += times
            self.weight += times * weight
            self.weight_squares += times * weight**2
            self.chosen += times * (not score.drawn)
            self.chosen_risk += times * (not score.drawn) * risk
            self.residual += times * weight * (wrong - risk)
            self.residual_squares += times * (weight * (wrong - risk)) ** 2

    @property
    def unfair(self) -> bool:
        """Whether the labelled answers are plainly more, or less, doubtful than the others."""
        if not (self.chosen and self.labels < self.answers):
            return False
        mean, labelled = self.risk / self.answers, self.chosen_risk / self.chosen
        chance = (self.risk_squares / self.answers - mean**2) / self.chosen
        plain = (labelled - mean) ** 2 > _UNFAIR_DEVIATIONS**2 * chance
        return plain and abs(_angle(labelled) - _angle(mean)) > _UNFAIR_ANGLE

    def estimate(self, margin: float, elsewhere: float = 0) -> Estimate | None:
        """`elsewhere` is the correction that labels of the sensor's other frames have given."""
        if self.answers <= 0:
            return None
        mean = _share(_angle(self.risk / self.answers) + _SHARED * elsewhere)
        variance = (margin / Z) ** 2 + 1 / (4 * self.answers)
        deviation, covered, correction = math.sqrt(variance), 0.0, 0.0
        if self.labels > 0:
            drawn = self.chosen < self.labels
            covered = min(1, self.weight / self.answers) if drawn or self.unfair else 1
            correction, left = self._correction(mean, variance, covered)
            deviation += covered * (math.sqrt(left) - deviation)
        reach = covered + (1 - covered) * (0 if self.unfair else _SHARED)
        error = mean + reach * (_share(_angle(mean) + correction) - mean)
        low, high = (_share(_angle(error) + side * Z * deviation) for side in (-1, 1))
        return Estimate(error, min(low, error), max(high, error), 0 if self.unfair else correction)

    def corrected(self, estimate: Estimate | None, risk: float, answers: int) -> float:
        """The sum of some of its answers' risks, moved as the labels have moved their mean."""
        if not (estimate and answers and self.labels):
            return risk
        shift = _angle(estimate.error) - _angle(self.risk / self.answers)
        return answers * _share(_angle(risk / answers) + shift)

    def _correction(self, mean: float, variance: float, covered: float) -> tuple[float, float]:
        """The labels' angle, weighed against none, and the variance that is then left."""
        corrected = min(1, max(0, self.risk / self.answers + self.residual / self.weight))
        gap, effective = _angle(corrected) - _angle(mean), self.weight**2 / self.weight_squares
        # Two more mistakes are assumed, since a few labels may by luck have met none.
        assumed = 2 * self.weight_squares / self.labels
        unaided = self.weight_squares * corrected * (1 - corrected)
        efficiency = (self.residual_squares + assumed) / (unaided + assumed)
        unlabelled = max(0, 1 - self.labels / (covered * self.answers))
        theirs = unlabelled * efficiency / (4 * effective)
        ours = variance * (1 + (self.labels / _OUTWEIGHING) ** 2)
        if self.labels >= _CONTRADICTING:
            ours = max(ours, gap**2 - 4 * theirs)
        trust = ours / (ours + theirs)
        return trust * gap, trust * theirs


def _angle(share: float) -> float:
    return math.asin(math.sqrt(min(1, max(0, share))))


def _share(angle: float) -> float:
    return math.sin(min(math.pi / 2, max(0, angle))) ** 2
