"""Measures only some of a sound camera's frames, since that costs more than a GPU's pass.

A control chart watches a few rows of every frame, and ends the sampling soon after they change. A
slower change is found by the frozen model's drift, which has every frame too.
"""

import numpy as np

from stream_tta.adaptation.arrays import Array
from stream_tta.adaptation.checkup.diagnosis import FLAT_CONTRAST
from stream_tta.adaptation.live.policy import LivePolicy
from stream_tta.adaptation.stateful import Stateful, stored

_ROWS, _FEATURES = 16, 6
_FAINT = 0.1
"""Added to a power, in squared levels of 255."""
_FLAT = np.log((255 * FLAT_CONTRAST) ** 2 + _FAINT)


def _features_of(pixels: Array) -> Array:
    """Logarithms of green's variance, mean, darkest level and sharpness, and of colour's grain."""
    rows = pixels[:: max(1, len(pixels) // _ROWS)].reshape(-1, 3).T[:2]
    both = rows.astype(np.float32, order="C")
    green, (red_slopes, slopes) = both[1], both[:, 1:] - both[:, :-1]
    centred = green - (level := green.sum() / len(green))
    variance, slope, bend, grain = (
        float(one @ one) / len(green) + _FAINT
        for one in (centred, slopes, slopes[1:] - slopes[:-1], red_slopes - slopes)
    )
    shades = variance, level + 1, green.min() + 20
    features: Array = np.log([*shades, slope / variance, bend / slope, grain / slope])
    return features


class Sampler(Stateful):
    _chart: Array = stored("chart")
    """The last features, their quick and slow averages, and the usual square of those two's gap."""
    _frames: int = stored("frames")
    _alert_until: int = stored("alert_until")
    _skipped: int = stored("skipped")

    def __init__(self, policy: LivePolicy) -> None:
        self._policy, self._chart = policy, np.zeros((4, _FEATURES))
        self._frames, self._alert_until, self._skipped = 0, policy.unsampled_frames, 0

    def count(self, pixels: Array, *, sound: bool) -> int:
        """The number of frames that this one is to be measured for, or 0.

        One that may be blank or stuck is always measured.
        """
        features = _features_of(pixels)
        suspect = features[0] < _FLAT or (features == self._chart[0]).all()
        self._watch(features)
        self._skipped += 1
        calm = sound and not suspect and self._frames > self._alert_until
        if calm and self._skipped < self._policy.sampling_period:
            return 0
        frames, self._skipped = self._skipped, 0
        return frames if calm else 1

    def _watch(self, features: Array) -> None:
        policy, (last, quick, slow, usual) = self._policy, self._chart
        self._frames += 1
        slow_rate = max(policy.slow_rate, 1 / self._frames)
        last[:] = features
        quick += max(policy.quick_rate, slow_rate) * (features - quick)
        slow += slow_rate * (features - slow)
        gap = np.square(quick - slow)
        if (gap > policy.alarm * usual).any():
            self._alert_until = max(self._alert_until, self._frames + policy.alert_frames)
        if self._frames > policy.unsampled_frames:  # so that a change does not soon count as usual
            gap = np.where(gap > policy.alarm * usual, 2 * usual + 1e-8, gap)
        usual += slow_rate * (gap - usual)
