"""What is learned from held-out images: how far each method's confidence can be trusted."""

import logging
from dataclasses import replace
from functools import cache, partial

import torch
from torch import Tensor

from stream_tta.adaptation.checkup.risk import Calibration
from stream_tta.adaptation.checkup.standards import TRACKED, Standards, calibration_key
from stream_tta.data.image_sets import ImageSet
from stream_tta.errors import UsageError
from stream_tta.methods.choice import expand, find_method
from stream_tta.methods.state import prefixed
from stream_tta.models.bundle import CHECKUP, Bundle
from stream_tta.preparation.calibration import calibrate, measure_standards
from stream_tta.preparation.journal import Journal
from stream_tta.preparation.sampling import draw_images
from stream_tta.progress import OnProgress
from stream_tta.settings import ModelSettings
from stream_tta.settings.preparation import PreparationSettings

log = logging.getLogger(__name__)

LEAST_IMAGES = 50
SEGMENT, QUICK_SEGMENT = 400, 150


class Validation:
    def __init__(self, images: ImageSet, settings: PreparationSettings, effort: float) -> None:
        if not images.labelled or len(images) < LEAST_IMAGES:
            raise UsageError(
                f"--validation needs {LEAST_IMAGES} labelled images. Give about 1,000."
            )
        self._images, self._settings = images, settings
        self._length = min(
            len(images), round(effort * QUICK_SEGMENT) if settings.quick else SEGMENT
        )
        methods = (find_method(name).name for name in expand(["dplot", *(settings.methods or ())]))
        modes = ("live",) if settings.quick else ("live", "batch")
        self._wanted = {calibration_key(m, mode): (m, mode) for m in methods for mode in modes}
        self._wanted |= {TRACKED: ("bn", "live"), "source": ("source", "batch")}
        if effort < 1:
            # It trains only its norm layers, which so short a stream would not move.
            self._wanted = {key: ("bn", "live") for key in self._wanted if key != "source"}

    def added_to(self, bundle: Bundle, journal: Journal, progress: OnProgress) -> Bundle:
        given, known = self._settings, Standards.read(bundle.prepared)
        if self._images.sha256 == bundle.manifest.preparation.get("source_sha256"):
            log.warning(
                "--validation is the source. If it trained the model, estimates will be low."
            )
        images = draw_images(self._images, bundle, given, None)
        if known.appearance is None:
            known = measure_standards(bundle, images, given.seed)
        bundle, fitted = _with(bundle, known), dict(known.calibrations)

        @cache
        def fit(method: str, mode: str) -> dict[str, Tensor]:
            own = given.model_dump(include={"seed", "threads"})
            own.update(method=method, mode=mode)
            settings = ModelSettings.model_construct(bundle=bundle.manifest.architecture, **own)
            return calibrate(bundle, settings, images, self._length, progress)._asdict()

        for key, wanted in self._wanted.items():
            found = journal.stage(self._stage(key), torch.Generator(), partial(fit, *wanted))
            fitted[key] = Calibration(**found)
        return _with(bundle, known._replace(calibrations=fitted))

    def _stage(self, key: str) -> str:
        return f"calibration {key} {self._images.sha256}"


def _with(bundle: Bundle, standards: Standards) -> Bundle:
    return replace(bundle, prepared={**bundle.prepared, **prefixed(CHECKUP, standards.tensors())})
