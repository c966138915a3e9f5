"""Prepares a network that a program holds, with no bundle on disk."""

import copy
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import product
from typing import Any

import torch
from torch import Tensor

from stream_tta.adaptation.factory import SensorFactory
from stream_tta.data.image_sets import ImageSet
from stream_tta.errors import unknown_name
from stream_tta.methods.choice import find_method
from stream_tta.models.alignment import alignments
from stream_tta.models.bundle import Bundle
from stream_tta.models.classifier import Classifier
from stream_tta.models.devices import naming_memory_settings
from stream_tta.models.factories import in_order, module_architecture
from stream_tta.models.norms import has_statistics
from stream_tta.models.threads import using_threads
from stream_tta.preparation import rates
from stream_tta.preparation.bundle import make_bundle, open_source, open_validation
from stream_tta.preparation.source_model import open_source_model, stated_normalisation
from stream_tta.preparation.stages import QUICK_IMAGES
from stream_tta.preparation.torch_data import read_torch_data
from stream_tta.progress import silent
from stream_tta.settings import ModelSettings
from stream_tta.settings.preparation import PreparationSettings

MOST_IMAGES = 10_000
"""Of a Dataset, for a preparation that is not quick. They are held in memory."""
_ADAPTING = ModelSettings.model_fields.keys() - {"bundle"}
_PREPARING = PreparationSettings.model_fields.keys() - {"model", "source", "batch_size"}


@naming_memory_settings()
def prepare_module(module: object, source: Any, given: Mapping[str, Any]) -> SensorFactory:
    if strays := given.keys() - _ADAPTING - _PREPARING:
        raise unknown_name("setting", min(strays), sorted(_ADAPTING | _PREPARING))
    architecture = module_architecture(module)
    given = {name: str(v) if isinstance(v, torch.device) else v for name, v in given.items()}
    usual: dict[str, Any] = {"bundle": architecture.name}
    adapting = ModelSettings(**usual | _among(given, _ADAPTING))
    find_method(adapting.method)  # a mistake is named before the preparation
    data = {"source": source, "validation": given.get("validation")}
    paths: dict[str, Any] = {
        k: os.fspath(v) if isinstance(v, str | os.PathLike) else None for k, v in data.items()
    }
    usual = {"model": architecture.name, "quick": True, "methods": [adapting.method]}
    if isinstance(names := given.get("classes"), Iterable) and not isinstance(names, str):
        given = {**given, "classes": in_order(names)}
    settings = PreparationSettings(**usual | _among(given, _PREPARING) | paths)

    def read(name: str, from_path: Callable[..., ImageSet | None]) -> ImageSet | None:
        if paths[name] or data[name] is None:
            return from_path(settings)
        most = QUICK_IMAGES if settings.quick else MOST_IMAGES
        normalisation = stated_normalisation(architecture, settings)
        return read_torch_data(data[name], normalisation, most, settings.seed, name)

    with using_threads(settings.threads), torch.random.fork_rng(devices=[]):
        images, held_out = read("source", open_source), read("validation", open_validation)
        model = open_source_model(architecture, settings, images)
        stored = _stored_norms(model.model)
        bundle = make_bundle(model, images, held_out, settings, silent)
    # So that a saved state opens again with the same module, though a source be drawn otherwise.
    files = {"module": model.sha256, "source": str(images is not None)}
    bundles = [_known_by(bundle, files)]
    if stored and images is not None:
        # A state saved before BatchNorm's statistics were measured needs those that it had.
        earlier = replace(bundles[0], model=_with_norms(bundle.model, stored))
        bundles = [_known_by(bundle, files | {"statistics": "measured"}), earlier]
    if any(layer.mixing for layer in alignments(bundle.model).values()):
        # One saved before channels were mixed has no room for that in its statistics.
        mixed = _known_by(bundle, {**bundles[0].manifest.files, "channels": "mixed"})
        bundles = [mixed, *(replace(one, model=_unmixed(one.model)) for one in bundles)]
    variants = {one.manifest.fingerprint: one for own in bundles for one in _after_any_trial(own)}
    return SensorFactory(adapting, replace(bundles[0], variants=variants))


def _known_by(bundle: Bundle, files: Mapping[str, str]) -> Bundle:
    return replace(bundle, manifest=bundle.manifest.model_copy(update={"files": files}))


def _stored_norms(model: Classifier) -> dict[str, dict[str, Tensor]]:
    layers = model.network.named_modules()
    return {name: copy.deepcopy(one.state_dict()) for name, one in layers if has_statistics(one)}


def _with_norms(model: Classifier, stored: Mapping[str, Mapping[str, Tensor]]) -> Classifier:
    """A copy that shares all its other weights."""
    changed = copy.deepcopy(model, {id(p): p for p in model.parameters() if p.ndim > 1})
    for name, state in stored.items():
        changed.network.get_submodule(name).load_state_dict(state)
    return changed


def _unmixed(model: Classifier) -> Classifier:
    changed = _with_norms(model, {})
    for layer in alignments(changed.network).values():
        layer.mixing = None
    return changed


def _after_any_trial(bundle: Bundle) -> Iterator[Bundle]:
    """Another draw, or another release, can end the trial otherwise."""
    untried = bundle.manifest.model_copy(update={"learning": rates.suited_learning(bundle.model)})
    for factor, weight in product(rates.LOWERINGS, (0, *rates.FROZEN_WEIGHTS)):
        one = rates.lowered(replace(bundle, manifest=untried), factor)
        blended = one.manifest.model_copy(update={"least_frozen_weight": float(weight)})
        yield replace(one, manifest=blended)


def _among(given: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {name: given[name] for name in names if name in given}
