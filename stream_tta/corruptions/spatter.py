"""Spatter: drops of water or of mud. The water's steps are OpenCV's, which the benchmark uses."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from stream_tta.corruptions.draws import Draws
from stream_tta.corruptions.filters import Field, gaussian, in_channels_of, overlay_shape, stretch

_MUD, _WATER = (63, 42, 20), (175, 238, 238)
_RELIEF = np.array([(-2, -1, 0), (-1, 1, 1), (0, 1, 2)])
_FURTHEST = 20
_STEPS = {0: 0, 1: 1, 2: 1.4, 4: 2, 5: 2.1969, 8: 2.8}
"""The 5x5 approximation's length for a step, by its squared length."""


def spatter(
    x: Field,
    draws: Draws,
    mean: float,
    deviation: float,
    sigma: float,
    threshold: float,
    amount: float,
    mud: bool,
) -> Field:
    layers = gaussian(mean + deviation * draws.normal((*overlay_shape(x), 1)), sigma)
    layers[layers < threshold] = 0
    if mud:
        mask = gaussian((layers > 0).astype(np.float32), amount)
        mask = stretch(np.where(mask < 0.8, 0, mask), x)
        return x * (1 - mask) + mask * in_channels_of(x, _MUD)
    glints = np.stack([glints_of(np.floor(255 * one[..., 0].clip(0, 1))) for one in layers])
    return x + amount * stretch(glints[..., None], x) * in_channels_of(x, _WATER)


def glints_of(layer: Field) -> Field:
    """Light on the drops' rims, from 0 to 1."""
    depth = _equalised(np.floor(_box(_distance_to(edges_of(layer))) + 1e-4).astype(np.intp))
    relief = ndimage.correlate(depth, _RELIEF, mode="mirror").clip(0, 255)
    glints = layer * np.rint(_box(relief))
    scaled: Field = (glints / max(1, glints.max())).astype(np.float32)
    return scaled


def _box(field: Field) -> Field:
    blurred: Field = ndimage.uniform_filter(field, 3, mode="mirror")
    return blurred


def edges_of(layer: Field) -> NDArray[np.bool_]:
    """Canny's, with thresholds of 50 and 150 on the sum of Sobel's two gradients."""
    down, across = (ndimage.sobel(layer, axis, mode="nearest") for axis in (0, 1))
    strength = np.abs(down) + np.abs(across)
    padded, (height, width) = np.pad(strength, 1), layer.shape

    def peak(row: int, column: int) -> NDArray[np.bool_]:
        before, after = (padded[1 + s * row :, 1 + s * column :][:height, :width] for s in (-1, 1))
        beyond = strength > after if row and column else strength >= after
        found: NDArray[np.bool_] = (strength > before) & beyond
        return found

    slope = math.tan(math.pi / 8)
    ways = [np.abs(down) < slope * np.abs(across), slope * np.abs(down) > np.abs(across)]
    ridge = np.select([*ways, down * across < 0], [peak(0, 1), peak(1, 0), peak(1, -1)], peak(1, 1))
    strong, weak = ridge & (strength > 150), ridge & (strength > 50)
    edges: NDArray[np.bool_] = ndimage.binary_propagation(strong, np.ones((3, 3)), weak)
    return edges


def _distance_to(edges: NDArray[np.bool_]) -> Field:
    steps = np.array([[_STEPS[a * a + b * b] for a in range(-2, 3)] for b in range(-2, 3)])
    distance: Field = np.where(edges, 0.0, _FURTHEST)
    while True:
        nearer = ndimage.grey_erosion(distance, structure=-steps, mode="constant", cval=_FURTHEST)
        if np.allclose(nearer, distance):
            return distance
        distance = nearer


def _equalised(levels: NDArray[np.intp]) -> Field:
    below = np.bincount(levels.ravel()).cumsum()
    lowest = below[levels.min()]
    if lowest == levels.size:
        return levels.astype(np.float64)
    equal: Field = np.rint((below - lowest) * 255 / (levels.size - lowest))[levels]
    return equal
