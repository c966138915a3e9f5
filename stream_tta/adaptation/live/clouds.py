"""The geometry of clouds of spectra. A cloud's shape is what the scene alone varies within it."""

import numpy as np
from scipy.linalg import lapack

from stream_tta.adaptation.arrays import Array
from stream_tta.adaptation.live.policy import LivePolicy
from stream_tta.adaptation.spectrum import LENGTH, natural_covariance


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


def log_density(squared: Array, tails: float) -> Array:
    return -(tails + LENGTH) / 2 * np.log1p(squared / tails)


def shape_of(residuals: Array, weights: Array, first: Array, first_frames: float) -> Array:
    scatter = residuals.T * weights @ residuals + first_frames * first
    return np.asarray(scatter / (weights.sum() + first_frames))


def halve(points: Array, weights: Array, policy: LivePolicy) -> tuple[float, Array]:
    """The widest squared distance between two halves of a cloud, and who is in the smaller."""
    points = points - np.average(points, 0, weights)
    white = points @ NATURAL
    axes = np.linalg.eigh(white.T * weights @ white)[1][:, -3:]
    tries = [_two_means(points, weights, side, policy) for side in (white @ axes > 0).T]
    gap, side = max(tries, key=lambda one: one[0])
    return gap, side if 2 * side.sum() < len(side) else ~side


def _two_means(
    points: Array, weights: Array, side: Array, policy: LivePolicy
) -> tuple[float, Array]:
    """Improve a division, measuring in the shape that its halves have in common."""
    for _ in range(5):
        shares = np.array([weights * ~side, weights * side])
        if (sizes := shares.sum(1)).min() < policy.least_half:
            return 0, side
        centres = shares @ points / sizes[:, None]
        step = centres[1] - centres[0]
        residuals = points - centres[side.astype(int)]
        shape = shape_of(residuals, weights, natural_covariance(), policy.first_shape_frames)
        direction = np.linalg.solve(shape, step)
        side = np.vecdot(points - centres.mean(0), direction) > 0
    by_chance = 2 * LENGTH * (1 / sizes).sum()
    return float(direction @ step - by_chance), side
