"""Checks that need no labels: of the frames that a model would learn from, and of the result."""

import math
from collections.abc import Mapping
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d

HEALTHY = 0.7
COLLAPSED = 0.4
"""A state between the two serves, but is none to return to."""

TRUSTED_DRIFT = 0.05
"""Further off than this, the frozen model's own answers say little of the classes."""

_TALLIED = 100
_SIDE = 8
_KEPT = 256
_BLACK = 10 / 255
_FLAT = 0.5 / 255
_NOISE = 1 / 255
_LIKENESS = 0.1


class Screen(nn.Module):
    """Finds frames with nothing new in them. It compares thumbnails, where noise averages out."""

    recent: Tensor
    passed: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("recent", torch.full((_KEPT, _SIDE**2), -1.0))
        self.register_buffer("passed", torch.tensor(0))

    def fault(self, image: Tensor) -> Literal["blank", "repeated"] | None:
        """A frame with no fault is remembered, so a scene that changes slowly does get through."""
        thumbnail = adaptive_avg_pool2d(image.mean(0, keepdim=True), _SIDE).flatten().cpu()
        contrast = thumbnail.std().item()
        if contrast < _FLAT or thumbnail.max() < _BLACK:
            return "blank"
        if (self.recent - thumbnail).abs().amax(1).min() <= max(_NOISE, _LIKENESS * contrast):
            return "repeated"
        self.recent[self.passed % _KEPT] = thumbnail
        self.passed += 1
        return None


class Tally(nn.Module):
    """Finds a model that gives one answer to frames in which the frozen model sees many classes."""

    counts: Tensor

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.register_buffer("counts", torch.zeros(2, classes, dtype=torch.int64))

    def collapsed(self, label: int, frozen_label: int) -> bool:
        """Count a frame. There is a verdict after every hundred."""
        self.counts[0, label] += 1
        self.counts[1, frozen_label] += 1
        if self.counts[0].sum() < _TALLIED:
            return False
        ours, frozen = (self.counts.amax(1) / _TALLIED).tolist()
        self.counts.zero_()
        # Strict, since blur alone can leave the frozen model with a quarter on a one-class camera.
        return bool(ours >= 0.95 and frozen <= 1 / self.counts.shape[1] + 0.1)


def finite(tensors: Mapping[str, Tensor]) -> bool:
    """In a few operations for all of them, and with one wait for the device."""
    floats = [t for t in tensors.values() if t.is_floating_point() and t.numel()]
    return bool(nn.utils.get_total_norm(floats, math.inf).isfinite())


def health(adapted: Tensor, frozen: Tensor) -> float:
    """How far a model's answers agree with the frozen weights', both given as logits.

    It is the frozen model's belief in those answers, on a scale from chance, at 0, to answers drawn
    from its own probabilities, at 1. So frames of which it is unsure count for little, and a sound
    model scores about 1 in any domain. One that gives a single answer, or random ones, scores 0.
    """
    belief = frozen.softmax(1)
    beyond_chance = belief - belief.mean(0)
    ours = beyond_chance.gather(1, adapted.argmax(1, keepdim=True)).sum()
    return (ours / (beyond_chance * belief).sum().clamp(min=1e-6)).item()
