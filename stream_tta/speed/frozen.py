"""The unadapted model alone, as it would be served without us."""

import torch
from torch import Tensor, nn

from stream_tta.images import decode
from stream_tta.models.bundle import load_bundle
from stream_tta.models.classifier import Classifier, scaled, upload
from stream_tta.models.devices import select_device
from stream_tta.models.engines import Engines, choose_engine
from stream_tta.models.twin import SOURCE
from stream_tta.speed.workload import LEAST_SECONDS, Workload, as_jpeg, seconds_for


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
