"""Frames to measure with, and a clock that waits for the device."""

import io
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch
from PIL import Image

from stream_tta.data import open_clean_data
from stream_tta.images import Pixels
from stream_tta.models.manifest import Preprocessing
from stream_tta.scenarios.schedule import shuffled
from stream_tta.settings import ModelSettings

LEAST_SECONDS = 3
"""Of a measurement."""


class Workload(NamedTuple):
    settings: ModelSettings
    data: str
    cache: Path | None

    def frames(self, inputs: Preprocessing, count: int) -> list[Pixels]:
        """At the model's size. A small set is gone through again."""
        data = open_clean_data(self.data, self.cache, self.settings.bit_depth)
        chosen = shuffled(range(len(data)), self.settings.seed)[:count]
        frames = [inputs.fit(data.read(index)) for index in chosen]
        return [frames[number % len(frames)] for number in range(count)]


def as_jpeg(pixels: Pixels) -> bytes:
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=90)
    return file.getvalue()


def seconds_for(work: Callable[[], object], device: torch.device) -> float:
    wait = torch.get_device_module(device).synchronize
    wait(device)
    began = time.perf_counter()
    work()
    wait(device)
    return time.perf_counter() - began
