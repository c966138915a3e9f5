"""Judges frames by their thumbnails, in which noise averages out."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d

_SIDE = 8
_KEPT = 256
_BLACK = 10 / 255
_FLAT = 0.5 / 255
_NOISE = 1 / 255
_LIKENESS = 0.1


def thumbnails(images: Tensor) -> Tensor:
    """A row of grey values for each image."""
    return adaptive_avg_pool2d(images.mean(1), _SIDE).flatten(1)


class Screen(nn.Module):
    """Finds frames with nothing new in them."""

    recent: Tensor
    passed: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("recent", torch.full((_KEPT, _SIDE**2), -1.0))
        self.register_buffer("passed", torch.tensor(0))

    def fault(self, image: Tensor) -> Literal["blank", "repeated"] | None:
        """A frame with no fault is remembered, so a scene that changes slowly does get through."""
        thumbnail = thumbnails(image)[0].cpu()
        contrast = thumbnail.std().item()
        if contrast < _FLAT or thumbnail.max() < _BLACK:
            return "blank"
        if (self.recent - thumbnail).abs().amax(1).min() <= max(_NOISE, _LIKENESS * contrast):
            return "repeated"
        self.recent[self.passed % _KEPT] = thumbnail
        self.passed += 1
        return None
