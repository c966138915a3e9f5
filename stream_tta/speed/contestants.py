"""Our step and the plain one, each in a process of its own.

So neither has the other's allocator settings, and each has a peak memory of its own.
"""

import multiprocessing
import resource
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache
from statistics import median
from typing import Any

import numpy as np
import torch

from stream_tta.adaptation.factory import SensorFactory
from stream_tta.errors import UsageError
from stream_tta.models.bundle import Bundle, load_bundle
from stream_tta.models.classifier import to_images
from stream_tta.models.devices import find_device, naming_memory_settings
from stream_tta.progress import OnProgress
from stream_tta.speed.baseline import PlainDplot
from stream_tta.speed.limit import matrix_rate, operations_per_frame
from stream_tta.speed.workload import Workload, seconds_for

_WARM_UP = 2

Step = tuple[Callable[[], object], torch.device]
Maker = Callable[[Workload], Step]
Question = Callable[[Maker, Workload], float]


def compare_steps(work: Workload, rounds: int, progress: OnProgress) -> dict[str, Any]:
    """They take turns, so that a change in the machine's speed meets all alike."""
    with _contestant(ours, work) as fast, _contestant(plain, work) as slow:
        factory = SensorFactory(work.settings)
        bundle, timed, total = factory.bundle, [], _WARM_UP + rounds
        for done in range(total):
            progress("Timing steps", done, total)
            rate = matrix_rate(bundle.model.device, bf16=bundle.bf16)
            timed.append((fast(_step_seconds), slow(_step_seconds), rate))
        peaks = fast(_peak_bytes), slow(_peak_bytes)
    own, baseline, rates = zip(*timed[_WARM_UP:], strict=True)
    ratios = [b / a for a, b in zip(own, baseline, strict=True)]
    limit = operations_per_frame(bundle) * factory.settings.batch_size / max(rates)
    return {
        "speedup": median(ratios),
        "speedup_range": [min(ratios), max(ratios)],
        "fraction_of_limit": limit / median(own),
        "step_seconds": median(own),
        "baseline_seconds": median(baseline),
        "limit_seconds": limit,
        "matrix_flops": max(rates),
        "peak_bytes": peaks[0],
        "baseline_peak_bytes": peaks[1],
        "manifest": factory.describe(),
    }


def ours(work: Workload) -> Step:
    factory = SensorFactory(work.settings)
    torch.set_num_threads(factory.threads)  # the process is its own
    method, inputs = factory.new_method(), factory.bundle.manifest.preprocessing
    frames = work.frames(inputs, factory.settings.batch_size)
    device = factory.bundle.model.device
    return lambda: method.step(to_images(frames, device)), device


def plain(work: Workload) -> Step:
    settings = work.settings
    device = find_device(settings.device)
    torch.set_num_threads(settings.threads or torch.get_num_threads())
    torch.backends.cudnn.benchmark = True
    bundle = load_bundle(settings.bundle, device)
    manifest = bundle.manifest.model_copy(update={"flip": bundle.manifest.flip and settings.flip})
    method = PlainDplot(Bundle(manifest, bundle.model, bundle.prepared))
    size = settings.batch_size or manifest.batch_size
    frames = np.stack(work.frames(manifest.preprocessing, size))
    images = torch.from_numpy(frames).permute(0, 3, 1, 2).contiguous() / 255
    return lambda: method.step(images.to(device)), device


@contextmanager
def _contestant(make: Maker, work: Workload) -> Iterator[Callable[[Question], float]]:
    """Yields the way to ask it a question."""
    try:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            process.submit(int)  # starts it now, while this process is small
            yield lambda question: process.submit(question, make, work).result()
    except BrokenExecutor as error:
        raise UsageError(
            "A step's process was killed, most likely for lack of memory. Lower --batch-size."
        ) from error


@cache
def _made(make: Maker, work: Workload) -> Step:
    return make(work)


@naming_memory_settings()
def _step_seconds(make: Maker, work: Workload) -> float:
    return seconds_for(*_made(make, work))


def _peak_bytes(make: Maker, work: Workload) -> int:
    """Of the GPU's tensors, or else of the whole process."""
    _, device = _made(make, work)
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    unit = 1 if sys.platform == "darwin" else 1024
    return unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
