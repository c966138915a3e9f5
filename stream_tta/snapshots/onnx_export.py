"""Writes what answers for a sensor as an ONNX model, which says how to use it and what it suits."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import torch

from stream_tta.adaptation.factory import SensorFactory
from stream_tta.adaptation.sensor import Sensor
from stream_tta.adaptation.state import SensorState, StateSettings
from stream_tta.errors import UsageError, brief
from stream_tta.models.norms import stored_statistics
from stream_tta.settings import ModelSettings
from stream_tta.snapshots.export import describe_fit, own_bundle
from stream_tta.snapshots.manifest import SnapshotManifest

_INSIDE = {"mean", "std", "colours"}
"""The steps of the preprocessing that the model takes itself."""
_PLAINLY = {"device": "cpu", "precision": "float32", "compile": False, "engine": "torch"}


def write_onnx(
    factory: SensorFactory, sensor: Sensor, condition: int | None, path: Path
) -> dict[str, Any]:
    """Returns its metadata."""
    from stream_tta.models.onnx_engine import exporting_quietly

    manifest = factory.bundle.manifest
    facts = sensor.standalone(condition)._asdict()
    answerer = facts.pop("answerer")
    with torch.no_grad(), stored_statistics(answerer), exporting_quietly():
        try:
            program = torch.onnx.export(
                *(answerer, (factory.bundle.model.blank(3),)),
                input_names=["images"],
                output_names=["logits"],
                dynamic_shapes=({0: torch.export.Dim.DYNAMIC},),
                verbose=False,
            )
        except torch.onnx.OnnxExporterError as error:
            raise UsageError(
                f"PyTorch cannot write {manifest.architecture} as ONNX "
                f"({brief(error.__cause__ or error)}). Export it in the format torch."
            ) from error
    assert program is not None
    facts |= {
        "sensor": sensor.name,
        "suits": describe_fit(facts["condition"], facts["drift"]),
        "classes": manifest.classes,
        "preprocessing": manifest.preprocessing.model_dump(mode="json", exclude=_INSIDE),
    }
    program.model.metadata_props.update(_as_text(facts))
    for node in program.model.graph.all_nodes():  # each names the exporting machine's files
        node.metadata_props.clear()
    program.save(path)
    return facts


def _as_text(facts: Mapping[str, Any]) -> dict[str, str]:
    return {key: one if isinstance(one, str) else json.dumps(one) for key, one in facts.items()}


class OnnxWriter:
    """For snapshots. The frozen model has a share in an answer, so it needs their bundle."""

    def __init__(self, bundle: str | None, condition: int | None) -> None:
        self._bundle, self._condition = bundle, condition
        self._factory = cache(lambda settings: SensorFactory(ModelSettings(**dict(settings))))

    def __call__(
        self, name: str, manifest: SnapshotManifest, state: SensorState, stem: Path
    ) -> dict[str, Any] | None:
        if state.values.get("failure"):
            return None
        made = StateSettings.model_validate(manifest.settings)
        given = made.model_dump(exclude={"policy"}) | _PLAINLY
        given |= {"bundle": own_bundle(self._bundle, name, manifest), "seed": made.seed or 0}
        factory = self._factory(tuple(given.items()))
        path = stem.with_name(f"{stem.name}.onnx")
        return write_onnx(factory, factory.new(name, state), self._condition, path)
