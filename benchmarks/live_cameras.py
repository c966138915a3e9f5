"""Live mode on what the built-in scenarios do not cover: one-class cameras, and clearing weather.

python benchmarks/live_cameras.py --bundle BUNDLE --data test.npz [--no-class-prior]
"""

from collections.abc import Iterable, Sequence

import numpy as np

from stream_tta import Adapter, ModelSettings, Prediction, corrupt, launch
from stream_tta.corruptions import BENCHMARK
from stream_tta.images import Pixels

PER_SEGMENT = 180
FOG_FRAMES = 2000
SETTLING = 500
CLEAN_FRAMES = 2500
BLACK_FRAMES = 5000


class Settings(ModelSettings):
    data: str
    """An .npz file of at least 5,000 clean images of 32 pixels, shuffled, with their labels."""


def feed(adapter: Adapter, images: Iterable[Pixels]) -> list[Prediction]:
    return [prediction for image in images for prediction in adapter.feed(image)]


def errors(predictions: Sequence[Prediction], truths: Iterable[int]) -> tuple[float, float]:
    """Adapted and frozen, in per cent."""
    pairs = zip(predictions, truths, strict=True)
    adapted, frozen = 100 * np.mean([(p.label != y, p.frozen_label != y) for p, y in pairs], 0)
    return adapted, frozen


def report(what: str, adapted: float, frozen: float, last: Prediction | None = None) -> None:
    more = f", {last.model_version} updates, {last.rollbacks} rollbacks" if last else ""
    print(f"{what}: {adapted:.1f}% against {frozen:.1f}% frozen{more}.", flush=True)


def main(settings: Settings) -> None:
    """Print each camera's error beside the frozen model's."""
    settings = settings.model_copy(update={"mode": "live"})
    with np.load(settings.data) as data:
        images, truths = data["images"], data["labels"]

    def corrupted(clean: Pixels, name: str) -> Pixels:
        seeds = [(settings.seed, BENCHMARK.index(name), n) for n in range(len(clean))]
        return corrupt(clean, name, 5, seeds)

    cameras = []
    for label in np.unique(truths):
        own = images[truths == label][:PER_SEGMENT]
        answers = feed(Adapter(settings), np.concatenate([corrupted(own, n) for n in BENCHMARK]))
        cameras.append(errors(answers, [label] * len(answers)))
        report(f"Class {label} alone", *cameras[-1], answers[-1])
    report("One class, on average", *np.mean(cameras, 0))

    clean = slice(FOG_FRAMES, FOG_FRAMES + SETTLING + CLEAN_FRAMES)
    for black in (0, BLACK_FRAMES):
        adapter = Adapter(settings)
        feed(adapter, corrupted(images[:FOG_FRAMES], "fog"))
        feed(adapter, np.zeros((black, *images.shape[1:]), np.uint8))
        answers = feed(adapter, images[clean])[SETTLING:]
        scores = errors(answers, truths[clean][SETTLING:])
        report(f"Clean, after fog and {black} black frames", *scores, answers[-1])


if __name__ == "__main__":
    launch(main)
