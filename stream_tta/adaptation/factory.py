"""Loads the bundle and the method once, and makes sensors that share them."""

from dataclasses import asdict, replace
from typing import Any

import torch

from stream_tta.adaptation.advice import Advice
from stream_tta.adaptation.batching import Batcher
from stream_tta.adaptation.checkup.examiner import Examiner
from stream_tta.adaptation.checkup.standards import Standards
from stream_tta.adaptation.drift import FrozenModel
from stream_tta.adaptation.live.policy import POLICY, LivePolicy
from stream_tta.adaptation.modes import composer, threads_for
from stream_tta.adaptation.naming import Naming
from stream_tta.adaptation.sensor import Sensor
from stream_tta.adaptation.state import SensorState, StateSettings
from stream_tta.methods.base import Method
from stream_tta.methods.choice import find_method
from stream_tta.methods.class_statistics import expectations
from stream_tta.models.allocator import keep_freed_memory
from stream_tta.models.bundle import CHECKUP, TRACKING, Bundle, addition_file, load_bundle
from stream_tta.models.devices import (
    describe_processor,
    naming_memory_settings,
    select_device,
)
from stream_tta.models.engines import TORCH, Engines, choose_engine
from stream_tta.models.transfers import Transfers
from stream_tta.settings import ModelSettings


class SensorFactory:
    @naming_memory_settings()
    def __init__(
        self, given: ModelSettings, bundle: Bundle | None = None, policy: LivePolicy | None = None
    ) -> None:
        """A `bundle` in memory takes the place of the one that the settings name."""
        policy = policy or POLICY
        self._given, self._method = given, find_method(given.method)
        self.threads, self.bit_depth = threads_for(given), given.bit_depth
        """Whoever gives a sensor its frames is to use these."""
        self.bundle = _open_bundle(given, self._method.kind, bundle)
        manifest, model = self.bundle.manifest, self.bundle.model
        tracking = manifest.additions.get(addition_file(TRACKING), "")
        example = self.new_method()  # so that a method that cannot adapt this model says so now
        self.settings = StateSettings.model_validate(
            given.model_dump(include=set(StateSettings.model_fields))
            | {
                "bundle": manifest.fingerprint,
                "method": self._method.name,
                "batch_size": given.batch_size or manifest.batch_size,
                "flip": manifest.flip,
                "seed": given.seed if example.draws else None,
                "policy": policy.fingerprint(tracking) if given.mode == "live" else None,
            }
        )
        expected = expectations(model, self.bundle.prepared)
        wanted = choose_engine(given.engine, model) if given.mode == "live" else TORCH
        engines = Engines(model, wanted, self.threads, given.cache)
        self._frozen = FrozenModel(
            model, expected, len(manifest.classes), engines, spare_core=not example.learns
        )
        self._compose = composer(
            *(self.settings, example, self.new_method, expected, self._frozen.new_drift),
            engines._replace(name=self._frozen.engine),
            policy,
            training_stream=given.training_stream,
        )
        self._standards = Standards.read(self.bundle.prepared)
        self.advice = Advice(len(manifest.classes))
        self.naming = Naming(manifest.classes, manifest.fingerprint, given.top_k)
        self.transfers = Transfers(model, pinned=given.pinned)

    def following(self, made: StateSettings) -> "SensorFactory":
        """One for a saved state: in its mode, unless the settings have asked for one."""
        given, bundle = self._given.following(made.mode), self.bundle
        if made.bundle != self.settings.bundle and made.bundle in bundle.variants:
            bundle = replace(bundle.variants[made.bundle], variants=bundle.variants)
        is_same = given is self._given and bundle is self.bundle
        return self if is_same else SensorFactory(given, bundle)

    def new_method(self) -> Method:
        given = self._given
        return self._method.build(self.bundle, given.seed, given.window or given.batch_size)

    @naming_memory_settings()
    def new(self, name: str, saved: SensorState | None = None) -> Sensor:
        batcher = Batcher(self.settings.answered_together, self.bundle.manifest.preprocessing)
        examiner = Examiner(self._standards, self.settings, self._frozen.classes)
        shared = self._frozen, self.transfers, self.advice, self.naming
        sensor = Sensor(name, self._compose, batcher, examiner, *shared)
        if saved:
            sensor.restore(saved)
        return sensor

    def describe(self) -> dict[str, Any]:
        manifest, constants = self.bundle.manifest, self._method.settings
        return {
            **self.settings.model_dump(exclude={"seed"}),
            "method_seed": self.settings.seed,
            "bundle": self._given.bundle,
            "bundle_fingerprint": manifest.fingerprint,
            "architecture": manifest.architecture,
            "classes": manifest.classes,
            **manifest.model_dump(include={"config", "learning"}),
            "preprocessing": manifest.preprocessing.model_dump(mode="json"),
            "selected_blocks": list(manifest.selected_blocks),
            "block_scores": {block.name: block.score for block in manifest.blocks},
            "method_settings": asdict(constants) if constants else {},
            "device": str(self.bundle.model.device),
            **self._given.model_dump(include={"precision", "compile"}),
            "engine": self._frozen.engine,
            "threads": self.threads,
            "torch": str(torch.__version__),
        }

    def describe_workings(self) -> dict[str, Any]:
        """What else a replay's answers depend on."""
        return {
            "processor": describe_processor(self.bundle.model.device),
            "bit_depth": self.bit_depth or 16,
            "undoes_activation": self.bundle.model.undoes_activation,
        }


def _open_bundle(given: ModelSettings, method: type[Method], bundle: Bundle | None) -> Bundle:
    """On the device, and without what other methods have prepared."""
    keep_freed_memory(unbounded=given.reuse_memory)
    bundle = bundle or load_bundle(given.bundle, select_device(given.device))
    manifest = bundle.manifest.model_copy(update={"flip": bundle.manifest.flip and given.flip})
    needed = ("classes.", f"{TRACKING}.", f"{CHECKUP}.", f"{method.bundle_key()}.")
    prepared = {name: t for name, t in bundle.prepared.items() if name.startswith(needed)}
    ways = {"bf16": given.precision == "bf16", "compile": given.compile}
    return Bundle(manifest, bundle.model, prepared, variants=bundle.variants, **ways)
