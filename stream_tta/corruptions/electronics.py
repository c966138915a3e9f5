"""Faults of an image sensor. Like the lens's, they are plausible and take a fixed pattern."""

import numpy as np
from numpy.random import Generator

from stream_tta.corruptions.filters import Field, in_channels_of

_FAILED = 0.006
"""The share of the pixels that fails with each step of severity."""


def hot_pixels(x: Field, pattern: Generator, severity: float) -> Field:
    """Most leak in one channel."""
    failed = _failed(x, pattern, severity)
    leak = 255 * pattern.random((*x.shape[1:3], 3)) ** 3
    leak *= 255 / leak.max(axis=2, keepdims=True)
    return x + failed * (leak if x.shape[3] == 3 else 255)


def dead_pixels(x: Field, pattern: Generator, severity: float) -> Field:
    return x * (1 - _failed(x, pattern, severity))


def _failed(x: Field, pattern: Generator, severity: float) -> Field:
    """From 0 to 1. A pixel goes over half a step of severity."""
    return (2 * (severity - pattern.random((*x.shape[1:3], 1)) / _FAILED)).clip(0, 1)


def column_noise(x: Field, pattern: Generator, severity: float) -> Field:
    """Each column's amplifier has its own gain and offset."""
    gain, offset = severity * pattern.standard_normal((2, x.shape[2], 1))
    striped: Field = x * (1 + 0.025 * gain) + 3 * offset
    return striped


def colour_drift(x: Field, pattern: Generator, severity: float) -> Field:
    """The white balance moves towards one hue."""
    cast = np.cos(pattern.uniform(0, 2 * np.pi) + np.arange(3) * 2 * np.pi / 3)
    return x * in_channels_of(x, np.exp(0.09 * severity * cast))


def gain_drift(x: Field, pattern: Generator, severity: float) -> Field:
    """The gain rises or falls, and the black level rises."""
    way = pattern.choice((-1, 1)) * pattern.uniform(0.7, 1)
    drifted: Field = x * np.exp(0.14 * severity * way) + pattern.uniform(2, 5) * severity
    return drifted
