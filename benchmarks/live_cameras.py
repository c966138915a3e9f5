"""Live mode on what the built-in scenarios do not cover.

python benchmarks/live_cameras.py --bundle BUNDLE --data test.npz [--part PART]
"""

from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from stream_tta import Adapter, ModelSettings, Prediction, corrupt, launch
from stream_tta.corruptions import BENCHMARK
from stream_tta.images import Pixels

PER_SEGMENT = 180
FOG_FRAMES = 2000
SETTLING = 500
CLEAN_FRAMES = 2500
BLACK_FRAMES = 5000

Truths = NDArray[np.int64]


class Settings(ModelSettings):
    data: str
    """An .npz file of at least 5,000 clean images of 32 pixels, shuffled, with their labels."""
    part: Literal["one_class", "clearing", "lone", "video", "clean", "laps", "drift"] | None = None
    """one_class, clearing, lone, video, clean, laps or drift. By default, all."""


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


def corrupted(clean: Pixels, name: str, severity: int = 5) -> Pixels:
    seeds = [(0, BENCHMARK.index(name), n) for n in range(len(clean))]
    return corrupt(clean, name, severity, seeds)


def one_class(settings: Settings, images: Pixels, truths: Truths) -> None:
    cameras = []
    for label in np.unique(truths):
        own = images[truths == label][:PER_SEGMENT]
        answers = feed(Adapter(settings), np.concatenate([corrupted(own, n) for n in BENCHMARK]))
        cameras.append(errors(answers, [label] * len(answers)))
        report(f"Class {label} alone", *cameras[-1], answers[-1])
    report("One class, on average", *np.mean(cameras, 0))


def clearing(settings: Settings, images: Pixels, truths: Truths) -> None:
    clean = slice(FOG_FRAMES, FOG_FRAMES + SETTLING + CLEAN_FRAMES)
    for black in (0, BLACK_FRAMES):
        adapter = Adapter(settings)
        feed(adapter, corrupted(images[:FOG_FRAMES], "fog"))
        feed(adapter, np.zeros((black, *images.shape[1:]), np.uint8))
        answers = feed(adapter, images[clean])[SETTLING:]
        scores = errors(answers, truths[clean][SETTLING:])
        report(f"Clean, after fog and {black} black frames", *scores, answers[-1])


def lone(settings: Settings, images: Pixels, truths: Truths) -> None:
    """Clean runs of each class in turn, in which every tenth frame is of another."""
    order = np.argsort(truths, kind="stable")
    strangers = np.arange(0, len(order), 10)
    order[strangers] = np.roll(order[strangers], len(strangers) // 3)
    for prior in (True, False):
        answers = feed(Adapter(settings.model_copy(update={"class_prior": prior})), images[order])
        note = "with the prior" if prior else "without it"
        report(f"All frames, {note}", *errors(answers, truths[order]))
        report(f"Lone frames, {note}", *errors(answers[::10], truths[order][::10]))


def video(settings: Settings, images: Pixels, truths: Truths) -> None:
    """Each of 100 objects stays for 30 frames, and wanders by a pixel from one to the next."""
    generator, frames = np.random.default_rng(0), []
    for padded in np.pad(images[:100], ((0, 0), (3, 3), (3, 3), (0, 0)), "reflect"):
        path = (3 + generator.integers(-1, 2, (30, 2)).cumsum(0)).clip(0, 6)
        frames += [padded[y : y + 32, x : x + 32] for y, x in path]
    clean = np.stack(frames)
    for name, stream in (("clean", clean), ("noisy", corrupted(clean, "gaussian_noise"))):
        answers = feed(Adapter(settings), stream)
        report(f"Video, {name}", *errors(answers, truths[:100].repeat(30)), answers[-1])


def clean(settings: Settings, images: Pixels, truths: Truths) -> None:
    """Shuffled, and in runs of about 50 of one class."""
    generator, some = np.random.default_rng(0), truths[:CLEAN_FRAMES]
    runs = np.array_split(np.argsort(some, kind="stable"), CLEAN_FRAMES // 50)
    in_runs = np.concatenate([runs[n] for n in generator.permutation(len(runs))])
    for name, order in (("shuffled", np.arange(CLEAN_FRAMES)), ("in runs", in_runs)):
        for prior in (True, False):
            adapter = Adapter(settings.model_copy(update={"class_prior": prior}))
            answers = feed(adapter, images[order])
            note = "with the prior" if prior else "without it"
            report(f"Clean, {name}, {note}", *errors(answers, truths[order]), answers[-1])


def laps(settings: Settings, images: Pixels, truths: Truths) -> None:
    """Fog and clean frames take turns of 100. Each is scored on the same frames as when alone."""
    numbers = np.arange(FOG_FRAMES)
    clear, foggy = images[numbers], corrupted(images[numbers], "fog")
    in_fog = numbers // 100 % 2 == 0
    in_turns = feed(Adapter(settings), np.where(in_fog[:, None, None, None], foggy, clear))
    for name, frames, own in (("Fog", foggy, in_fog), ("Clean", clear, ~in_fog)):
        scored = numbers[own & (numbers >= 400)]
        for how, answers in (("in turns", in_turns), ("alone", feed(Adapter(settings), frames))):
            scores = errors([answers[n] for n in scored], truths[scored])
            report(f"{name} {how}, from the third lap", *scores)


def drift(settings: Settings, images: Pixels, truths: Truths) -> None:
    streams = {"clean": images[:200]}
    streams |= {
        f"class {label} alone": images[truths == label][:200] for label in np.unique(truths)
    }
    streams |= {f"{n} at {s}": corrupted(images[:200], n, s) for s in (3, 5) for n in BENCHMARK}
    for name, frames in streams.items():
        last = feed(Adapter(settings), frames)[-1]
        print(f"Drift, {name}: {last.drift:.3f}, {last.diagnosis or 'sound'}", flush=True)


def main(settings: Settings) -> None:
    """Print each camera's error beside the frozen model's."""
    with np.load(settings.data) as data:
        for part in (one_class, clearing, lone, video, clean, laps, drift):
            if settings.part in (None, part.__name__):
                part(settings.model_copy(update={"mode": "live"}), data["images"], data["labels"])


if __name__ == "__main__":
    launch(main)
