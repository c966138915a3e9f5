"""Blur corruptions."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from stream_tta.corruptions.draws import Draws
from stream_tta.corruptions.filters import Field, gaussian, streak, truncate, zoom


def defocus_blur(x: Field, draws: Draws, radius: float, sigma: float) -> Field:
    reach = max(8, int(radius))
    grid = np.arange(-reach, reach + 1) ** 2
    disc = (grid[:, None] + grid <= radius**2).astype(np.float64)
    # Mirroring at the grid's edge makes the widest kernels sum to over 1, as the benchmark's do.
    kernel = ndimage.gaussian_filter(
        disc / disc.sum(), sigma, mode="mirror", radius=1 + (radius > 8)
    )
    used = kernel.any(axis=0)
    blurred: Field = ndimage.correlate(x, kernel[used][:, used][None, :, :, None], mode="mirror")
    return blurred


def glass_blur(x: Field, draws: Draws, sigma: float, distance: int, passes: int) -> Field:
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
    visited[distance + 1 : height - distance + 1, distance + 1 : width - distance + 1] = True
    own = np.arange(count * height * width)
    source = own + ((offsets[:, 0] * width + offsets[:, 1]) * visited).ravel()
    end = np.maximum(source, own)
    while not np.array_equal(further := end[end], end):
        end = further
    copied: Field = x.reshape(-1, channels)[source[end]].reshape(x.shape)
    return copied


def motion_blur(x: Field, draws: Draws, radius: int, sigma: float) -> Field:
    return streak(x, radius, sigma, draws.uniform((), -45, 45))


def zoom_blur(x: Field, draws: Draws, step: float, count: int) -> Field:
    total = x.copy()
    for index in range(count):
        total += zoom(x, 1 + index * step)
    return total / (count + 1)
