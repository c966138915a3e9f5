"""The geometry of clouds of spectra. A cloud's shape is what the scene alone varies within it."""

import numpy as np
from scipy.linalg import lapack

from stream_tta.adaptation.arrays import Array
from stream_tta.adaptation.spectrum import LENGTH, natural_covariance

TRUST_IN_FIRST_SHAPE = 20
"""The shape that a cloud starts in counts for so many frames."""
TAILS = 8
"""The degrees of freedom of Student's t. With heavy tails, a single odd frame proves little."""
LEAST_HALF = 12


def whitening(shape: Array) -> Array:
    """What turns differences of spectra into units of a shape: its inverse's Cholesky factor."""
    # In reverse order, the shape's own factor needs only a triangular inverse.
    inverse: Array = lapack.dtrtri(np.linalg.cholesky(shape[::-1, ::-1]), lower=True)[0]
    return inverse.T[::-1, ::-1].copy()


NATURAL = whitening(natural_covariance())


def distances(differences: Array, whitenings: Array) -> Array:
    """Squared, for each row."""
    white = (differences[..., None, :] @ whitenings)[..., 0, :]
    return np.asarray(np.vecdot(white, white))


def log_density(squared: Array) -> Array:
    return -(TAILS + LENGTH) / 2 * np.log1p(squared / TAILS)


def shape_of(residuals: Array, weights: Array, first: Array) -> Array:
    scatter = residuals.T * weights @ residuals + TRUST_IN_FIRST_SHAPE * first
    return np.asarray(scatter / (weights.sum() + TRUST_IN_FIRST_SHAPE))


def halve(points: Array, weights: Array) -> tuple[float, Array]:
    """The widest squared distance between two halves of a cloud, and who is in the smaller."""
    points = points - np.average(points, 0, weights)
    white = points @ NATURAL
    axes = np.linalg.eigh(white.T * weights @ white)[1][:, -3:]
    tries = [_two_means(points, weights, side) for side in (white @ axes > 0).T]
    gap, side = max(tries, key=lambda one: one[0])
    return gap, side if 2 * side.sum() < len(side) else ~side


def _two_means(points: Array, weights: Array, side: Array) -> tuple[float, Array]:
    """Improve a division, measuring in the shape that its halves have in common."""
    for _ in range(5):
        shares = np.array([weights * ~side, weights * side])
        if (sizes := shares.sum(1)).min() < LEAST_HALF:
            return 0, side
        centres = shares @ points / sizes[:, None]
        step = centres[1] - centres[0]
        shape = shape_of(points - centres[side.astype(int)], weights, natural_covariance())
        direction = np.linalg.solve(shape, step)
        side = np.vecdot(points - centres.mean(0), direction) > 0
    by_chance = 2 * LENGTH * (1 / sizes).sum()
    return float(direction @ step - by_chance), side
