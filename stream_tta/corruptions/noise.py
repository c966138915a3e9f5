"""Noise corruptions."""

from functools import cache

import numpy as np
from scipy import special

from stream_tta.corruptions.draws import Draws
from stream_tta.corruptions.filters import Field


def gaussian_noise(x: Field, draws: Draws, sigma: float) -> Field:
    return x + 255 * sigma * draws.normal(x.shape[1:])


def speckle_noise(x: Field, draws: Draws, sigma: float) -> Field:
    return x + x * sigma * draws.normal(x.shape[1:])


def shot_noise(x: Field, draws: Draws, photons: int) -> Field:
    """Poisson noise, by inverting its distribution, so that all severities share their draws."""
    levels = x.astype(np.intp)
    chances = levels + draws.uniform(x.shape[1:]).astype(np.float64)
    counts = np.searchsorted(_poisson_table(photons), chances, side="right") - levels * photons
    return (counts * 255 / photons).astype(np.float32)


@cache
def _poisson_table(photons: int) -> Field:
    """For each grey level in turn, that level plus P(count <= k), for every k below white."""
    levels = np.arange(256)[:, None]
    table: Field = levels + special.pdtr(np.arange(photons), levels / 255 * photons)
    return table.ravel()


def impulse_noise(x: Field, draws: Draws, amount: float) -> Field:
    chance = draws.uniform(x.shape[1:])
    return np.where(chance < amount / 2, 0, np.where(chance >= 1 - amount / 2, 255, x))
