import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from stream_tta.commands import AsJson
from stream_tta.errors import UsageError
from stream_tta.models.manifest import CHECKPOINTS
from stream_tta.reporting.tables import snapshots_table
from stream_tta.reporting.terminal import TerminalView, show
from stream_tta.settings import RedisSettings
from stream_tta.snapshots.directory_store import FOLDER, DirectoryStore
from stream_tta.snapshots.manifest import CorruptSnapshotError, SnapshotManifest
from stream_tta.snapshots.store import SnapshotStore


class ExportSettings(RedisSettings):
    name: str = Field(default="", validate_default=False)
    """The pipeline to export from."""
    run: Path | None = Field(default=None, title="DIR")
    """Or else the folder of a run, or one that Adapter.save wrote."""
    format: Literal["torch", "onnx"] = "torch"
    """torch, for each of the method's networks, or onnx, for all that makes an answer."""
    bundle: str | None = Field(default=None, min_length=1)
    """The sensors' bundle, if it is not where it was when they ran."""
    condition: int | None = Field(default=None, ge=0)
    """For onnx: which of a live sensor's conditions to export. By default, its latest."""
    sensor: str | None = None
    """Export this sensor alone."""
    out: Path | None = None
    """The folder to write to. By default, checkpoints/NAME, or export in the run's folder."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not (self.name or self.run):
            raise UsageError("--name is required: the pipeline's. Or give --run, a run's folder.")
        if self.condition is not None and self.format != "onnx":
            raise UsageError("--condition is for ONNX. Add --format onnx, or leave it out.")
        return self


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
    """Write the adapted models as PyTorch or ONNX files."""
    from stream_tta.snapshots.export import export_sensors, find_sensors
    from stream_tta.snapshots.onnx_export import OnnxWriter
    from stream_tta.snapshots.torch_export import write_torch

    usual = settings.run / "export" if settings.run else CHECKPOINTS / settings.name
    onnx = OnnxWriter(settings.bundle, settings.condition)
    write = onnx if settings.format == "onnx" else partial(write_torch, settings.bundle)
    out = settings.out or usual
    with _stores(settings) as stores, TerminalView() as view:
        sensors = find_sensors(stores, str(settings.run or settings.name), settings.sensor)
        files = export_sensors(sensors, write, out.expanduser(), view.progress)
    print(*files, sep="\n")


@contextmanager
def _stores(settings: ExportSettings) -> Iterator[Iterable[SnapshotStore]]:
    from stream_tta.redis_client import connect_redis
    from stream_tta.snapshots.redis_store import find_stores

    if settings.run is None:
        with connect_redis(settings.redis) as client:
            yield find_stores(client, settings.name).values()
    elif (folder := settings.run.expanduser() / FOLDER).is_dir():
        yield [DirectoryStore(folder)]
    else:
        raise UsageError(f"{settings.run} has no {FOLDER}. Give --run the --out of a finished run.")


main = {"list": list_snapshots, "export": export}
