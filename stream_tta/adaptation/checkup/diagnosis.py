"""Names what is wrong with a camera, in an operator's words.

The thresholds are natural logarithms of ratios to sound frames, so they hold at any resolution.
"""

import math
from itertools import groupby

import numpy as np

from stream_tta.adaptation.arrays import Array
from stream_tta.adaptation.checkup.appearance import Change
from stream_tta.adaptation.checkup.measures import (
    BLACK,
    BLOCKS,
    BRIGHTNESS,
    COLOUR,
    CONTRAST,
    GREY,
    GRID,
)

DIAGNOSES = (None, "blurred", "noisy", "dark", "washed out", "covered", "stuck", "changed")
"""Snapshots hold their numbers."""
FLAT_CONTRAST = 2 / 255
_UNLIT, _FLAT = math.log(6 / 255), math.log(FLAT_CONTRAST)
_STUCK_RUN, _STUCK_SHARE = 15, 0.3
_GRAINY = 4.5


def is_blank(measures: Array) -> Array:
    return measures[..., CONTRAST] < _FLAT


def diagnose_dead(measures: Array) -> str | None:
    """Of the latest frames, if they show nothing or nothing new. That needs no comparison."""
    if is_blank(typical := np.sort(measures, 0)[(len(measures) - 1) // 2]):
        return "dark" if typical[BRIGHTNESS] < _UNLIT else "covered"
    alike = (abs(np.diff(measures, axis=0)).max(1) < 1e-4).tolist()
    runs = [1 + len(list(run)) for same, run in groupby(alike) if same]
    stuck = sum(run for run in runs if run >= _STUCK_RUN) >= _STUCK_SHARE * len(measures)
    return "stuck" if stuck else None


def is_grainy(change: Change) -> bool:
    """Whether the frames have more noise in their colours than a sound camera's ever do."""
    return bool(change.gap[COLOUR][-1] > _GRAINY) and name_change(change) == "noisy"


def name_change(change: Change) -> str:
    """The first sign that is present decides."""
    gap = change.gap.tolist()
    grey, brighter = gap[GREY], gap[BRIGHTNESS] > 0.12 and gap[BLACK] > 0.03
    lost = max(grey[:2]) - min(grey[2:-1])  # of detail, against the coarsest shapes
    grain, faded = grey[-1] > 0.7 + max(0, grey[1]), -2 * gap[CONTRAST]
    signs = [
        ("covered", change.hidden > 0.15),
        ("dark", gap[BRIGHTNESS] < -0.35),
        ("noisy", gap[COLOUR][-1] > 2.8 and min(grey[4:]) > grey[1]),
        ("covered", change.marked > 0.5 and lost < 1.5 and grey[-1] < 3),
        ("covered", brighter and grain),  # by snow or frost, which is light and has a texture
        ("washed out", faded > max(0.45, lost / 3) or (brighter and lost < 1)),
        ("changed", gap[GRID] > max(0.7, lost / 3) or gap[BLOCKS] > max(0.25, lost / 3)),
        ("blurred", lost > 0.4),
        ("noisy", grain),
    ]
    return next((name for name, present in signs if present), "changed")
