"""Clean images under the simulator's faults, one after another, to calibrate on.

None of the benchmark's 15 corruptions is among them, so those stay a fair test.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_tta.corruptions.effects import EFFECTS, apply_effect
from stream_tta.images import Pixels
from stream_tta.methods.source_data import SourceData


class Segment(NamedTuple):
    faults: dict[str, float]
    """With their severities."""
    in_runs: bool = False
    """Whether each class's images come together."""


SEGMENTS = (
    Segment({}),
    Segment({"speckle_noise": 5}),
    Segment({"focus_drift": 4}, in_runs=True),
    Segment({"dust": 4}),
    Segment({"darkness": 4, "speckle_noise": 3}),
    Segment({"droplets": 3}, in_runs=True),
    Segment({"colour_drift": 5, "gain_drift": 3}),
    Segment({"gaussian_blur": 5}),
    Segment({}, in_runs=True),
    Segment({"hot_pixels": 5}),
    Segment({"smudges": 3}),
    Segment({"spatter": 5}, in_runs=True),
    Segment({"column_noise": 5}),
    Segment({"vignetting": 4, "dust": 2}),
    Segment({"speckle_noise": 4}, in_runs=True),
    Segment({"scratches": 4}),
    Segment({"saturate": 5, "gaussian_blur": 3}),
    Segment({"dead_pixels": 4}),
    Segment({"dust": 5, "smudges": 2}, in_runs=True),
    Segment({}),
)


def faulty_stream(
    images: SourceData, length: int, seed: int, *, runs: bool
) -> Iterator[tuple[Pixels, NDArray[np.int64]]]:
    """Each segment's frames, `length` at most, and their classes."""
    generator = np.random.default_rng(seed)
    for number, (faults, in_runs) in enumerate(SEGMENTS):
        chosen = generator.permutation(len(images.labels))[:length]
        labels = images.labels.numpy()
        if in_runs and runs:
            places = generator.permutation(labels.max() + 1)
            chosen = chosen[np.argsort(places[labels[chosen]], kind="stable")]
        levels = images.pixels(chosen.tolist()).astype(np.float32)
        for name in sorted(faults, key=EFFECTS.index):
            seeds = [(seed, number, index) for index in chosen.tolist()]
            levels = apply_effect(name, levels, faults[name], (seed, number), seeds)
        yield levels.astype(np.uint8), labels[chosen]
