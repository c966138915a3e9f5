"""Our step and the plain one, each in a process of its own.

So neither has the other's allocator settings, and each has a peak memory of its own.
"""

import multiprocessing
import resource
import sys
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from functools import cache
from typing import Self, TypeVar

import numpy as np
import torch

from stream_tta.errors import UsageError
from stream_tta.models.bundle import Bundle, load_bundle
from stream_tta.models.devices import find_device, naming_memory_settings
from stream_tta.settings import BenchSettings
from stream_tta.speed.baseline import PlainDplot
from stream_tta.speed.frames import seconds_for, some_frames
from stream_tta.worker.engine import Engine

T = TypeVar("T")
Step = tuple[Callable[[], object], torch.device]
Maker = Callable[[BenchSettings], Step]


def ours(settings: BenchSettings) -> Step:
    engine = Engine(settings)
    method, inputs = engine.new_method(), engine.bundle.manifest.preprocessing
    frames = some_frames(settings, inputs, engine.recipe.batch_size)
    return lambda: method.step(engine.images_of(frames)), engine.bundle.model.device


def plain(settings: BenchSettings) -> Step:
    device = find_device(settings.device)
    torch.set_num_threads(settings.threads or torch.get_num_threads())
    torch.backends.cudnn.benchmark = True
    bundle = load_bundle(settings.bundle, device)
    manifest = bundle.manifest.model_copy(update={"flip": bundle.manifest.flip and settings.flip})
    method = PlainDplot(Bundle(manifest, bundle.model, bundle.prepared))
    size = settings.batch_size or manifest.batch_size
    frames = np.stack(some_frames(settings, manifest.preprocessing, size))
    images = torch.from_numpy(frames).permute(0, 3, 1, 2).contiguous() / 255
    return lambda: method.step(images.to(device)), device


class Contestant:
    def __init__(self, make: Maker, settings: BenchSettings) -> None:
        self._given = make, settings
        self._process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self._process.submit(int)  # starts it now, while this process is small

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.shutdown()

    def step_seconds(self) -> float:
        return self._ask(_step_seconds)

    def peak_bytes(self) -> int:
        """Of the GPU's tensors, or else of the whole process."""
        return self._ask(_peak_bytes)

    def _ask(self, question: Callable[[Maker, BenchSettings], T]) -> T:
        try:
            return self._process.submit(question, *self._given).result()
        except BrokenExecutor as error:
            raise UsageError(
                "A step's process was killed, most likely for lack of memory. Lower --batch-size."
            ) from error


@cache
def _made(make: Maker, settings: BenchSettings) -> Step:
    return make(settings)


@naming_memory_settings()
def _step_seconds(make: Maker, settings: BenchSettings) -> float:
    return seconds_for(*_made(make, settings))


def _peak_bytes(make: Maker, settings: BenchSettings) -> int:
    _, device = _made(make, settings)
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    unit = 1 if sys.platform == "darwin" else 1024
    return unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
