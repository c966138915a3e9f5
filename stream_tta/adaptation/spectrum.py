"""A frame's spectrum: a few numbers that say much of the light and the lens, and need no model."""

from functools import cache

import torch
from torch import Tensor

RING_EDGES = (0.05, 0.1, 0.16, 0.22, 0.3, 0.38, 0.46, 0.55)
"""In cycles a pixel."""
RINGS = len(RING_EDGES) + 1
LENGTH = 2 * RINGS + 1
_ROUNDING = 1 / (12 * 255**2)
"""The power of rounding to 8 bits. Less than that means nothing."""


def spectrum(pixels: Tensor) -> Tensor:
    """Logarithms of the grey image's power in each ring, of the colour's, and of the brightness.

    It takes one frame, or a batch.
    """
    image = pixels.movedim(-1, -3) / 255
    window, averages = _window_and_rings(*image.shape[-2:])
    grey = image.mean(-3, keepdim=True)
    planes = torch.cat([grey, image - grey], -3)
    waves = torch.fft.rfft2((planes - planes.mean((-2, -1), keepdim=True)) * window)
    power = (waves.real.square() + waves.imag.square()).flatten(-2) @ averages
    rings = torch.cat([power[..., 0, :], power[..., 1:, :].mean(-2)], -1) + _ROUNDING
    return torch.cat([rings, grey.mean((-2, -1)) + 1 / 255], -1).log().double()


@cache
def _window_and_rings(height: int, width: int) -> tuple[Tensor, Tensor]:
    """A Hann window of unit power, and the matrix that averages over each ring."""
    window = torch.outer(*(torch.hann_window(side + 1)[1:] for side in (height, width)))
    radius = torch.hypot(torch.fft.fftfreq(height)[:, None], torch.fft.rfftfreq(width))
    members = torch.eye(RINGS)[torch.bucketize(radius.flatten(), torch.tensor(RING_EDGES))]
    return window / window.norm(), members / members.sum(0).clamp(min=1)


@cache
def natural_covariance() -> Tensor:
    """Roughly how spectra vary among photographs: neighbouring rings rise and fall together."""
    rings = torch.arange(RINGS, dtype=torch.float64)
    grey = 0.7 * 0.87 ** (rings[:, None] - rings).abs() + 0.04 * torch.eye(RINGS)
    grey[0, 0] += 0.4
    covariance: Tensor = torch.block_diag(grey, 2.5 * grey, grey.new_tensor(0.1))
    return covariance
