"""Image operations that several corruptions use.

None mixes the images of a batch or goes through BLAS, so a result is the same in any batch.
"""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import ndimage

Field = NDArray[np.floating[Any]]
"""Floats of shape (N, H, W, C). Images are on the scale 0 to 255."""


def truncate(x: Field) -> Field:
    """What storing as 8 bits leaves: the benchmark cuts fractions off, and does not round."""
    whole: Field = np.floor(x.clip(0, 255))
    return whole


def gaussian(x: Field, sigma: float, *, reach: float = 4, borders: str = "nearest") -> Field:
    """Blur each channel, out to `reach` deviations. Borders are SciPy's modes."""
    blurred: Field = ndimage.gaussian_filter(x, sigma, mode=borders, truncate=reach, axes=(1, 2))
    return blurred


def zoom(x: Field, factor: float) -> Field:
    """Enlarge about the centre, bilinearly, and keep the size."""
    for axis in (1, 2):
        side = x.shape[axis]
        kept = math.ceil(side / factor)
        enlarged = round(kept * factor)
        outputs = np.arange(side) + (enlarged - side) // 2
        positions = (side - kept) // 2 + outputs * (kept - 1) / (enlarged - 1)
        before = positions.astype(np.intp)
        weights = (positions - before).astype(np.float32).reshape(-1, *[1] * (3 - axis))
        first = x.take(before, axis)
        x = first + weights * (x.take(before + 1, axis, mode="clip") - first)
    return x


def streak(x: Field, radius: int, sigma: float, degrees: Field) -> Field:
    """ImageMagick's one-sided motion blur, at one angle for each image.

    The result is truncated to 8 bits: the official generator's motion blur darkens an image by half
    a level on average, which rounding would not.
    """
    reach = 2 * radius
    weights = np.exp(-(np.arange(reach + 1) ** 2) / (2 * sigma**2))
    padded = np.pad(x, ((0, 0), (reach, reach), (reach, reach), (0, 0)), mode="edge")
    shifted = sliding_window_view(padded, (1, *x.shape[1:]))[:, :, :, 0, 0]
    angles = np.radians(degrees.astype(np.float64))
    total = np.zeros_like(x)
    for tap, weight in enumerate((weights / weights.sum()).tolist()):
        rows = np.ceil(tap * np.sin(angles) - 0.5).astype(np.intp)
        columns = np.ceil(tap * np.cos(angles) - 0.5).astype(np.intp)
        total += weight * shifted[np.arange(len(x)), reach + rows, reach + columns]
    return truncate(total + 1e-3)  # the margin keeps a flat area at its level


def sample(x: Field, rows: Field, columns: Field, borders: str) -> Field:
    """Read each image bilinearly at its own (N, H, W) positions. Borders are SciPy's modes."""
    result = np.empty_like(x)
    for image, out, *positions in zip(x, result, rows, columns, strict=True):
        for channel in range(x.shape[3]):
            out[..., channel] = ndimage.map_coordinates(
                image[..., channel], positions, order=1, mode=borders
            )
    return result
