"""Image operations that several corruptions use.

None mixes the images of a batch or goes through BLAS, so a result is the same in any batch.
"""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

Field = NDArray[np.floating[Any]]
"""Floats of shape (N, H, W, C). Images are on the scale 0 to 255."""


SMALL, LARGE = 32, 224
"""The sides of CIFAR-C's images and of ImageNet-C's."""


def benchmark_size(side: int) -> int:
    """The one at which images of this side are corrupted."""
    return SMALL if side <= 2 * SMALL else LARGE


def side_of(x: Field) -> float:
    """The short side or, of a long strip, a quarter of the long one."""
    height, width = x.shape[1:3]
    return float(max(min(height, width), max(height, width) / 4))


def is_small(x: Field) -> bool:
    """Whether CIFAR-C's constants apply, and not ImageNet-C's."""
    return side_of(x) <= 2 * SMALL


def scale_of(x: Field) -> float:
    """The factor on that benchmark's lengths, so that a severity looks alike at any size."""
    return side_of(x) / (SMALL if is_small(x) else LARGE)


def overlay_shape(x: Field) -> tuple[int, int]:
    """The height and width at which to draw what is then stretched over the images."""
    height, width = (max(1, round(side / scale_of(x))) for side in x.shape[1:3])
    return height, width


def stretch(layer: Field, x: Field) -> Field:
    """Bring a layer to the images' height and width."""
    if layer.shape[1:3] == x.shape[1:3]:
        return layer
    factors = (1, x.shape[1] / layer.shape[1], x.shape[2] / layer.shape[2], 1)
    stretched: Field = ndimage.zoom(layer, factors, order=1, mode="nearest", grid_mode=True)
    return stretched


def grey(x: Field) -> Field:
    """Luma, in one channel."""
    if x.shape[-1] == 1:
        return x
    luma: Field = 0.299 * x[..., :1] + 0.587 * x[..., 1:2] + 0.114 * x[..., 2:]
    return luma


def in_channels_of(x: Field, colours: ArrayLike) -> Field:
    """RGB, or its luma if the images are grey."""
    rgb = np.asarray(colours, np.float32)
    return grey(rgb) if x.shape[3] == 1 else rgb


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
        positions = (side - kept) // 2 + outputs * (kept - 1) / max(1, enlarged - 1)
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
