"""`stream-tta run` on Linux, with the error and the memory of each lap of `recurring`.

python benchmarks/long_run.py --bundle sample --data sample --scenario recurring --out DIR
"""

import csv
import resource
from pathlib import Path
from typing import Any

import numpy as np

from stream_tta import RunSettings, launch, run


def resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def main(settings: RunSettings) -> None:
    """Print a line for each lap."""
    memory: dict[int, list[float]] = {}

    def watch(results: dict[str, Any]) -> None:
        lap = (results["frames"] - 1) * settings.laps // results["manifest"]["total_frames"]
        memory.setdefault(lap, []).append(resident_megabytes())

    results = run(settings, watch)
    with (settings.out / "predictions.csv").open(newline="") as file:
        rows = csv.DictReader(file)
        wrong = [
            (row["label"] != row["truth"], row["frozen_label"] != row["truth"]) for row in rows
        ]
    for lap, part in enumerate(np.array_split(np.array(wrong), settings.laps)):
        adapted, frozen = 100 * part.mean(0)
        print(
            f"Lap {lap + 1}: {adapted:.2f}% against {frozen:.2f}% frozen; "
            f"at most {max(memory.get(lap, [0])):.0f} MB."
        )
    print(f"{sum(sensor['rollbacks'] for sensor in results['sensors'])} rollbacks.")


if __name__ == "__main__":
    launch(main)
