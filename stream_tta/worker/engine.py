"""What all of a worker's sensors share: the bundle, the method and the settings."""

import logging
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from stream_tta.errors import UsageError
from stream_tta.images import Pixels
from stream_tta.methods.base import Method
from stream_tta.methods.choice import find_method
from stream_tta.methods.class_statistics import expectations
from stream_tta.models.allocator import keep_freed_memory
from stream_tta.models.bundle import Bundle, load_bundle
from stream_tta.models.classifier import scaled, to_images
from stream_tta.models.devices import naming_memory_settings, select_device
from stream_tta.models.sharing import copied, unshared
from stream_tta.models.transfers import HostCopy, stack_pinned
from stream_tta.settings import ModelSettings
from stream_tta.snapshots.shelf import Shelf
from stream_tta.worker.advice import Advice
from stream_tta.worker.drift import FrozenModel
from stream_tta.worker.live.lanes import background_lane
from stream_tta.worker.live.tracking import tracked_layers
from stream_tta.worker.live.trainer import Trainer
from stream_tta.worker.recipe import HISTORY, Recipe

log = logging.getLogger(__name__)

_SMALL_LIVE_BATCH = 32


class Engine:
    @naming_memory_settings()
    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self._method = find_method(settings.method)
        if settings.reuse_memory:
            keep_freed_memory()
        bundle = load_bundle(settings.bundle, select_device(settings.device, _threads(settings)))
        manifest = bundle.manifest.model_copy(
            update={"flip": bundle.manifest.flip and settings.flip}
        )
        needed = ("classes.", f"{self._method.kind.bundle_key()}.")
        prepared = {name: t for name, t in bundle.prepared.items() if name.startswith(needed)}
        self.bundle = Bundle(
            manifest, bundle.model, prepared, settings.precision == "bf16", settings.compile
        )
        trial = self.new_method()  # so that a method that cannot adapt this model says so now
        self.recipe = Recipe.model_validate(
            settings.model_dump(include=set(Recipe.model_fields))
            | {
                "bundle": manifest.fingerprint,
                "method": self._method.name,
                "batch_size": settings.batch_size or manifest.batch_size,
                "flip": manifest.flip,
                "seed": settings.seed if trial.draws else None,
            }
        )
        if settings.mode == "live" and trial.learns and not trial.networks:
            raise UsageError(
                f"Live mode answers with a method's copies of the model, and {settings.method} "
                "names none in start. Use --mode batch."
            )
        small = self.recipe.batch_size < _SMALL_LIVE_BATCH
        if small and settings.mode == "live" and trial.learns:
            log.warning(
                "Live mode answers at once whatever the --batch-size. So small a one learns badly."
            )
        expected = expectations(bundle.model, bundle.prepared)
        self.frozen = FrozenModel(bundle.model, expected)
        self.tracked = tracked_layers(bundle.model, expected)
        self.advice = Advice(len(manifest.classes))
        self.shelf = Shelf()

    def new_method(self) -> Method:
        settings = self._settings
        size = settings.window or settings.batch_size
        return self._method.build(self.bundle, settings.seed, size)

    @cached_property
    def trainer(self) -> Trainer:
        return Trainer(self.new_method())

    @cached_property
    def tracking_lane(self) -> Executor:
        return background_lane("tracking", niceness=2)

    def fit(self, pixels: Pixels) -> Pixels:
        return self.bundle.manifest.preprocessing.fit(pixels)

    def images_of(self, frames: Sequence[Pixels]) -> Tensor:
        device = self.bundle.model.device
        if self._settings.pinned:
            return scaled(stack_pinned(frames, device))
        return to_images(np.stack(frames), device)

    def copy_to_host(self, state: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
        """A copy that later steps leave alone."""
        model = self.bundle.model
        if self._settings.pinned:
            return HostCopy(copied(state, model), model.device)
        own = unshared(state, model)
        return {name: tensor.to("cpu", copy=name in own) for name, tensor in state.items()}

    def describe(self) -> dict[str, Any]:
        manifest, constants = self.bundle.manifest, self._method.settings
        return {
            **self.recipe.model_dump(exclude={*HISTORY, "seed"}),
            "method_seed": self.recipe.seed,
            "bundle": self._settings.bundle,
            "bundle_fingerprint": manifest.fingerprint,
            "architecture": manifest.architecture,
            "preprocessing": manifest.preprocessing.model_dump(mode="json"),
            "selected_blocks": list(manifest.selected_blocks),
            "block_scores": {block.name: block.score for block in manifest.blocks},
            "method_settings": asdict(constants) if constants else {},
            "device": str(self.bundle.model.device),
            **self._settings.model_dump(include={"precision", "compile"}),
            "threads": torch.get_num_threads(),
            "torch": str(torch.__version__),
        }


def _threads(settings: ModelSettings) -> int | None:
    """Live mode answers and learns side by side, so by default each gets half of the cores."""
    if settings.threads or settings.mode != "live":
        return settings.threads
    return max(1, min(torch.get_num_threads(), (os.cpu_count() or 1) // 2))
