import json
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from stream_tta.commands import AsJson
from stream_tta.models.manifest import CHECKPOINTS
from stream_tta.reporting.tables import snapshots_table
from stream_tta.reporting.terminal import TerminalView, show
from stream_tta.settings import RedisSettings
from stream_tta.snapshots.manifest import CorruptSnapshotError, SnapshotManifest


class ExportSettings(RedisSettings):
    sensor: str | None = None
    """Export this sensor alone."""
    out: Path | None = None
    """The folder to write to. By default, checkpoints/NAME."""


def list_snapshots(settings: RedisSettings, *, as_json: AsJson = False) -> None:
    """List the snapshots that Redis holds."""
    from stream_tta.redis_client import connect_redis
    from stream_tta.snapshots.redis_store import find_stores

    with connect_redis(settings.redis) as client:
        snapshots = [
            {"partition": number, **_describe(content, store.chunk_size)}
            for number, store in find_stores(client, settings.name).items()
            for content in store.manifests()
        ]
    table = (
        snapshots_table(snapshots) if snapshots else f"Redis holds no snapshot of {settings.name}."
    )
    show(json.dumps(snapshots, indent=2) if as_json else table)


def _describe(content: bytes, chunk_size: Callable[[str], int]) -> dict[str, Any]:
    try:
        manifest = SnapshotManifest.unpack(content)
    except CorruptSnapshotError:
        unknown = dict.fromkeys(("offset", "created", "bytes"))
        return {**unknown, "sensors": [], "settings": {}, "complete": False}
    sizes = [chunk_size(chunk) for chunk in manifest.chunks()]
    return {
        "offset": manifest.offset,
        "created": datetime.fromtimestamp(manifest.created, UTC).isoformat(timespec="seconds"),
        "bytes": sum(sizes),
        "sensors": sorted(manifest.sensors),
        "settings": manifest.settings,
        "complete": all(sizes),
    }


def export(settings: ExportSettings) -> None:
    """Write the adapted student and teacher as plain PyTorch files."""
    from stream_tta.redis_client import connect_redis
    from stream_tta.snapshots.export import export_sensors

    out = (settings.out or CHECKPOINTS / settings.name).expanduser()
    with connect_redis(settings.redis) as client, TerminalView() as view:
        files = export_sensors(client, settings.name, settings.sensor, out, view.progress)
    print(*files, sep="\n")


main = {"list": list_snapshots, "export": export}
