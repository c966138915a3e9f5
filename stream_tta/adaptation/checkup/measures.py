"""What is measured in a frame to tell what is wrong with the camera. It takes no model."""

import math
from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, avg_pool2d

from stream_tta.adaptation.spectrum import LENGTH, RINGS, natural_covariance, spectrum

GREY, COLOUR = slice(RINGS), slice(RINGS, 2 * RINGS)
BRIGHTNESS, CONTRAST, BLACK, RED, BLUE, BLOCKS, GRID = range(LENGTH - 1, LENGTH + 6)
"""All are logarithms but the black level. `BLOCKS` is how far edges fall on JPEG's lines, and
`GRID` how far on any fixed lines, as they do in an enlarged image."""
MEASURES = GRID + 1
SIDE = 16
_FAINT_COLOUR = 2 * math.log(0.5 / 255)
_LEVEL = 1 / 255


def measure(pixels: Tensor) -> tuple[Tensor, Tensor]:
    """Each frame's measures, and its marks: a small grey copy without its broad shading."""
    rings = spectrum(pixels).float()
    rings[:, COLOUR].clamp_(min=_FAINT_COLOUR)
    images = pixels.movedim(-1, 1) / 255
    grey, colours = images.mean(1), (images.mean((2, 3)) + 4 * _LEVEL).log()
    values = grey.flatten(1)
    few = values[:, :: 1 + values.shape[1] // 4096]
    black = few.kthvalue(1 + few.shape[1] // 20).values
    across, down = _lines(grey), _lines(grey.mT)
    others = [
        (values.std(1, correction=0) + _LEVEL).log(),
        black,
        colours[:, 0] - colours[:, 1],
        colours[:, 2] - colours[:, 1],
        across[:, 6::8].mean(1) + down[:, 6::8].mean(1),
        (across.abs().mean(1) + down.abs().mean(1) + 0.01).log(),
    ]
    small = adaptive_avg_pool2d(grey[:, None], SIDE)
    marks = small - avg_pool2d(small, 5, 1, 2, count_include_pad=False)
    return torch.cat([rings, torch.stack(others, 1).nan_to_num()], 1), marks.flatten(1)


def _lines(grey: Tensor) -> Tensor:
    """How much stronger the edges between each two columns are than those beside them."""
    edges = (grey.diff().abs().mean(1) + _LEVEL / 4).log()
    return edges[:, 1:-1] - (edges[:, 2:] + edges[:, :-2]) / 2


@cache
def usual_covariance() -> Tensor:
    """Roughly how the measures vary among photographs."""
    others = torch.tensor([0.35, 0.11, 0.15, 0.2, 0.25, 0.25]).square().diag()
    covariance: Tensor = torch.block_diag(natural_covariance(), others.double())
    return covariance
