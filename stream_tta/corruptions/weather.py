"""Weather corruptions. Frost and spatter have files of their own."""

import numpy as np

from stream_tta.corruptions.draws import Draws
from stream_tta.corruptions.filters import (
    Field,
    grey,
    overlay_shape,
    streak,
    stretch,
    truncate,
    zoom,
)


def snow(
    x: Field,
    draws: Draws,
    mean: float,
    deviation: float,
    factor: float,
    threshold: float,
    radius: int,
    sigma: float,
    kept: float,
) -> Field:
    layer = zoom(mean + deviation * draws.normal((*overlay_shape(x), 1)), factor)
    flakes = truncate(255 * np.where(layer < threshold, 0, layer))
    flakes = stretch(streak(flakes, radius, sigma, draws.uniform((), -135, -45, stream=1)), x)
    whitened: Field = kept * x + (1 - kept) * np.maximum(x, 1.5 * grey(x) + 127.5)
    return whitened + flakes + flakes[:, ::-1, ::-1]


def fog(x: Field, draws: Draws, amount: float, decay: float) -> Field:
    height, width = overlay_shape(x)
    side = 1 << (max(height, width) - 1).bit_length()
    cloud = _diamond_square(draws.uniform((side, side), -1, 1), decay)[:, :height, :width, None]
    peak = x.max(axis=(1, 2, 3), keepdims=True)
    fogged: Field = (x + 255 * amount * stretch(cloud, x)) * peak / (peak + 255 * amount)
    return fogged


def _diamond_square(noise: Field, decay: float) -> Field:
    """Wrap-around height maps in [0, 1], from one draw in [-1, 1] for each cell."""
    heights = np.zeros_like(noise)
    spacing, roughness = noise.shape[1], 100.0
    while spacing >= 2:
        on, off = slice(0, None, spacing), slice(spacing // 2, None, spacing)
        corners = heights[:, on, on]
        across = corners + np.roll(corners, -1, 2)
        down = corners + np.roll(corners, -1, 1)
        centres = (across + np.roll(across, -1, 1)) / 4 + roughness**2 * noise[:, off, off]
        heights[:, off, off] = centres
        for rows, columns, ends, axis in ((on, off, across, 1), (off, on, down, 2)):
            around = ends + centres + np.roll(centres, 1, axis)
            heights[:, rows, columns] = around / 4 + roughness**2 * noise[:, rows, columns]
        spacing, roughness = spacing // 2, roughness / decay
    heights -= heights.min(axis=(1, 2), keepdims=True)
    heights /= heights.max(axis=(1, 2), keepdims=True)
    return heights


def brightness(x: Field, draws: Draws, amount: float) -> Field:
    """Raise HSV's value. Keeping hue and saturation means scaling all three channels alike."""
    value = x.max(axis=3, keepdims=True)
    shares = np.divide(x, value, out=np.ones_like(x), where=value > 0)
    brighter: Field = shares * np.minimum(value + 255 * amount, 255)
    return brighter
