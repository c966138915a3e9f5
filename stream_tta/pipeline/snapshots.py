"""Looking at a pipeline's snapshots in Redis."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from stream_tta.redis_client import connect_redis
from stream_tta.settings import RedisSettings
from stream_tta.snapshots.manifest import CorruptSnapshotError, SnapshotManifest
from stream_tta.snapshots.redis_store import find_stores


def list_snapshots(settings: RedisSettings) -> list[dict[str, Any]]:
    """One entry for each kept snapshot: by partition, and newest first."""
    with connect_redis(settings.redis) as client:
        return [
            {"partition": number, **_describe(content, store.chunk_size)}
            for number, store in find_stores(client, settings.name).items()
            for content in store.manifests()
        ]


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
