"""The chance that an answer is wrong, from how sure the models are and have lately been.

The adapted model judges the frozen one's answer too, so this can never show that adapting hurts.
"""

from typing import NamedTuple

import torch
from torch import Tensor

_SUREST = 1e-4
_LEAST_DOUBT = 0.003


class Signs(NamedTuple):
    """Of some answers, a row each."""

    of_error: Tensor
    of_frozen: Tensor
    """That the frozen answer is right, given that it differs and the other is wrong."""
    differs: Tensor


class Calibration(NamedTuple):
    """Two logistic regressions on the signs, and how far a camera's mean may be from theirs."""

    of_error: Tensor
    of_frozen: Tensor
    margin: Tensor
    """An angle: the arcsine of the error's root."""

    def risks(self, signs: Signs) -> tuple[Tensor, Tensor]:
        """Of the adapted and the frozen model."""
        ours = (signs.of_error @ self.of_error).sigmoid()
        right = ours * (signs.of_frozen @ self.of_frozen).sigmoid()
        return ours, torch.where(signs.differs, 1 - right, ours)


def _rough(of_error: list[float], margin: float) -> Calibration:
    of_frozen = [0.4, 0.15, 0.4, -0.65]
    return Calibration(*(torch.tensor(one).double() for one in (of_error, of_frozen, margin)))


ROUGH, ROUGH_UNADAPTED = _rough([-0.7, 0, 1, -0.2], 0.2), _rough([-0.6, 0, 3, -0.2], 0.4)
"""Between those of three small ResNets: one overconfident, and two that are not."""


def read_signs(adapted: Tensor, frozen: Tensor, doubt: float, trouble: float) -> Signs:
    """`doubt` is lately the mean of one less the confidence, and `trouble` runs from 0 to 1."""
    (sure, ours), (their_sure, theirs) = adapted.double().max(1), frozen.double().max(1)
    runner_up = adapted.gather(1, theirs[:, None])[:, 0] / (1 - sure).clamp(min=1e-6)
    one = torch.ones_like(sure)
    doubtful = one.new_tensor(max(doubt, _LEAST_DOUBT)).log()
    of_error = [sure.logit(_SUREST), doubtful * one, trouble * one, one]
    of_frozen = [runner_up.logit(_SUREST), their_sure.logit(_SUREST), trouble * one, one]
    return Signs(torch.stack(of_error, 1), torch.stack(of_frozen, 1), ours != theirs)
