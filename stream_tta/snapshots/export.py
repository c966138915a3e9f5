"""Write the sensors' adapted networks out of their snapshots, for use without stream-tta."""

import hashlib
import json
import logging
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from stream_tta.adaptation.drift import TRUSTED_DRIFT
from stream_tta.adaptation.state import SensorState
from stream_tta.errors import UsageError, unknown_name
from stream_tta.files import staged_folder
from stream_tta.models.factories import IN_MEMORY
from stream_tta.models.manifest import locate_bundle, read_manifest
from stream_tta.progress import OnProgress
from stream_tta.snapshots.blobs import from_chunks
from stream_tta.snapshots.manifest import CorruptSnapshotError, SnapshotManifest
from stream_tta.snapshots.store import SnapshotStore

log = logging.getLogger(__name__)


Writer = Callable[[str, SnapshotManifest, SensorState, Path], Mapping[str, Any] | None]
"""Writes a sensor's files, whose names begin with a path. It returns what is known of them, or
None if there is nothing to write."""


def own_bundle(given: str | None, sensor: str, manifest: SnapshotManifest) -> str:
    """Its name, once it is known to be the one that the sensor has adapted."""
    name = given or str(manifest.about["bundle"])
    try:
        fingerprint = read_manifest(locate_bundle(name)).fingerprint
    except UsageError as error:
        raise UsageError(f"{error} To export, --bundle must name the sensor's.") from error
    if fingerprint != manifest.settings["bundle"]:
        raise UsageError(
            f"The sensor {sensor!r} has adapted another bundle than {name} now is. "
            "Give its own to --bundle."
        )
    return name


def export_sensors(
    stores: Mapping[str, SnapshotStore], write: Writer, out: Path, progress: OnProgress
) -> list[Path]:
    """Export from each sensor's newest sound snapshot, and return the files."""
    with staged_folder(out) as scratch:
        for done, (sensor, store) in enumerate(sorted(stores.items()), start=1):
            (manifest, state), stem = _newest(store, sensor), file_stem(sensor)
            if manifest.about["architecture"].startswith(IN_MEMORY):
                raise UsageError(
                    f"{sensor!r} adapts a module that only its own program has. There, call the "
                    "Adapter's restore, and then its export."
                )
            if (facts := write(sensor, manifest, state, scratch / stem)) is None:
                log.warning("The sensor %r has no adapted network.", sensor)
            else:
                log.warning("%s: %s", sensor, facts["suits"])
                place = {"offset": manifest.offset, "model_version": state.values["model_version"]}
                content = {"version": 1, "sensor": sensor, **place, **facts, **manifest.about}
                text = json.dumps(content, indent=2)
                (scratch / f"{stem}.export.json").write_text(text + "\n", encoding="utf-8")
            progress("Exporting", done, len(stores))
        if not (files := sorted(out / path.name for path in scratch.iterdir())):
            raise UsageError(
                f"There is no network to export: {manifest.about['method']} adapts nothing, or the "
                "sensors are set aside or new. Use the bundle's weights."
            )
        return files


def find_sensors(
    stores: Iterable[SnapshotStore], origin: str, only: str | None
) -> dict[str, SnapshotStore]:
    found = {
        sensor: store
        for store in stores
        for manifest in store.readable_manifests()
        for sensor in manifest.sensors
    }
    if not found:
        raise UsageError(f"No snapshot of {origin!r} has a sensor yet. Try again later.")
    if only is not None and only not in found:
        raise unknown_name("sensor", only, sorted(found))
    return found if only is None else {only: found[only]}


def _newest(store: SnapshotStore, sensor: str) -> tuple[SnapshotManifest, SensorState]:
    for manifest in store.readable_manifests():
        try:
            if sensor in manifest.sensors:
                return manifest, from_chunks(store.read_blob(manifest.sensors[sensor]))
        except CorruptSnapshotError as error:
            log.warning("Passing over the snapshot at offset %d: %s.", manifest.offset, error)
    raise UsageError(f"No snapshot of the sensor {sensor!r} is sound. Restart its worker first.")


def file_stem(sensor: str) -> str:
    """The name itself if it is safe on any file system, and otherwise a safe, distinct stand-in."""
    plain = re.sub(r"[^a-z0-9_-]", "_", sensor.lower())[:100].lstrip("-")
    return (
        plain if plain == sensor else f"{plain}+{hashlib.sha256(sensor.encode()).hexdigest()[:8]}"
    )


def describe_fit(condition: int | None, drift: float | None) -> str:
    which = "its latest frames" if condition is None else f"its frames in condition {condition}"
    if drift is not None and drift < TRUSTED_DRIFT:
        return (
            f"It suits frames like {which}, whose statistics are near the source's (drift "
            f"{drift:.3f}). It no longer adapts, so export again when the camera changes."
        )
    far = "" if drift is None else f", which are far from clean (drift {drift:.2f})"
    return (
        f"It suits only frames like {which}{far}. It no longer adapts: once the lens is cleaned or "
        "the light changes, it can be far worse than the frozen model."
    )
