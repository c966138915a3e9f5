"""Frost, as an approximation.

The benchmark overlays photographs of frosted glass. We draw panes of our own that have those
photographs' sizes, mean colours and deviations, and overlay them in the same way. The balance of
fine and coarse detail is set so that they trouble a CIFAR ResNet about as much as the photographs.
"""

import math
from functools import cache

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from stream_tta.corruptions.draws import Draws
from stream_tta.corruptions.filters import Field, in_channels_of, is_small, overlay_shape, stretch

# Width, height, mean colour, and deviation over all elements.
_PANES = (
    (900, 600, (78, 149, 166), 43),
    (560, 315, (201, 205, 214), 23),
    (560, 315, (201, 205, 214), 23),
    (527, 350, (138, 153, 165), 31),
    (660, 495, (112, 123, 135), 44),
)
_SHRINK = 5
"""For 32-pixel images the benchmark keeps every fifth row and column."""


def frost(x: Field, draws: Draws, kept: float, amount: float) -> Field:
    height, width = overlay_shape(x)
    stride = _SHRINK if is_small(x) else 1
    crops = []
    for choice, down, across in draws.uniform((3,)).tolist():
        pane = _pane(int(choice * len(_PANES)))[stride // 2 :: stride, stride // 2 :: stride]
        if height > len(pane) or width > pane.shape[1]:
            pane = np.pad(pane, ((0, height), (0, width), (0, 0)), mode="reflect")
        top, left = int(down * (pane.shape[0] - height)), int(across * (pane.shape[1] - width))
        crops.append(pane[top : top + height, left : left + width])
    return kept * x + amount * stretch(in_channels_of(x, np.stack(crops)), x)


@cache
def _pane(index: int) -> Field:
    """Feathery crystals and fine grain over an uneven haze."""
    width, height, colour, deviation = _PANES[index]
    rng = np.random.default_rng(index)

    def cloud(sigma: float) -> Field:
        return _standardise(ndimage.gaussian_filter(rng.standard_normal((height, width)), sigma))

    crystals = _standardise(ndimage.gaussian_filter(_crystals(width, height, rng), 0.9))
    pattern = _standardise(crystals + 0.5 * cloud(40) + 0.3 * cloud(8) + 0.4 * cloud(1))
    # The spread between the channels' means is part of the deviation already.
    spread = math.sqrt(deviation**2 - np.var(colour))
    pane: Field = np.array(colour) + spread * pattern[..., None]
    return pane.clip(0, 255).astype(np.float32)


def _crystals(width: int, height: int, rng: np.random.Generator) -> Field:
    canvas = Image.new("L", (width, height))
    pen = ImageDraw.Draw(canvas)

    def needle(start: complex, way: complex, shade: int, thickness: int) -> None:
        end = start + way
        pen.line((start.real, start.imag, end.real, end.imag), shade, thickness)

    for _ in range(width * height // 900):
        root = complex(rng.uniform(0, width), rng.uniform(0, height))
        stem = rng.uniform(20, 80) * np.exp(1j * rng.uniform(0, 2 * math.pi))
        shade = int(rng.integers(90, 256))
        needle(root, stem, shade, 2)
        for along in rng.uniform(0.1, 0.9, 10):
            turn = np.exp(1j * rng.choice((-1, 1)) * math.pi / 3)
            needle(root + along * stem, 0.35 * (1 - along) * stem * turn, shade, 1)
    return np.asarray(canvas, np.float64)


def _standardise(field: Field) -> Field:
    standard: Field = (field - field.mean()) / field.std()
    return standard
