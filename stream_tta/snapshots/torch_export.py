"""Writes a sensor's networks for PyTorch alone to load."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from stream_tta.adaptation.live.differences import LIVE, completed, mean_weights, networks_in
from stream_tta.adaptation.live.statistics import NORMALISING
from stream_tta.adaptation.live.upgrade import is_current
from stream_tta.adaptation.shelf import fetched
from stream_tta.adaptation.state import SensorState
from stream_tta.methods.state import prefixed, section
from stream_tta.models.architecture import Architecture
from stream_tta.models.bundle import source_weights
from stream_tta.models.checkpoints import count_classes, find_weights, load_network
from stream_tta.models.classifier import Classifier
from stream_tta.models.manifest import Preprocessing
from stream_tta.models.norms import use_statistics
from stream_tta.models.outputs import Headed
from stream_tta.models.specs import find_architecture
from stream_tta.models.twin import weights_of
from stream_tta.snapshots.export import describe_fit, file_stem, own_bundle
from stream_tta.snapshots.manifest import SnapshotManifest


def write_torch(
    bundle: str | None, sensor: str, manifest: SnapshotManifest, state: SensorState, stem: Path
) -> dict[str, Any] | None:
    about = manifest.about
    architecture = find_architecture(about["architecture"], about.get("config"))
    if networks_in(state.tensors):
        source = source_weights(own_bundle(bundle, sensor, manifest))
        state = state._replace(tensors=written_out(state.tensors, source, architecture))
    preprocessing = Preprocessing.model_validate(about["preprocessing"])
    for name, weights in (networks := _networks(architecture, state)).items():
        file = f"{stem}.{file_stem(name.replace('.', '-'))}"
        _write_network(architecture, preprocessing, weights, file)
    current = state.tensors.get("statistics.current")
    condition = None if current is None else int(current)
    return {"condition": condition, "suits": describe_fit(condition, None)} if networks else None


def written_out(
    state: Mapping[str, Tensor], source: Mapping[str, Tensor], architecture: Architecture
) -> dict[str, Tensor]:
    """A live sensor's state with each of its networks whole, and the one that answers too."""
    if not is_current(state):
        return completed(state, source)
    network = load_network(architecture, count_classes(architecture, source), source)
    means = mean_weights(section(state, "method"), weights_of(network))
    network.load_state_dict(fetched(means), strict=False)
    if (own := state.get(f"condition.{int(state['statistics.current'])}.statistics")) is not None:
        use_statistics(network, own[NORMALISING])
    answering = {name: tensor.clone() for name, tensor in network.state_dict().items()}
    return completed(state, source) | prefixed(LIVE, answering)


def _networks(architecture: Architecture, state: SensorState) -> dict[str, dict[str, Tensor]]:
    """The copies of the bundle's network, by the names that the method has given them."""
    present = {
        name: t for name, t in state.tensors.items() if name.startswith(("method.", "live."))
    }
    headed = any(name.endswith(Headed.HEAD) for name in present)
    layout = [Headed.HEAD] if headed else list(architecture.build(2).state_dict())
    found: dict[str, dict[str, Tensor]] = {}
    for prefix in find_weights(present, layout):
        weights = section(present, prefix[:-1])
        if all(name in weights or name.endswith("num_batches_tracked") for name in layout):
            path = prefix[:-1].removeprefix("method.").removesuffix(".network")
            found[f"method-{path}" if path == "live" and prefix != "live." else path] = weights
    return found


def _write_network(
    architecture: Architecture,
    preprocessing: Preprocessing,
    weights: Mapping[str, Tensor],
    stem: str,
) -> None:
    """Write STEM.pt, a state dict, and STEM.pt2, a program from RGB in [0, 1] to logits."""
    torch.save(dict(weights), content := io.BytesIO())  # which would not name a full disk
    Path(f"{stem}.pt").write_bytes(content.getbuffer())
    network = load_network(architecture, count_classes(architecture, weights), weights)
    model = Classifier(network, preprocessing)
    model.lay_out(torch.contiguous_format)
    free = ({0: torch.export.Dim.AUTO},)
    program = torch.export.export(model, (model.blank(2),), dynamic_shapes=free)
    program.example_inputs = None  # they would be stored as a pickle
    torch.export.save(program, content := io.BytesIO())
    Path(f"{stem}.pt2").write_bytes(content.getbuffer())
