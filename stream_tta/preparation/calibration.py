"""Measures what sound frames look like, and fits the answers' risks on held-out images."""

import math
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from stream_tta.adaptation.arrays import Array
from stream_tta.adaptation.batching import Frame
from stream_tta.adaptation.checkup.appearance import Appearance
from stream_tta.adaptation.checkup.measures import measure_frames
from stream_tta.adaptation.checkup.risk import ROUGH, ROUGH_UNADAPTED, Calibration, Signs
from stream_tta.adaptation.checkup.standards import Standards
from stream_tta.adaptation.drift import Baseline
from stream_tta.adaptation.factory import SensorFactory
from stream_tta.adaptation.runner import Runner
from stream_tta.errors import UsageError
from stream_tta.methods.class_statistics import expectations
from stream_tta.methods.source_data import SourceData
from stream_tta.models.bundle import Bundle
from stream_tta.models.engines import Engines
from stream_tta.preparation.faulty_stream import SEGMENTS, faulty_stream
from stream_tta.progress import OnProgress
from stream_tta.settings import ModelSettings

LOOKED_AT = 1000
DRIFT_CLASSES, DRIFT_FRAMES = 10, 30
_PULL = 2
"""Towards the rough regressions, which decides where few answers are wrong."""
_UNFORESEEN = 0.025
"""An angle: real damage is unlike any that is simulated."""


def measure_standards(bundle: Bundle, images: SourceData, seed: int) -> Standards:
    classes = len(bundle.manifest.classes)
    batches = images.sample(torch.Generator().manual_seed(seed), LOOKED_AT)
    chosen = [index for batch in batches for index in batch]
    labels = images.labels[chosen]
    appearance = Appearance.of_images(measure_frames(images.pixels(chosen)), labels, classes)

    baseline = Baseline(expectations(bundle.model, bundle.prepared), classes)
    runner = Runner(baseline, Engines(bundle.model))
    commonest = labels.bincount().argsort(descending=True, stable=True)[:DRIFT_CLASSES]
    alike = [(images.labels == label).nonzero()[:DRIFT_FRAMES, 0].tolist() for label in commonest]
    readings = [0.0]
    for batch in (batches[0][:DRIFT_FRAMES], *(own for own in alike if len(own) == DRIFT_FRAMES)):
        (drift := baseline.new_drift()).add(runner.ask_frozen(list(images.pixels(batch))))
        readings.append(drift.read() or 0)
    return Standards(appearance, torch.tensor(max(readings)))


def calibrate(
    bundle: Bundle, settings: ModelSettings, images: SourceData, length: int, progress: OnProgress
) -> Calibration:
    """Play the faults to a sensor, as its user will, and fit the risks to its mistakes."""
    # Batch mode is for classes in random order. In runs it is beyond any estimate.
    stream = faulty_stream(images, length, settings.seed, runs=settings.mode == "live")
    factory = SensorFactory(settings, bundle)
    sensor, position, segments = factory.new("calibration"), 0, []
    for done, (frames, truths) in enumerate(stream, start=1):
        batches = []
        for pixels in (*frames, None):
            frame = None if pixels is None else Frame("", position, position, pixels)
            batches += factory.answer(sensor, frame)
            position += 1
        given = np.array([(a.label, a.frozen_label) for b in batches for a in b.answers])
        signs = _joined(batch.signs for batch in batches)
        segments.append((signs, given != truths[:, None]))
        progress(f"Calibrating {settings.method}, {settings.mode}", done, len(SEGMENTS))
    sensor.close()
    if sensor.status.failure:
        raise UsageError(f"The method {settings.method} has failed: {sensor.status.failure}.")
    rough = ROUGH_UNADAPTED if settings.method == "source" else ROUGH
    return fit(segments, rough, min(len(images.labels), len(SEGMENTS) * length))


def fit(segments: list[tuple[Signs, Array]], rough: Calibration, images: int) -> Calibration:
    """Each segment has its signs, and whether the adapted and the frozen answers were wrong."""
    signs, wrong = _joined(own for own, _ in segments), np.vstack([own for _, own in segments])
    open_to_frozen = signs.differs & wrong[:, 0]
    fitted = rough._replace(
        of_error=_regress(signs.of_error, wrong[:, 0], rough.of_error),
        of_frozen=_regress(
            signs.of_frozen[open_to_frozen], ~wrong[open_to_frozen, 1], rough.of_frozen
        ),
    )
    gaps = [_angle(fitted.risks(own).T) - _angle(truth) for own, truth in segments]
    # What chance within a segment does not explain, and what so few images leave open.
    spread = np.square(gaps).mean(0).max() - 1 / (8 * len(segments[0][1]))
    variance = max(0, spread) + 1 / (4 * images) + _UNFORESEEN**2
    return fitted._replace(margin=torch.tensor(2 * math.sqrt(variance)).double())


def _angle(outcomes: Array) -> Array:
    return np.asarray(np.arcsin(np.sqrt(outcomes.mean(0))))


def _joined(parts: Iterable[Signs]) -> Signs:
    return Signs._make(map(np.concatenate, zip(*parts, strict=True)))


def _regress(given: Array, happened: Array, start: Tensor) -> Tensor:
    signs, outcomes = torch.from_numpy(given), torch.from_numpy(happened)
    weights = start.clone().requires_grad_()
    optimiser = torch.optim.LBFGS([weights], max_iter=200, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        misfit = torch.nn.BCEWithLogitsLoss(reduction="sum")(signs @ weights, outcomes.double())
        total: Tensor = misfit + _PULL * (weights - start).square().sum()
        (weights.grad,) = torch.autograd.grad(total, weights)
        return total.detach()

    optimiser.step(loss)
    return weights.detach()
