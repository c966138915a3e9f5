"""Random numbers that are looked up and not drawn, so that any moment is as near as the first."""

import hashlib

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

Floats = NDArray[np.float64]
Whole = NDArray[np.int64]


def key_of(*parts: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest())


def uniform(key: int, counters: ArrayLike) -> Floats:
    """Strictly between 0 and 1, one for each counter. This is SplitMix64."""
    z = np.atleast_1d(counters).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(key)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        z = (z ^ (z >> np.uint64(shift))) * np.uint64(factor)
    numbers: Floats = (((z ^ (z >> np.uint64(31))) >> np.uint64(12)) + 0.5) / 2**52
    return numbers


def brownian(key: int, times: Floats) -> Floats:
    """A walk from 0 with a variance of 1 for each unit of time, by halving intervals around it."""
    span, node = 2.0**42, np.ones(len(times), np.int64)
    low, high = np.zeros(len(times)), np.full(len(times), span**0.5 * _normal(key, node[:1] - 1))
    while span > 1 / 64:
        middle = (low + high) / 2 + span**0.5 / 2 * _normal(key, node)
        span /= 2
        later = times >= span
        low, high = np.where(later, middle, low), np.where(later, high, middle)
        times, node = times - later * span, 2 * node + later
    walk: Floats = low + (high - low) * times / span
    return walk


def _normal(key: int, counters: Whole) -> Floats:
    numbers: Floats = special.ndtri(uniform(key, counters))
    return numbers
