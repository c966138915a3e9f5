"""Live mode's frames a second, beside those of another checkout. The two take turns.

    git worktree add ../earlier COMMIT
    python benchmarks/live_speed.py ../earlier --bundle BUNDLE --data test.npz --method bn

Both must be able to read the bundle. The frames are fogged, and all differ.
"""

import argparse
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import numpy as np


def play(given: argparse.Namespace) -> None:
    """For each line of input, answer a turn's frames, and print the seconds and the updates."""
    from stream_tta import Adapter, ModelSettings, corrupt

    images = np.load(given.data)["images"]
    adapter = Adapter(ModelSettings(bundle=given.bundle, method=given.method, mode="live"))
    for turn, _ in enumerate(sys.stdin):
        numbers = range(turn * given.frames, (turn + 1) * given.frames)
        frames = corrupt(images.take(numbers, 0, mode="wrap"), "fog", 3, [[n] for n in numbers])
        began = time.perf_counter()
        for number, frame in zip(numbers, frames, strict=True):
            (answer,) = adapter.feed(frame, str(number), 200 * number)
        print(time.perf_counter() - began, answer.model_version, flush=True)


def compare(given: argparse.Namespace) -> None:
    """A side is stopped between its turns, so that it finishes no update in the other's."""
    sides = [
        subprocess.Popen(
            [sys.executable, __file__, "--play", *sys.argv[1:]],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"PYTHONPATH": str(folder.resolve())},
        )
        for folder in (Path(__file__).parents[1], given.other)
    ]

    def turn(side: "subprocess.Popen[str]") -> tuple[float, int]:
        assert side.stdin
        assert side.stdout
        side.send_signal(signal.SIGCONT)
        print(file=side.stdin, flush=True)
        seconds, updates = side.stdout.readline().split()
        side.send_signal(signal.SIGSTOP)
        return given.frames / float(seconds), int(updates)

    try:
        _, *turns = [[turn(side) for side in sides] for _ in range(1 + given.turns)]
    finally:
        for side in sides:
            side.kill()
    ratios = [ours / theirs for (ours, _), (theirs, _) in turns]
    for name, own in zip(("Ours", "Theirs"), zip(*turns, strict=True), strict=True):
        print(f"{name}: {median(r for r, _ in own):.1f} frames a second, {own[-1][1]} updates.")
    print(f"Ratio: {median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f}).")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path)
    parser.add_argument("--bundle", required=True)
    parser.add_argument("--data", required=True)
    parser.add_argument("--method", default="dplot")
    parser.add_argument("--frames", type=int, default=400, help="In a turn: whole batches.")
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--play", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    (play if given.play else compare)(given)


if __name__ == "__main__":
    main()
