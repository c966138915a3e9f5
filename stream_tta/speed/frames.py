"""Frames to measure with, and a clock that waits for the device."""

import time
from collections.abc import Callable

import torch

from stream_tta.data import open_clean_data
from stream_tta.images import Pixels
from stream_tta.models.manifest import Preprocessing
from stream_tta.scenarios.schedule import shuffled
from stream_tta.settings import BenchSettings


def some_frames(settings: BenchSettings, inputs: Preprocessing, count: int) -> list[Pixels]:
    """At the model's size. A small set is gone through again."""
    data = open_clean_data(settings.data, settings.cache)
    chosen = shuffled(range(len(data)), settings.seed)[:count]
    frames = [inputs.fit(data.read(index)) for index in chosen]
    return [frames[number % len(frames)] for number in range(count)]


def seconds_for(work: Callable[[], object], device: torch.device) -> float:
    wait = torch.get_device_module(device).synchronize
    wait(device)
    began = time.perf_counter()
    work()
    wait(device)
    return time.perf_counter() - began
