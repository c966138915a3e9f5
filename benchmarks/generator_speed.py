"""The time to corrupt a frame, against that of the frozen model's answer to it.

    python benchmarks/generator_speed.py

Exits with 1 if the mean over the 15 corruptions at severity 5 is the longer.
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from statistics import mean, median

import numpy as np
import torch

from stream_tta.corruptions import BENCHMARK, corrupt
from stream_tta.data import open_clean_data
from stream_tta.images import fit
from stream_tta.models.classifier import Classifier, to_images
from stream_tta.models.manifest import Preprocessing
from stream_tta.models.specs import find_architecture

ROUNDS = 5
CASES = (("cifar-resnet20", 32, 200, 195), ("torchvision:resnet18", 224, 16, 3))
"""With the side, the model's batch, and how many frames a replay corrupts at once."""


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def main() -> int:
    data, slower = open_clean_data("sample"), False
    for spec, side, batch, at_once in CASES:
        model = Classifier(find_architecture(spec).build(10), Preprocessing(size=side))
        pixels = np.stack([fit(data.read(index), side) for index in range(batch)])
        seeds = [(index,) for index in range(at_once)]
        jobs: dict[str, tuple[Callable[[], object], int]]
        jobs = {n: (partial(corrupt, pixels[:at_once], n, 5, seeds), at_once) for n in BENCHMARK}
        jobs[spec] = partial(model, to_images(pixels, model.device)), batch
        rounds = [
            {name: 1000 * seconds(work) / frames for name, (work, frames) in jobs.items()}
            for _ in range(ROUNDS)
        ]
        times = {name: median(one[name] for one in rounds) for name in jobs}
        forward = times.pop(spec)
        print(", ".join(f"{name} {ms:.2f}" for name, ms in times.items()))
        print(
            f"{side} pixels: {mean(times.values()):.2f} ms a frame, against {forward:.2f} for "
            f"{spec} on {torch.get_num_threads()} threads."
        )
        slower |= mean(times.values()) >= forward
    return int(slower)


if __name__ == "__main__":
    sys.exit(main())
