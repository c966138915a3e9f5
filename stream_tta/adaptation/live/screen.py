"""Judges frames by their thumbnails, in which noise averages out, and by their fine detail."""

import math
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d, normalize

from stream_tta.adaptation.spectrum import RINGS

_SIDE = 8
_KEPT = 256
_BLACK = 10 / 255
_FLAT = 0.5 / 255
_NOISE = 1 / 255
_LIKENESS = 0.1
_FAINT = 2 * math.log(4 / 255)
"""The logarithm of the power of a sound camera's noise."""
_SAME_POWER = 0.3
_ENOUGH_FOR_BACKGROUND = 100


def thumbnails(images: Tensor) -> Tensor:
    """A row of grey values for each image."""
    return adaptive_avg_pool2d(images.mean(1), _SIDE).flatten(1)


def patterns(small: Tensor) -> Tensor:
    """Thumbnails without their brightness and contrast."""
    return normalize(small - small.mean(1, keepdim=True))


class Screen(nn.Module):
    """Finds frames with nothing new in them."""

    recent: Tensor
    rings: Tensor
    passed: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("recent", torch.full((_KEPT, _SIDE**2), -1.0))
        self.register_buffer("rings", torch.full((_KEPT, RINGS), _FAINT))
        self.register_buffer("passed", torch.tensor(0))

    def background(self) -> Tensor:
        """The pattern that the latest frames share: on a fixed camera, nearly all of it."""
        if self.passed < _ENOUGH_FOR_BACKGROUND:
            return torch.zeros(_SIDE**2)
        return patterns(self.recent[: self.passed]).mean(0)

    def fault(self, image: Tensor, spectrum: Tensor) -> Literal["blank", "repeated"] | None:
        """A frame with no fault is remembered, so a scene that changes slowly does get through."""
        thumbnail = thumbnails(image)[0].cpu()
        contrast = thumbnail.std().item()
        if contrast < _FLAT or thumbnail.max() < _BLACK:
            return "blank"
        rings = spectrum[:RINGS].clamp(min=_FAINT).float()
        alike = (self.recent - thumbnail).abs().amax(1) <= max(_NOISE, _LIKENESS * contrast)
        if (alike & ((self.rings - rings).abs().amax(1) <= _SAME_POWER)).any():
            return "repeated"
        self.recent[self.passed % _KEPT], self.rings[self.passed % _KEPT] = thumbnail, rings
        self.passed += 1
        return None
