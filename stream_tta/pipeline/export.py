"""Write the sensors' adapted networks out of their snapshots."""

import hashlib
import json
import logging
import re
from pathlib import Path

from stream_tta.errors import UsageError, unknown_name
from stream_tta.files import staged_folder
from stream_tta.methods.state import section
from stream_tta.models.export import export_network
from stream_tta.models.manifest import CHECKPOINTS, Preprocessing
from stream_tta.progress import Progress, silent
from stream_tta.redis_client import connect_redis
from stream_tta.settings import ExportSettings
from stream_tta.snapshots.blobs import State, from_chunks
from stream_tta.snapshots.manifest import CorruptSnapshotError, SnapshotManifest
from stream_tta.snapshots.redis_store import find_stores
from stream_tta.snapshots.store import PartitionStore

log = logging.getLogger(__name__)

_NETWORKS = {"student": "method.student", "teacher": "method.teacher", "live": "live"}


def export_snapshots(settings: ExportSettings, progress: Progress = silent) -> list[Path]:
    """Export from each sensor's newest sound snapshot, and return the files."""
    out = (settings.out or CHECKPOINTS / settings.name).expanduser()
    with connect_redis(settings.redis) as client, staged_folder(out) as scratch:
        stores = {
            sensor: store
            for store in find_stores(client, settings.name).values()
            for manifest in store.readable_manifests()
            for sensor in manifest.sensors
        }
        if not stores:
            raise UsageError(f"No snapshot of {settings.name!r} has a sensor yet. Try again later.")
        if settings.sensor is not None and settings.sensor not in stores:
            raise unknown_name("sensor", settings.sensor, sorted(stores))
        sensors = sorted(stores) if settings.sensor is None else [settings.sensor]
        for done, sensor in enumerate(sensors, start=1):
            _write(sensor, *_newest(stores[sensor], sensor), scratch)
            progress("Exporting", done, len(sensors))
        return sorted(out / path.name for path in scratch.iterdir())


def _newest(store: PartitionStore, sensor: str) -> tuple[SnapshotManifest, State]:
    for manifest in store.readable_manifests():
        try:
            if sensor in manifest.sensors:
                return manifest, from_chunks(store.read_blob(manifest.sensors[sensor]))
        except CorruptSnapshotError as error:
            log.warning("Passing over the snapshot at offset %d: %s.", manifest.offset, error)
    raise UsageError(f"No snapshot of the sensor {sensor!r} is sound. Restart its worker first.")


def _write(sensor: str, manifest: SnapshotManifest, state: State, folder: Path) -> None:
    about, stem = manifest.about, _file_stem(sensor)
    networks = {name: w for name, key in _NETWORKS.items() if (w := section(state.tensors, key))}
    if not networks:
        raise UsageError(f"The method {about['method']} adapts nothing. Use the bundle's weights.")
    preprocessing = Preprocessing.model_validate(about["preprocessing"])
    for name, weights in networks.items():
        export_network(about["architecture"], preprocessing, weights, folder, f"{stem}.{name}")
    facts = {
        "sensor": sensor,
        "offset": manifest.offset,
        "model_version": state.values["model_version"],
    }
    text = json.dumps({"version": 1, **facts, **about}, indent=2)
    (folder / f"{stem}.export.json").write_text(text + "\n", encoding="utf-8")


def _file_stem(sensor: str) -> str:
    """The name itself if it is safe on any file system, and otherwise a safe, distinct stand-in."""
    plain = re.sub(r"[^a-z0-9_-]", "_", sensor.lower())[:100].lstrip("-")
    return (
        plain if plain == sensor else f"{plain}+{hashlib.sha256(sensor.encode()).hexdigest()[:8]}"
    )
