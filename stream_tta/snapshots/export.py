"""Write the sensors' adapted networks out of their snapshots, for PyTorch alone to load."""

import hashlib
import io
import json
import logging
import re
from collections.abc import Mapping
from pathlib import Path

import torch
from redis import Redis
from torch import Tensor

from stream_tta.adaptation.state import SensorState
from stream_tta.errors import UsageError, unknown_name
from stream_tta.files import staged_folder
from stream_tta.methods.state import section
from stream_tta.models.checkpoints import count_classes, find_weights, load_network
from stream_tta.models.classifier import Classifier
from stream_tta.models.manifest import Preprocessing
from stream_tta.models.specs import find_architecture
from stream_tta.progress import OnProgress
from stream_tta.snapshots.blobs import from_chunks
from stream_tta.snapshots.manifest import CorruptSnapshotError, SnapshotManifest
from stream_tta.snapshots.redis_store import find_stores
from stream_tta.snapshots.store import SnapshotStore

log = logging.getLogger(__name__)


def export_sensors(
    client: Redis, name: str, only: str | None, out: Path, progress: OnProgress
) -> list[Path]:
    """Export from each sensor's newest sound snapshot, and return the files."""
    with staged_folder(out) as scratch:
        stores = {
            sensor: store
            for store in find_stores(client, name).values()
            for manifest in store.readable_manifests()
            for sensor in manifest.sensors
        }
        if not stores:
            raise UsageError(f"No snapshot of {name!r} has a sensor yet. Try again later.")
        if only is not None and only not in stores:
            raise unknown_name("sensor", only, sorted(stores))
        sensors = sorted(stores) if only is None else [only]
        for done, sensor in enumerate(sensors, start=1):
            manifest, state = _newest(stores[sensor], sensor)
            if networks := _networks(manifest.about["architecture"], state):
                _write(sensor, manifest, state, networks, scratch)
            else:
                log.warning("The sensor %r has no adapted network.", sensor)
            progress("Exporting", done, len(sensors))
        if not (files := sorted(out / path.name for path in scratch.iterdir())):
            raise UsageError(
                f"There is no network to export: {manifest.about['method']} adapts nothing, or the "
                "sensors are set aside or new. Use the bundle's weights."
            )
        return files


def _newest(store: SnapshotStore, sensor: str) -> tuple[SnapshotManifest, SensorState]:
    for manifest in store.readable_manifests():
        try:
            if sensor in manifest.sensors:
                return manifest, from_chunks(store.read_blob(manifest.sensors[sensor]))
        except CorruptSnapshotError as error:
            log.warning("Passing over the snapshot at offset %d: %s.", manifest.offset, error)
    raise UsageError(f"No snapshot of the sensor {sensor!r} is sound. Restart its worker first.")


def _networks(spec: str, state: SensorState) -> dict[str, dict[str, Tensor]]:
    """The copies of the bundle's network, by the names that the method has given them."""
    layout = find_architecture(spec).build(2).state_dict()
    present = {
        name: t for name, t in state.tensors.items() if name.startswith(("method.", "live."))
    }
    found: dict[str, dict[str, Tensor]] = {}
    for prefix in find_weights(present, layout):
        weights = section(present, prefix[:-1])
        if all(name in weights or name.endswith("num_batches_tracked") for name in layout):
            path = prefix[:-1].removeprefix("method.").removesuffix(".network")
            found[f"method-{path}" if path == "live" and prefix != "live." else path] = weights
    return found


def _write(
    sensor: str,
    manifest: SnapshotManifest,
    state: SensorState,
    networks: Mapping[str, Mapping[str, Tensor]],
    folder: Path,
) -> None:
    about, stem = manifest.about, _file_stem(sensor)
    preprocessing = Preprocessing.model_validate(about["preprocessing"])
    for name, weights in networks.items():
        file = f"{stem}.{_file_stem(name.replace('.', '-'))}"
        _write_network(about["architecture"], preprocessing, weights, folder, file)
    facts = {
        "sensor": sensor,
        "offset": manifest.offset,
        "model_version": state.values["model_version"],
    }
    text = json.dumps({"version": 1, **facts, **about}, indent=2)
    (folder / f"{stem}.export.json").write_text(text + "\n", encoding="utf-8")


def _write_network(
    spec: str, preprocessing: Preprocessing, weights: Mapping[str, Tensor], folder: Path, stem: str
) -> None:
    """Write STEM.pt, a state dict, and STEM.pt2, a program from RGB in [0, 1] to logits."""
    torch.save(dict(weights), content := io.BytesIO())  # which would not name a full disk
    (folder / f"{stem}.pt").write_bytes(content.getbuffer())
    architecture = find_architecture(spec)
    network = load_network(architecture, count_classes(architecture, weights), weights)
    model = Classifier(network, preprocessing)
    model.lay_out(torch.contiguous_format)
    example = torch.zeros(2, 3, model.size, model.size)
    program = torch.export.export(model, (example,), dynamic_shapes=({0: torch.export.Dim.AUTO},))
    program.example_inputs = None  # they would be stored as a pickle
    torch.export.save(program, content := io.BytesIO())
    (folder / f"{stem}.pt2").write_bytes(content.getbuffer())


def _file_stem(sensor: str) -> str:
    """The name itself if it is safe on any file system, and otherwise a safe, distinct stand-in."""
    plain = re.sub(r"[^a-z0-9_-]", "_", sensor.lower())[:100].lstrip("-")
    return (
        plain if plain == sensor else f"{plain}+{hashlib.sha256(sensor.encode()).hexdigest()[:8]}"
    )
