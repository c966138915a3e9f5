"""Judges frames by their thumbnails, in which noise averages out, and by their fine detail."""

import math
from typing import Literal

import numpy as np

from stream_tta.adaptation.arrays import Array, follow, mean
from stream_tta.adaptation.live.policy import LivePolicy
from stream_tta.adaptation.spectrum import RINGS
from stream_tta.adaptation.stateful import Stateful, stored

_SIDE = 8
_UNMEASURED = 100
"""In place of a frame's rings. No frame's are like that."""


def _thumbnail_of(pixels: Array) -> Array:
    """In grey, from 0 to 1. The last rows and columns are left out, if they fill no cell."""
    if min(pixels.shape[:2]) < _SIDE:
        pixels = pixels.repeat(_SIDE, 0).repeat(_SIDE, 1)
    height, width = (side // _SIDE for side in pixels.shape[:2])
    rows = pixels[: _SIDE * height].reshape(_SIDE, height, -1)
    bands = np.add.reduce(rows, 1, np.min_scalar_type(255 * height))
    cells = np.add.reduce(bands[:, : _SIDE * width * 3].reshape(_SIDE**2, -1), 1)
    return np.asarray(cells / (255 * 3 * height * width), np.float32)


class FrameFilter(Stateful):
    """Finds frames with nothing new in them, and how much is new in the others."""

    _recent: Array = stored("recent")
    _rings: Array = stored("rings")
    _passed: int = stored("passed")
    _unlikeness: Array = stored("unlikeness")
    """Lately, of a frame to the one before it, and to one from well before."""

    def __init__(self, policy: LivePolicy) -> None:
        self._policy, self._faint = policy, 2 * math.log(policy.faint_detail)
        self._recent = np.full((policy.remembered_frames, _SIDE**2), -1, np.float32)
        self._rings = np.full((policy.remembered_frames, RINGS), self._faint, np.float32)
        self._passed, self._unlikeness = 0, np.zeros(2)

    @property
    def variety(self) -> float:
        """About 1 if each frame is a scene of its own, however alike all are. Low for video."""
        near, far = self._unlikeness.tolist()
        return min(1.0, max(self._policy.least_variety, (near / far) ** 2 if far else 1))

    def fault(self, pixels: Array, spectrum: Array | None) -> Literal["blank", "repeated"] | None:
        """A frame with no fault is remembered, so a scene that changes slowly does get through.

        Without a spectrum, the thumbnail alone decides.
        """
        policy, levels = self._policy, _thumbnail_of(pixels)
        centred = levels - mean(levels)
        contrast = math.sqrt(centred @ centred / (len(centred) - 1))
        if contrast < policy.flat_contrast or levels.max() < policy.black_level:
            return "blank"
        margin = max(policy.noise_level, policy.likeness * contrast)
        alike = np.flatnonzero(abs(self._recent[:, 0] - levels[0]) <= margin)
        alike = alike[(abs(self._recent[alike] - levels) <= margin).all(1)]
        rings = np.full(RINGS, _UNMEASURED, np.float32)
        if spectrum is not None:
            rings = np.maximum(spectrum[:RINGS], self._faint).astype(np.float32)
            alike = alike[(abs(self._rings[alike] - rings) <= policy.same_power).all(1)]
        if len(alike):
            return "repeated"
        if self._passed and spectrum is not None:
            places = np.maximum(0, self._passed - np.array([1, policy.scene_frames]))
            earlier = self._recent[places % len(self._recent)]
            correlations = np.corrcoef(levels, earlier)[0, 1:]
            follow(self._unlikeness, 1 - correlations, policy.variety_rate)
        place = self._passed % len(self._recent)
        self._recent[place], self._rings[place] = levels, rings
        self._passed += 1
        return None
