"""All that can happen to a frame, in the order in which light and signal meet it."""

from collections.abc import Callable, Sequence

import numpy as np

from stream_tta.corruptions import EVERY, before_storing, electronics, lens
from stream_tta.corruptions.draws import Draws
from stream_tta.corruptions.filters import Field

STAGES = {
    "scene": ("elastic_transform", "snow", "fog", "contrast", "brightness", "darkness"),
    "lens surface": ("frost", "spatter", "droplets", "dust", "smudges"),
    "optics": (
        *("scratches", "glass_blur", "defocus_blur", "gaussian_blur", "focus_drift"),
        *("zoom_blur", "motion_blur", "vignetting"),
    ),
    "sensor": (
        *("shot_noise", "speckle_noise", "gain_drift", "column_noise", "gaussian_noise"),
        *("impulse_noise", "hot_pixels", "dead_pixels", "colour_drift", "saturate"),
        *("stuck_frames", "dropped_frames"),
    ),
    "codec": ("pixelate", "jpeg_compression"),
}
EFFECTS = tuple(name for stage in STAGES.values() for name in stage)

FAULTS: dict[str, Callable[[Field, np.random.Generator, float], Field]] = {
    fault.__name__: fault
    for fault in (
        *(lens.darkness, lens.dust, lens.smudges, lens.scratches, lens.droplets),
        *(lens.focus_drift, lens.vignetting, electronics.hot_pixels, electronics.dead_pixels),
        *(electronics.column_noise, electronics.colour_drift, electronics.gain_drift),
    )
}


def apply_effect(
    name: str, x: Field, severity: float, pattern: Sequence[int], seeds: Sequence[Sequence[int]]
) -> Field:
    """A fault follows `pattern`, and a corruption each frame's own seed. Levels stay whole.

    Stuck and dropped frames change no pixel.
    """
    if severity and name in FAULTS:
        changed = FAULTS[name](x, np.random.default_rng(pattern), severity)
        return changed.clip(0, 255).round().astype(np.float32)
    if severity and name in EVERY:
        return before_storing(name, x, Draws(seeds), severity).astype(np.float32)
    return x
