"""A frame's spectrum: a few numbers that say much of the light and the lens, and need no model."""

from functools import cache

import numpy as np
from scipy import fft, linalg

from stream_tta.adaptation.arrays import Array, mean

RING_EDGES = (0.05, 0.1, 0.16, 0.22, 0.3, 0.38, 0.46, 0.55)
"""In cycles a pixel."""
RINGS = len(RING_EDGES) + 1
LENGTH = 2 * RINGS + 1
_ROUNDING = 1 / (12 * 255**2)
"""The power of rounding to 8 bits. Less than that means nothing."""


def planes_of(pixels: Array) -> Array:
    """A batch of frames as grey, red, green and blue, from 0 to 1: (frames, 4, height, width)."""
    planes = np.empty((len(pixels), 4, *pixels.shape[1:3]), np.float32)
    np.divide(pixels.transpose(0, 3, 1, 2), np.float32(255), out=planes[:, 1:])
    planes[:, 0] = mean(planes[:, 1:], 1)
    return planes


def spectra_of(planes: Array) -> Array:
    """Logarithms of the grey image's power in each ring, of the colour's, and of the brightness."""
    window, averages = _window_and_rings(*planes.shape[2:])
    levels = mean(planes, (2, 3))
    centred = planes - levels[:, :, None, None]
    centred[:, 1:] -= centred[:, :1]
    centred *= window
    waves = fft.rfft2(centred).reshape(len(planes), 4, -1)
    power = waves.real**2 + waves.imag**2
    power[:, 1] = mean(power[:, 1:], 1)
    # Unlike a matrix product, this starts no threads.
    rings = np.einsum("npk,rk->npr", power[:, :2], averages).reshape(len(planes), -1)
    spectra: Array = np.concatenate([rings + _ROUNDING, levels[:, :1] + 1 / 255], 1, dtype=float)
    return np.log(spectra, out=spectra)


@cache
def _window_and_rings(height: int, width: int) -> tuple[Array, Array]:
    """A Hann window of unit power, and the matrix that averages over each ring."""
    window = np.outer(*(np.hanning(side + 2)[1:-1] for side in (height, width)))
    radius = np.hypot(fft.fftfreq(height)[:, None], fft.rfftfreq(width)).astype(np.float32)
    rings = np.searchsorted(np.array(RING_EDGES, np.float32), radius.ravel())
    members = np.arange(RINGS)[:, None] == rings
    averages = members / members.sum(1, keepdims=True).clip(min=1)
    return (window / np.sqrt((window**2).sum())).astype(np.float32), averages.astype(np.float32)


@cache
def natural_covariance() -> Array:
    """Roughly how spectra vary among photographs: neighbouring rings rise and fall together."""
    rings = np.arange(RINGS)
    grey = 0.7 * 0.87 ** abs(rings[:, None] - rings) + 0.04 * np.eye(RINGS)
    grey[0, 0] += 0.4
    covariance: Array = linalg.block_diag(grey, 2.5 * grey, 0.1)
    return covariance
