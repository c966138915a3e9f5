"""The geometry of clouds of spectra. A cloud's shape is what the scene alone varies within it."""

import torch
from torch import Tensor

from stream_tta.adaptation.spectrum import LENGTH, natural_covariance

TRUST_IN_FIRST_SHAPE = 20
"""The shape that a cloud starts in counts for so many frames."""
TAILS = 8
"""The degrees of freedom of Student's t. With heavy tails, a single odd frame proves little."""
LEAST_HALF = 12


def whitening(shapes: Tensor) -> Tensor:
    """What turns differences of spectra into units of a shape, or of each of several."""
    factors: Tensor = torch.linalg.cholesky(shapes.inverse())
    return factors.contiguous()


NATURAL = whitening(natural_covariance())


def distances(differences: Tensor, whitenings: Tensor) -> Tensor:
    """Squared, for each row."""
    return (differences.unsqueeze(-2) @ whitenings).square().sum((-2, -1))


def log_density(squared: Tensor) -> Tensor:
    return -(TAILS + LENGTH) / 2 * (squared / TAILS).log1p()


def shape_of(residuals: Tensor, weights: Tensor, first: Tensor) -> Tensor:
    scatter = residuals.T * weights @ residuals + TRUST_IN_FIRST_SHAPE * first
    return scatter / (weights.sum() + TRUST_IN_FIRST_SHAPE)


def halve(points: Tensor, weights: Tensor) -> tuple[float, Tensor]:
    """The widest squared distance between two halves of a cloud, and who is in the smaller."""
    points = points - weights @ points / weights.sum()
    white = points @ NATURAL
    axes = torch.linalg.eigh(white.T * weights @ white)[1][:, -3:]
    tries = [_two_means(points, weights, side) for side in (white @ axes > 0).T]
    gap, side = max(tries, key=lambda one: one[0])
    return gap, side if 2 * side.sum() < len(side) else ~side


def _two_means(points: Tensor, weights: Tensor, side: Tensor) -> tuple[float, Tensor]:
    """Improve a division, measuring in the shape that its halves have in common."""
    for _ in range(5):
        shares = torch.stack([weights * ~side, weights * side])
        if (sizes := shares.sum(1)).min() < LEAST_HALF:
            return 0, side
        centres = shares @ points / sizes[:, None]
        step = centres[1] - centres[0]
        shape = shape_of(points - centres[side.long()], weights, natural_covariance())
        direction = torch.linalg.solve(shape, step)
        side = (points - centres.mean(0)) @ direction > 0
    by_chance = 2 * LENGTH * (1 / sizes).sum()
    return float(direction @ step - by_chance), side
