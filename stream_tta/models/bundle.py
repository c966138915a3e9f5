"""Bundles: all that a worker needs, as a folder of safetensors files and a manifest.

- manifest.json is a `Manifest`. In its `config`, `onnx` is a graph without weights, in zlib and
  Base64.
- source.safetensors is the frozen model's state dict. It may have `fitted_head.*` beside
  `backbone.*`, and `BLOCK.alignment.*`.
- prepared.safetensors has `dplot.student.*`, `dplot.teacher.*`, `eata.PARAMETER`, `rmt.*`,
  `CLASS.*` for a user's method, and `classes.LAYER`: each class's mean and mean square of a norm
  layer's input.
- prepared-KEY.safetensors are additions, which are no part of the fingerprint: a method that was
  added later; `tracking.scenes.LAYER`, `tracking.correlations.LAYER` and `tracking.faults.*`; and
  `checkup.appearance.*`, `checkup.network_drift` and `checkup.calibration.MODE/METHOD.*`.

Each version has only added to the one before, so all are read alike.
"""

import hashlib
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import torch
from safetensors.numpy import save
from safetensors.torch import load
from torch import Tensor

from stream_tta.errors import UsageError, brief
from stream_tta.models.checkpoints import count_classes, load_network
from stream_tta.models.classifier import Classifier
from stream_tta.models.frozen_norms import frozen_layers
from stream_tta.models.manifest import (
    MANIFEST,
    VERSION,
    Manifest,
    locate_bundle,
    read_manifest,
)
from stream_tta.models.outputs import Headed
from stream_tta.models.recomputation import Piece
from stream_tta.models.specs import find_architecture
from stream_tta.models.structure import Anatomy, find_anatomy

log = logging.getLogger(__name__)

SOURCE = "source.safetensors"
PREPARED = "prepared.safetensors"
CHECKUP = "checkup"
"""The key of what judges frames and answers. It is always an addition, since it shapes none."""
TRACKING = "tracking"
"""The key of what live mode knows of scenes and faults. It is an addition too: no state depends on
it, though answers do, as on live mode's policy."""


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    model: Classifier
    """The frozen source model. It is shared: copy it before changing it."""
    prepared: Mapping[str, Tensor]
    """What methods made from source data, under names that start with the method's."""
    bf16: bool = False
    compile: bool = False
    pieces: tuple[Piece, ...] = ()
    """How the methods' copies of the model are to run. None of the three is stored."""
    variants: Mapping[str, "Bundle"] = field(default_factory=dict)
    """By fingerprint, what the same preparation may have given when a state was saved."""

    @cached_property
    def anatomy(self) -> Anatomy:
        return find_anatomy(self.model)


def tensors_to_bytes(tensors: Mapping[str, Tensor]) -> bytes:
    # By way of NumPy, which is several times quicker for many small tensors.
    return save({name: t.numpy(force=True).copy(order="C") for name, t in tensors.items()})


def save_bundle(bundle: Bundle, folder: Path) -> Manifest:
    """Write the bundle, and return its manifest with the files' hashes filled in."""
    weights = bundle.model.network.state_dict()
    hashes = _write_tensors(folder, SOURCE, weights)
    fixed, added = dict[str, Tensor](), dict[str, dict[str, Tensor]]()
    for name, tensor in bundle.prepared.items():
        key, _, rest = name.partition(".")
        if key in (CHECKUP, TRACKING):
            added.setdefault(key, {})[rest] = tensor
        else:
            fixed[name] = tensor
    hashes |= _write_tensors(folder, PREPARED, fixed)
    manifest = bundle.manifest.model_copy(update={"files": hashes, "version": VERSION})
    return save_additions(manifest, added, folder)


def save_additions(
    manifest: Manifest, methods: Mapping[str, Mapping[str, Tensor]], folder: Path
) -> Manifest:
    """Write what these methods have prepared, by their keys, and a manifest that has them too."""
    hashes = dict(manifest.additions)
    for key, prepared in methods.items():
        named = {f"{key}.{name}": tensor for name, tensor in prepared.items()}
        hashes |= _write_tensors(folder, addition_file(key), named)
    _write_manifest(manifest := manifest.model_copy(update={"additions": hashes}), folder)
    return manifest


def addition_file(key: str) -> str:
    return f"prepared-{key}.safetensors"


def _write_tensors(folder: Path, name: str, tensors: Mapping[str, Tensor]) -> dict[str, str]:
    (folder / name).write_bytes(content := tensors_to_bytes(tensors))
    return {name: hashlib.sha256(content).hexdigest()}


def _write_manifest(manifest: Manifest, folder: Path) -> None:
    (folder / MANIFEST).write_text(manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")


def source_weights(name: str) -> dict[str, Tensor]:
    folder = locate_bundle(name)
    return _read_tensors(folder / SOURCE, read_manifest(folder))


def load_bundle(name: str, device: torch.device) -> Bundle:
    folder = locate_bundle(name)
    manifest = read_manifest(folder)
    weights = source_weights(name)
    with _naming_versions(manifest):
        architecture = find_architecture(manifest.architecture, manifest.config)
        outputs = len(manifest.classes)
        if outputs == 2 or Headed.HEAD in weights:  # it may have one output, or no head of its own
            outputs = count_classes(architecture, weights)
        network = load_network(architecture, outputs, weights)
        modules = dict(network.named_modules())
        if not manifest.selected_blocks or not all(b in modules for b in manifest.selected_blocks):
            raise UsageError(
                f"{folder / MANIFEST} must select at least one block, and only blocks that "
                f"{manifest.architecture} has. Restore it, or run 'stream-tta prepare' again."
            )
    if frozen := frozen_layers(network):
        message = (
            "%d BatchNorm layers of %s are frozen, and do not adapt. Prepare the bundle again."
        )
        log.warning(message, len(frozen), name)
    model = Classifier(network, manifest.preprocessing).to(device)
    prepared: dict[str, Tensor] = {}
    for file in (PREPARED, *manifest.additions):
        prepared |= _read_tensors(folder / Path(file).name, manifest)
    return Bundle(manifest, model, prepared)


@contextmanager
def _naming_versions(manifest: Manifest) -> Iterator[None]:
    """transformers renames weights between its versions."""
    try:
        yield
    except UsageError as error:
        then = (manifest.config or {}).get("transformers_version")
        if not (then and find_spec("transformers")) or then == (now := version("transformers")):
            raise
        raise UsageError(
            f"The bundle was prepared with transformers {then}, and does not load with {now}. "
            f"Install that version, or prepare it again. ({str(error).partition('. ')[0]}.)"
        ) from error


def _read_tensors(path: Path, manifest: Manifest) -> dict[str, Tensor]:
    fix = "Copy the bundle again, or run 'stream-tta prepare'."
    try:
        content = path.read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {brief(error)}. {fix}") from error
    if hashlib.sha256(content).hexdigest() != (manifest.files | manifest.additions).get(path.name):
        raise UsageError(f"{path} is damaged: it does not match its hash in {MANIFEST}. {fix}")
    return load(content)
