"""What all of a worker's sensors share: the bundle, the method and the settings."""

from dataclasses import asdict
from typing import Any

import torch

from stream_tta.images import Pixels, fit
from stream_tta.methods import find_method
from stream_tta.methods.base import Method
from stream_tta.models.bundle import Bundle, load_bundle
from stream_tta.models.devices import select_device
from stream_tta.settings import ModelSettings
from stream_tta.worker.recipe import Recipe


class Engine:
    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self._method = find_method(settings.method)
        self.bundle: Bundle = load_bundle(
            settings.bundle, select_device(settings.device, settings.threads)
        )
        manifest = self.bundle.manifest
        self.recipe = Recipe(
            bundle=manifest.fingerprint,
            method=settings.method,
            mode=settings.mode,
            batch_size=settings.batch_size or (64 if manifest.imagenet_scale else 200),
            frozen=settings.frozen,
        )

    def new_method(self) -> Method:
        return self._method(self.bundle)

    def fit(self, pixels: Pixels) -> Pixels:
        inputs = self.bundle.manifest.preprocessing
        return fit(pixels, inputs.size, inputs.crop)

    def describe(self) -> dict[str, Any]:
        manifest, constants = self.bundle.manifest, self._method.settings
        return {
            **self.recipe.model_dump(exclude={"earlier"}),
            "bundle": self._settings.bundle,
            "bundle_fingerprint": manifest.fingerprint,
            "architecture": manifest.architecture,
            "preprocessing": manifest.preprocessing.model_dump(mode="json"),
            "selected_blocks": list(manifest.selected_blocks),
            "method_settings": asdict(constants) if constants else {},
            "device": str(self.bundle.model.device),
            "threads": torch.get_num_threads(),
            "torch": str(torch.__version__),
        }
