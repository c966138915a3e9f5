"""What is measured in a frame to tell what is wrong with the camera. It takes no model."""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from scipy import linalg
from torch import Tensor
from torch.nn.functional import avg_pool2d

from stream_tta.adaptation.arrays import Array, mean, pooled
from stream_tta.adaptation.spectrum import LENGTH, RINGS, natural_covariance, planes_of, spectra_of

GREY, COLOUR = slice(RINGS), slice(RINGS, 2 * RINGS)
BRIGHTNESS, CONTRAST, BLACK, RED, BLUE, BLOCKS, GRID = range(LENGTH - 1, LENGTH + 6)
"""All are logarithms but the black level. `BLOCKS` is how far edges fall on JPEG's lines, and
`GRID` how far on any fixed lines, as they do in an enlarged image."""
MEASURES = GRID + 1
SIDE = 16
_BLOCK = 8
_VALUES_A_PART = 500_000
_FAINT_COLOUR = 2 * math.log(0.5 / 255)
_LEVEL = 1 / 255


class FrameMeasures(NamedTuple):
    """A row for each frame. They are taken once, for live mode and for the examiner."""

    spectra: Array
    measures: Array
    marks: Array
    """A small grey copy without its broad shading."""


def measure_frames(pixels: Array) -> FrameMeasures:
    """A large batch is shared out among threads, in parts that do not depend on their number."""
    parts = min(len(pixels), 1 + pixels.size // _VALUES_A_PART)
    if parts == 1:
        return _measure(pixels)
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        looks = pool.map(_measure, np.array_split(pixels, parts))
    return FrameMeasures._make(map(np.concatenate, zip(*looks, strict=True)))


def _measure(pixels: Array) -> FrameMeasures:
    count, planes = len(pixels), planes_of(pixels)
    spectra, grey, levels = spectra_of(planes), planes[:, 0], mean(planes, (2, 3))
    measures = np.zeros((count, MEASURES), np.float32)
    measures[:, :LENGTH] = spectra
    measures[:, COLOUR] = np.maximum(spectra[:, COLOUR], _FAINT_COLOUR)
    values, colours = grey.reshape(count, -1), np.log(levels + 4 * _LEVEL)
    measures[:, CONTRAST] = np.log(np.sqrt(mean((values - levels[:, :1]) ** 2, 1)) + _LEVEL)
    few = values[:, :: 1 + values.shape[1] // 4096]
    measures[:, BLACK] = np.partition(few, few.shape[1] // 20)[:, few.shape[1] // 20]
    measures[:, RED : BLUE + 1] = colours[:, 1::2] - colours[:, 2:3]
    across, down, shortest = _lines(grey), _lines(grey.mT), min(grey.shape[1:])
    if shortest >= _BLOCK + 2:
        measures[:, BLOCKS] = mean(across[:, 6::_BLOCK], 1) + mean(down[:, 6::_BLOCK], 1)
    if shortest > 3:
        measures[:, GRID] = np.log(mean(abs(across), 1) + mean(abs(down), 1) + 0.01)
    small = pooled(grey, SIDE)
    marks = small - avg_pool2d(torch.from_numpy(small), 5, 1, 2, count_include_pad=False).numpy()
    return FrameMeasures(spectra, measures, marks.reshape(count, -1))


def _lines(grey: Array) -> Array:
    """How much stronger the edges between each two columns are than those beside them."""
    edges = np.log(mean(abs(grey[..., 1:] - grey[..., :-1]), 1) + _LEVEL / 4)
    strengths: Array = edges[:, 1:-1] - (edges[:, 2:] + edges[:, :-2]) / 2
    return strengths


@cache
def usual_covariance() -> Tensor:
    """Roughly how the measures vary among photographs."""
    others = np.diag(np.square([0.35, 0.11, 0.15, 0.2, 0.25, 0.25]))
    return torch.from_numpy(linalg.block_diag(natural_covariance(), others))
