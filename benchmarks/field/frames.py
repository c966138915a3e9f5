"""The frames of each kind of stream, with their labels."""

import csv
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from stream_tta import corrupt
from stream_tta.corruptions import BENCHMARK
from stream_tta.data import open_clean_data
from stream_tta.images import Pixels
from stream_tta.scenarios.stream import Stream
from stream_tta.settings import StreamSettings

PARKING_FAULTS = {
    "camera1": "gaussian_noise",
    "camera3": "defocus_blur",
    "camera5": "fog",
    "camera7": "snow",
    "camera9": "contrast",
}
SOUND_FRAMES, CLEANED_AT, PARKING_SEVERITY = 300, 1400, 3
SETTLING_FRAMES = 99


class Labelled(NamedTuple):
    pixels: Pixels
    truth: int
    part: str = ""
    """Frames of a named part get a row of their own."""


Frames = Iterator[Labelled]


def parking(folder: Path, camera: str, faulty_until: float, step: int, seed: int) -> Frames:
    with (folder / "labels.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["sensor"] == camera]
    for number, row in list(enumerate(sorted(rows, key=lambda row: row["file"])))[::step]:
        with Image.open(folder / "cameras" / camera / row["file"]) as image:
            pixels = np.asarray(image.convert("RGB"))
        if SOUND_FRAMES <= number < faulty_until:
            draw = seed * len(rows) + number
            pixels = _corrupted(pixels, PARKING_FAULTS[camera], draw, PARKING_SEVERITY)
        part = "after cleaning" if SOUND_FRAMES < faulty_until <= number else ""
        yield Labelled(pixels, int(row["label"] == "busy"), part)


def recording(file: Path) -> Frames:
    with np.load(file) as arrays:
        yield from map(Labelled, arrays["images"], arrays["labels"].tolist())


def scenario(data: Path, name: str, per_segment: int, classes: list[str]) -> Frames:
    """What `stream-tta run` plays."""
    stream = Stream(StreamSettings(data=str(data), scenario=name, per_segment=per_segment), classes)
    for shots in stream.play():
        for shot in shots:
            assert shot.pixels is not None
            assert shot.truth is not None
            yield Labelled(shot.pixels, shot.truth)


def recovery(data: Path, per_segment: int, clean: int, classes: list[str]) -> Frames:
    """The 15 corruptions, and then clean images."""
    yield from scenario(data, "continual", per_segment, classes)
    images = open_clean_data(str(data), None, None)
    truths = images.labels.for_classes(classes)
    chosen = np.random.default_rng(0).permutation(len(images))[:clean].tolist()
    for number, index in enumerate(chosen):
        part = "first clean frames" if number < SETTLING_FRAMES else "clean from the 100th"
        yield Labelled(images.read(index), int(truths[index]), part)


def lopsided(file: Path, label: int, fault: str | None, length: int) -> Frames:
    """Nine frames of ten are of one class. Its images come round again, but not the others."""
    frames, generator = list(recording(file)), np.random.default_rng(label)
    common = [one for one in frames if one.truth == label]
    rare = [one._replace(part="other classes") for one in frames if one.truth != label]
    drawn = iter(generator.permutation(len(rare)).tolist())
    for number, is_rare in enumerate(generator.permutation(length) < length // 10):
        yield _under(fault, rare[next(drawn)] if is_rare else common[number % len(common)], number)


def one_class(file: Path, label: int, per_segment: int) -> Frames:
    own = [one for one in recording(file) if one.truth == label][:per_segment]
    for fault in BENCHMARK:
        yield from (_under(fault, one, number) for number, one in enumerate(own))


def turns(file: Path, length: int) -> Frames:
    """Fog and clean frames take turns of 100."""
    for number, one in zip(range(length), recording(file), strict=False):
        yield one._replace(part="clean") if number // 100 % 2 else _under("fog", one, number)


def video(file: Path, fault: str | None, objects: int) -> Frames:
    """Each object stays for 30 frames, and wanders by a pixel from one to the next."""
    generator, frames = np.random.default_rng(0), list[Labelled]()
    for one in list(recording(file))[:objects]:
        padded, side = np.pad(one.pixels, ((3, 3), (3, 3), (0, 0)), "reflect"), len(one.pixels)
        path: Iterable[tuple[int, int]] = (3 + generator.integers(-1, 2, (30, 2)).cumsum(0)).clip(
            0, 6
        )
        frames += (one._replace(pixels=padded[y : y + side, x : x + side]) for y, x in path)
    return (_under(fault, one, number) for number, one in enumerate(frames))


def _under(fault: str | None, frame: Labelled, number: int) -> Labelled:
    return frame._replace(pixels=_corrupted(frame.pixels, fault, number, 5)) if fault else frame


def _corrupted(pixels: Pixels, fault: str, number: int, severity: int) -> Pixels:
    damaged: Pixels = corrupt(pixels[None], fault, severity, [(BENCHMARK.index(fault), number)])[0]
    return damaged
