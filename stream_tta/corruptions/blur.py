"""Blur corruptions."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from stream_tta.corruptions.draws import Draws
from stream_tta.corruptions.filters import Field, gaussian, scale_of, streak, truncate, zoom

LARGEST_DIRECT = 49
"""A kernel with more weights goes through the FFT."""


def gaussian_blur(x: Field, draws: Draws, sigma: float) -> Field:
    return gaussian(x, sigma * scale_of(x))


def defocus_blur(x: Field, draws: Draws, radius: float, sigma: float) -> Field:
    radius, sigma = radius * scale_of(x), sigma * scale_of(x)
    reach = max(8, int(radius))
    grid = np.arange(-reach, reach + 1) ** 2
    disc = (grid[:, None] + grid <= radius**2).astype(np.float64)
    # Mirroring at the grid's edge makes the widest kernels sum to over 1, as the benchmark's do.
    kernel = ndimage.gaussian_filter(
        disc / disc.sum(), sigma, mode="mirror", radius=1 + (radius > 8)
    )
    used = kernel.any(axis=0)
    kernel = kernel[used][:, used][None, :, :, None]
    if kernel.size <= LARGEST_DIRECT:
        blurred: Field = ndimage.correlate(x, kernel, mode="mirror")
        return blurred
    from scipy import signal  # it is slow to import

    margin = (used.sum() // 2,) * 2
    padded = np.pad(x.astype(np.float64), ((0, 0), margin, margin, (0, 0)), mode="reflect")
    each = [signal.fftconvolve(image, kernel[0], "valid", axes=(0, 1)) for image in padded]
    return np.stack(each).astype(np.float32)


def glass_blur(x: Field, draws: Draws, sigma: float, distance: int, passes: int) -> Field:
    sigma, distance = sigma * scale_of(x), max(1, round(distance * scale_of(x)))
    x = truncate(gaussian(x, sigma))
    for index in range(passes):
        offsets = np.floor(draws.uniform((2, *x.shape[1:3]), stream=index) * 2 * distance)
        x = copy_from_neighbours(x, offsets.astype(np.intp) - distance, distance)
    return gaussian(x, sigma)


def copy_from_neighbours(x: Field, offsets: NDArray[np.intp], distance: int) -> Field:
    """One pass of the benchmark's scan, given (N, 2, H, W) row and column offsets.

    The scan runs backwards and in place, so a pixel that copies a later one gets what that one
    has copied already. Following those chains to their ends does the whole pass at once.
    """
    count, height, width, channels = x.shape
    visited = np.zeros((height, width), bool)
    rows, columns = (slice(distance + 1, max(0, side - distance + 1)) for side in (height, width))
    visited[rows, columns] = True
    own = np.arange(count * height * width)
    source = own + ((offsets[:, 0] * width + offsets[:, 1]) * visited).ravel()
    end = np.maximum(source, own)
    while not np.array_equal(further := end[end], end):
        end = further
    copied: Field = x.reshape(-1, channels)[source[end]].reshape(x.shape)
    return copied


def motion_blur(x: Field, draws: Draws, radius: int, sigma: float) -> Field:
    scale = scale_of(x)
    return streak(x, max(1, round(radius * scale)), sigma * scale, draws.uniform((), -45, 45))


def zoom_blur(x: Field, draws: Draws, step: float, count: int) -> Field:
    total = x.copy()
    for index in range(count):
        total += zoom(x, 1 + index * step)
    return total / (count + 1)
