"""What a worker carries: one whole sensor, with the frozen model, the guard and its records."""

from contextlib import closing
from itertools import count, islice

import torch
from torch import Tensor, nn

from stream_tta.adaptation.batching import Frame
from stream_tta.adaptation.factory import SensorFactory
from stream_tta.adaptation.live.policy import LEARN_AT_ONCE
from stream_tta.images import decode
from stream_tta.models.bundle import load_bundle
from stream_tta.models.classifier import Classifier, scaled, upload
from stream_tta.models.devices import select_device
from stream_tta.models.engines import Engines, choose_engine
from stream_tta.models.threads import using_threads
from stream_tta.models.twin import SOURCE
from stream_tta.speed.workload import Workload, as_jpeg, seconds_for

LEAST_SECONDS = 3
DISTINCT = 1000
"""More frames than live mode's guard remembers, or it would pass over them as repeats."""


def measure_capacity(work: Workload, sensor_rate: float) -> dict[str, float]:
    """Over whole cycles of --adapt-every, after one to warm up. Live, at the top level."""
    factory = SensorFactory(work.settings, policy=LEARN_AT_ONCE)
    sensor, settings, numbers = factory.new("bench"), factory.settings, count()
    frames = work.frames(factory.bundle.manifest.preprocessing, DISTINCT)
    length = (settings.window or settings.batch_size) * settings.adapt_every

    def cycle() -> None:
        for number in islice(numbers, length):
            when, pixels = round(1000 * number / sensor_rate), frames[number % len(frames)]
            factory.answer(sensor, Frame(str(number), when, number, pixels))

    with closing(sensor), using_threads(factory.threads):
        cycle()
        before, times = sensor.status.model_version, list[float]()
        while sum(times) < LEAST_SECONDS:
            times.append(seconds_for(cycle, factory.bundle.model.device))
        size = sum(tensor.nbytes for tensor in sensor.capture().tensors.values())
    rate, updates = length * len(times) / sum(times), sensor.status.model_version - before
    carried = {"frames_per_second": rate, "sensors": int(rate / sensor_rate)}
    return carried | {"updates": updates, "state_bytes": size}


class _Plain(nn.Module):
    def __init__(self, model: Classifier) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixels: Tensor) -> Tensor:
        return self.model(scaled(pixels))


def frozen_rate(work: Workload, rows: int = 1, *, decoding: bool = False) -> float:
    """Frames a second of the unadapted model alone, in the device's fastest engine."""
    settings = work.settings
    bundle = load_bundle(settings.bundle, device := select_device(settings.device))
    model, threads = bundle.model, settings.threads or torch.get_num_threads()
    engines = Engines(model, choose_engine("auto", model), threads, settings.cache)
    _, engine = engines.make(_Plain(model), rows)
    frames = work.frames(bundle.manifest.preprocessing, rows)
    files = list(map(as_jpeg, frames))

    def serve() -> None:
        batch = list(map(decode, files)) if decoding else frames
        engine(upload(batch, device), SOURCE).softmax(1).cpu()

    times = list[float]()
    while sum(times) < LEAST_SECONDS:
        times.append(seconds_for(serve, device))
    return rows * len(times) / sum(times)
