"""Judges frames by their thumbnails, in which noise averages out, and by their fine detail."""

import math
from typing import Literal

import numpy as np

from stream_tta.adaptation.arrays import Array, ArrayState, mean
from stream_tta.adaptation.checkup.measures import THUMBNAIL
from stream_tta.adaptation.spectrum import RINGS

_KEPT = 256
_BLACK = 10 / 255
_FLAT = 0.5 / 255
_NOISE = 1 / 255
_LIKENESS = 0.1
_FAINT = 2 * math.log(4 / 255)
"""The logarithm of the power of a sound camera's noise."""
_SAME_POWER = 0.3
_ENOUGH_FOR_BACKGROUND = 100


def patterns(thumbnails: Array) -> Array:
    """Without their brightness and contrast."""
    return unit_rows(thumbnails - thumbnails.mean(1, keepdims=True))


def unit_rows(rows: Array) -> Array:
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-8))


class Screen(ArrayState):
    """Finds frames with nothing new in them."""

    def __init__(self) -> None:
        self.recent = np.full((_KEPT, THUMBNAIL**2), -1, np.float32)
        self.rings = np.full((_KEPT, RINGS), _FAINT, np.float32)
        self.passed = 0

    def background(self) -> Array:
        """The pattern that the latest frames share: on a fixed camera, nearly all of it."""
        if self.passed < _ENOUGH_FOR_BACKGROUND:
            return np.zeros(THUMBNAIL**2, np.float32)
        return mean(patterns(self.recent[: self.passed]), 0)

    def fault(self, thumbnail: Array, spectrum: Array) -> Literal["blank", "repeated"] | None:
        """A frame with no fault is remembered, so a scene that changes slowly does get through."""
        centred = thumbnail - mean(thumbnail)
        contrast = math.sqrt(centred @ centred / (len(centred) - 1))
        if contrast < _FLAT or thumbnail.max() < _BLACK:
            return "blank"
        rings = np.maximum(spectrum[:RINGS], _FAINT).astype(np.float32)
        alike = (abs(self.recent - thumbnail) <= max(_NOISE, _LIKENESS * contrast)).all(1)
        if alike.any() and (abs(self.rings[alike] - rings) <= _SAME_POWER).all(1).any():
            return "repeated"
        self.recent[self.passed % _KEPT], self.rings[self.passed % _KEPT] = thumbnail, rings
        self.passed += 1
        return None
