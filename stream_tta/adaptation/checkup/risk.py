"""The chance that an answer is wrong, from how sure the models are and have lately been.

The adapted model judges the frozen one's answer too, so this can never show that adapting hurts.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import expit, logit
from torch import Tensor

from stream_tta.adaptation.arrays import Array

_SUREST = 1e-4
_LEAST_DOUBT = 0.003


class Signs(NamedTuple):
    """Of some answers, a row each."""

    of_error: Array
    of_frozen: Array
    """That the frozen answer is right, given that it differs and the other is wrong."""
    differs: Array


class Calibration(NamedTuple):
    """Two logistic regressions on the signs, and how far a camera's mean may be from theirs."""

    of_error: Tensor
    of_frozen: Tensor
    margin: Tensor
    """An angle: the arcsine of the error's root."""

    def risks(self, signs: Signs) -> Array:
        """A row for the adapted model, and one for the frozen."""
        ours = expit(signs.of_error @ self.of_error.numpy())
        right = ours * expit(signs.of_frozen @ self.of_frozen.numpy())
        return np.array([ours, np.where(signs.differs, 1 - right, ours)])


def _rough(of_error: list[float], margin: float) -> Calibration:
    of_frozen = [0.4, 0.15, 0.4, -0.65]
    return Calibration(*(torch.tensor(one).double() for one in (of_error, of_frozen, margin)))


ROUGH, ROUGH_UNADAPTED = _rough([-0.7, 0, 1, -0.2], 0.2), _rough([-0.6, 0, 3, -0.2], 0.4)
"""Between those of three small ResNets: one overconfident, and two that are not."""


def read_signs(adapted: Array, frozen: Array, doubt: float, trouble: float) -> Signs:
    """`doubt` is lately the mean of one less the confidence, and `trouble` runs from 0 to 1."""
    sure, theirs = adapted.max(1).astype(float), frozen.argmax(1)
    runner_up = adapted[np.arange(len(theirs)), theirs] / np.maximum(1 - sure, 1e-6)
    odds = logit(np.array([sure, runner_up, frozen.max(1)]).clip(_SUREST, 1 - _SUREST))
    signs = np.ones((2, len(sure), 4))
    signs[0, :, 0], signs[0, :, 1] = odds[0], math.log(max(doubt, _LEAST_DOUBT))
    signs[1, :, :2], signs[:, :, 2] = odds[1:].T, trouble
    return Signs(signs[0], signs[1], adapted.argmax(1) != theirs)
