"""The drift and the diagnosis of 200 frames that follow 300 clean ones.

python benchmarks/drift_readings.py --bundle BUNDLE --data test.npz
"""

import numpy as np

from stream_tta import Adapter, ModelSettings, corrupt, launch
from stream_tta.corruptions import BENCHMARK

FRAMES, PAST = 200, 300


class Settings(ModelSettings):
    data: str
    """An .npz file of clean images of 32 pixels, shuffled, with their labels."""


def main(settings: Settings) -> None:
    """Print each stream's reading."""
    with np.load(settings.data) as data:
        images, truths = data["images"], data["labels"]
    streams = {"clean": images[:FRAMES]}
    streams |= {f"class {one} alone": images[truths == one][:FRAMES] for one in np.unique(truths)}
    for severity in (3, 5):
        for number, name in enumerate(BENCHMARK):
            seeds = [(0, number, frame) for frame in range(FRAMES)]
            streams[f"{name} at {severity}"] = corrupt(images[:FRAMES], name, severity, seeds)
    for name, frames in streams.items():
        adapter = Adapter(settings)
        *_, last = (
            answer for frame in (*images[-PAST:], *frames) for answer in adapter.feed(frame)
        )
        print(f"Drift, {name}: {last.drift:.3f}, {last.diagnosis or 'sound'}", flush=True)


if __name__ == "__main__":
    launch(main)
