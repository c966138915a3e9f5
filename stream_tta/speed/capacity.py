"""What a worker carries: one whole sensor, with the frozen model, the guard and its records."""

from contextlib import closing
from itertools import count, islice

import torch

from stream_tta.adaptation.batching import Frame
from stream_tta.adaptation.factory import SensorFactory
from stream_tta.adaptation.live.policy import LEARN_AT_ONCE
from stream_tta.models.bundle import load_bundle
from stream_tta.models.classifier import to_images
from stream_tta.models.engines import ONNX_RUNTIME, Engines
from stream_tta.models.threads import using_threads
from stream_tta.speed.workload import Workload, seconds_for

LEAST_SECONDS = 3
_DISTINCT = 1000
"""More frames than live mode's guard remembers, or it would pass over them as repeats."""


def measure_capacity(work: Workload, sensor_rate: float) -> dict[str, float]:
    """Over whole cycles of --adapt-every, after one to warm up. Live, at the top level."""
    factory = SensorFactory(work.settings, policy=LEARN_AT_ONCE)
    sensor, settings, numbers = factory.new("bench"), factory.settings, count()
    frames = work.frames(factory.bundle.manifest.preprocessing, _DISTINCT)
    length = (settings.window or settings.batch_size) * settings.adapt_every

    def cycle() -> None:
        for number in islice(numbers, length):
            when, pixels = round(1000 * number / sensor_rate), frames[number % len(frames)]
            sensor.take(Frame(str(number), when, number, pixels), settings.tuning)

    with closing(sensor), using_threads(factory.threads):
        cycle()
        before, times = sensor.status.model_version, list[float]()
        while sum(times) < LEAST_SECONDS:
            times.append(seconds_for(cycle, factory.bundle.model.device))
        size = sum(tensor.nbytes for tensor in sensor.capture().tensors.values())
    rate, updates = length * len(times) / sum(times), sensor.status.model_version - before
    carried = {"frames_per_second": rate, "sensors": int(rate / sensor_rate)}
    return carried | {"updates": updates, "state_bytes": size}


def frozen_rate(work: Workload) -> float | None:
    """Frames a second of the unadapted model alone, in ONNX Runtime on the CPU, if it can be."""
    settings, cpu = work.settings, torch.device("cpu")
    bundle, threads = load_bundle(settings.bundle, cpu), settings.threads or torch.get_num_threads()
    alone = bundle.model
    name, engine = Engines(bundle.model, ONNX_RUNTIME, threads, settings.cache).make(alone)
    if name != ONNX_RUNTIME:
        return None
    run, frames = engine(alone), work.frames(bundle.manifest.preprocessing, 20)
    times = list[float]()
    while sum(times) < LEAST_SECONDS:
        times.append(seconds_for(lambda: [run(to_images(one[None], cpu)) for one in frames], cpu))
    return len(frames) * len(times) / sum(times)
