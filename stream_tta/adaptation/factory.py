"""Loads the bundle and the method once, and makes sensors that share them."""

from dataclasses import asdict, replace
from typing import Any

import torch

from stream_tta.adaptation.advice import Advice
from stream_tta.adaptation.batching import Batcher, Frame
from stream_tta.adaptation.checkup.examiner import Examiner
from stream_tta.adaptation.checkup.past import Past
from stream_tta.adaptation.checkup.standards import Standards
from stream_tta.adaptation.live.policy import POLICY, LivePolicy
from stream_tta.adaptation.modes import assemble, threads_for
from stream_tta.adaptation.reporter import AnsweredBatch, Naming, Reporter
from stream_tta.adaptation.sensor import Sensor
from stream_tta.adaptation.state import SensorState, StateSettings
from stream_tta.adaptation.step import Step
from stream_tta.methods.base import Method
from stream_tta.methods.choice import find_method
from stream_tta.methods.gpu_trials import try_fused_attention, uses_bf16
from stream_tta.models.allocator import keep_freed_memory
from stream_tta.models.bundle import CHECKUP, TRACKING, Bundle, addition_file, load_bundle
from stream_tta.models.devices import (
    describe_processor,
    is_strict,
    naming_memory_settings,
    select_device,
)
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
        example = self.new_method()  # so that a method that cannot adapt this model says so now
        if model.device.type == "cuda" and (is_strict() or self.bundle.anatomy.attends):
            try_fused_attention(model, self.new_method)
        self.assembly = assemble(given, example, self.new_method, policy)
        fingerprint = policy.fingerprint(
            manifest.additions.get(addition_file(TRACKING), ""), self.assembly.update is None
        )
        self.settings = StateSettings.model_validate(
            given.model_dump(include=set(StateSettings.model_fields))
            | {
                "bundle": manifest.fingerprint,
                "method": self._method.name,
                "batch_size": given.batch_size or manifest.batch_size,
                "flip": manifest.flip,
                "seed": given.seed if example.draws else None,
                "policy": fingerprint if given.mode == "live" else None,
            }
        )
        self._standards = Standards.read(self.bundle.prepared)
        self.advice = Advice(len(manifest.classes), timed=bool(given.update_interval))
        self.naming = Naming(manifest.classes, manifest.fingerprint, given.top_k)

    def following(self, made: StateSettings) -> "SensorFactory":
        """One for a saved state: in its mode, unless the settings have asked for one."""
        given, bundle = self._given.following(made.mode), self.bundle
        if made.bundle != self.settings.bundle and made.bundle in bundle.variants:
            bundle = replace(bundle.variants[made.bundle], variants=bundle.variants)
        is_same = given is self._given and bundle is self.bundle
        return self if is_same else SensorFactory(given, bundle)

    def new_method(self, bundle: Bundle | None = None) -> Method:
        given = self._given
        return self._method.build(
            bundle or self.bundle, given.seed, given.window or given.batch_size
        )

    @naming_memory_settings()
    def new(self, name: str, saved: SensorState | None = None) -> Sensor:
        batcher = Batcher(self.settings.answered_together, self.bundle.manifest.preprocessing)
        baseline = self.assembly.baseline
        past = Past(self.bundle.manifest.preprocessing.view)
        examiner = Examiner(self._standards, self.settings, baseline.classes, past)
        reporter = Reporter(name, baseline.new_drift(), examiner, self.naming, self.advice)
        sensor = Sensor(name, self.assembly.compose, batcher, reporter)
        if saved:
            sensor.restore(saved)
        return sensor

    def new_step(self) -> Step:
        return Step(self.assembly.runner)

    def answer(self, sensor: Sensor, frame: Frame | None) -> list[AnsweredBatch]:
        """The batches that a frame completes, each in a step of its own. None is a flush."""
        step, answered = self.new_step(), list[AnsweredBatch]()
        self.advice.watch_clock(sensor.name, frame)
        for batch in sensor.batcher.batches(frame, sensor.batcher.size):
            step.add(sensor, batch, self.settings.tuning, answered.append)
        step.run()
        return answered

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
            "precision": "bf16" if self.bundle.bf16 else "float32",
            "compile": self.bundle.compile,
            "engine": self.assembly.runner.engine,
            "threads": self.threads,
            "torch": str(torch.__version__),
        }

    def describe_workings(self) -> dict[str, Any]:
        """What else a replay's answers depend on."""
        return {
            "processor": describe_processor(self.bundle.model.device),
            "bit_depth": self.bit_depth or 16,
            "undoes_activation": self.bundle.model.undoes_activation,
            "step_size": self.assembly.runner.size,
            "strict determinism": is_strict(),
            "recomputation": bool(self.assembly.update and self.assembly.update.pieces),
        }


def _open_bundle(given: ModelSettings, method: type[Method], bundle: Bundle | None) -> Bundle:
    """On the device, and without what other methods have prepared."""
    keep_freed_memory(unbounded=given.reuse_memory)
    bundle = bundle or load_bundle(given.bundle, select_device(given.device))
    manifest = bundle.manifest.model_copy(update={"flip": bundle.manifest.flip and given.flip})
    needed = ("classes.", f"{TRACKING}.", f"{CHECKUP}.", f"{method.bundle_key()}.")
    prepared = {name: t for name, t in bundle.prepared.items() if name.startswith(needed)}
    bf16 = uses_bf16(given.precision, bundle.model)
    return Bundle(manifest, bundle.model, prepared, bf16, given.compile, variants=bundle.variants)
