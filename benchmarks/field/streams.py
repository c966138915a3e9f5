"""Which model plays which frames, in the full and in the short form."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

from . import frames
from .models import PARKING

IMAGENET_MODEL = "mobilenetv3_large_100.ra_in1k"


class Camera(NamedTuple):
    """One sensor's run. The table pools the cameras of a stream."""

    stream: str
    model: str
    frames: Callable[[list[str]], frames.Frames]
    """Given the model's classes."""
    name: str = "sensor-0"
    method: str = "dplot"
    class_prior: bool = False
    seed: int = 0
    """Of the bundle, the sensor and the faults."""

    @property
    def bundle(self) -> str:
        return f"{self.model}-{self.seed}"


def cameras(data: Path, work: Path, seeds: int, *, short: bool) -> Iterator[Camera]:
    """Only the real cameras are played with more seeds than the first."""
    for method in ("dplot",) if short else ("dplot", "bn"):
        lengths = (80, 300) if short else (300, 700)
        played = partial(frames.recovery, data / "imagenet/val", *lengths)
        yield Camera(f"imagenet, {method}", IMAGENET_MODEL, played, method=method)
    yield from _cifar(data / "cifar10/test.npz", short=short)
    for seed in range(seeds):
        yield from _parking(work / "parking", seed, short=short)
        dusk = _plain(frames.recording, data / "signs/dusk.npz")
        yield Camera("signs", "resnet14", dusk, seed=seed)


def _parking(folder: Path, seed: int, *, short: bool) -> Iterator[Camera]:
    """The short form leaves out frames, and not days: the harm comes on the last."""
    chosen = list(frames.PARKING_FAULTS)[:: 1 + short]
    for stream, faulty_until, names in (
        ("car park", 0, chosen),
        ("degraded car park", math.inf, chosen),
        ("cleaned car park", frames.CLEANED_AT, [] if seed else chosen[:1]),
    ):
        for model, camera in product(PARKING, names):
            played = _plain(frames.parking, folder, camera, faulty_until, 1 + short, seed)
            yield Camera(f"{stream}, {model}", model, played, camera, seed=seed)


def _cifar(file: Path, *, short: bool) -> Iterator[Camera]:
    camera = partial(Camera, model="resnet20")
    for name in ("continual", "mixed", "correlated"):
        played = partial(frames.scenario, file, name, 400 if short else 2000)
        yield camera(f"cifar, {name}", frames=played)
    yield camera("cifar, correlated, class prior", frames=played, class_prior=True)
    for fault in (None, "fog"):
        for label in (0, 3) if short else range(10):
            lopsided = _plain(frames.lopsided, file, label, fault, 1000)
            yield camera(f"lopsided, {fault or 'clean'}", frames=lopsided, name=f"class {label}")
    for label in (3,) if short else (0, 3, 9):
        alone = _plain(frames.one_class, file, label, 100 if short else 180)
        yield camera("one class", frames=alone, name=f"class {label}")
    yield camera("fog in turns", frames=_plain(frames.turns, file, 2000))
    for fault in (None, "gaussian_noise"):
        video = _plain(frames.video, file, fault, 60 if short else 100)
        yield camera(f"video, {fault or 'clean'}", frames=video)


def _plain(
    make: Callable[..., frames.Frames], *given: object, **options: object
) -> Callable[[list[str]], frames.Frames]:
    """For frames whose labels are the model's numbers already."""
    return partial(_ignoring_classes, partial(make, *given, **options))


def _ignoring_classes(make: Callable[[], frames.Frames], _: list[str]) -> frames.Frames:
    return make()
