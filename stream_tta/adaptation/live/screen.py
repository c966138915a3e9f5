"""Judges frames by their thumbnails, in which noise averages out, and by their fine detail."""

import math
from typing import Literal

import numpy as np

from stream_tta.adaptation.arrays import Array, ArrayState, follow, mean
from stream_tta.adaptation.checkup.measures import THUMBNAIL
from stream_tta.adaptation.live.policy import LivePolicy
from stream_tta.adaptation.spectrum import RINGS


class Screen(ArrayState):
    """Finds frames with nothing new in them, and how much is new in the others."""

    def __init__(self, policy: LivePolicy) -> None:
        self._policy, self._faint = policy, 2 * math.log(policy.faint_detail)
        self.recent = np.full((policy.remembered_frames, THUMBNAIL**2), -1, np.float32)
        self.rings = np.full((policy.remembered_frames, RINGS), self._faint, np.float32)
        self.passed = 0
        self.unlikeness = np.zeros(2)
        """Lately, of a frame to the one before it, and to one from well before."""

    @property
    def variety(self) -> float:
        """About 1 if each frame is a scene of its own, however alike all are. Low for video."""
        near, far = self.unlikeness.tolist()
        return min(1.0, max(self._policy.least_variety, (near / far) ** 2 if far else 1))

    def fault(self, thumbnail: Array, spectrum: Array) -> Literal["blank", "repeated"] | None:
        """A frame with no fault is remembered, so a scene that changes slowly does get through."""
        policy, centred = self._policy, thumbnail - mean(thumbnail)
        contrast = math.sqrt(centred @ centred / (len(centred) - 1))
        if contrast < policy.flat_contrast or thumbnail.max() < policy.black_level:
            return "blank"
        rings = np.maximum(spectrum[:RINGS], self._faint).astype(np.float32)
        margin = max(policy.noise_level, policy.likeness * contrast)
        alike = (abs(self.recent - thumbnail) <= margin).all(1)
        if alike.any() and (abs(self.rings[alike] - rings) <= policy.same_power).all(1).any():
            return "repeated"
        if self.passed:
            places = np.maximum(0, self.passed - np.array([1, policy.scene_frames]))
            earlier = self.recent[places % len(self.recent)]
            correlations = np.corrcoef(thumbnail, earlier)[0, 1:]
            follow(self.unlikeness, 1 - correlations, policy.variety_rate)
        place = self.passed % len(self.recent)
        self.recent[place], self.rings[place] = thumbnail, rings
        self.passed += 1
        return None
