"""A partition's snapshots in a directory, for a run in one process."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import msgpack
from pydantic import StrictBytes, TypeAdapter

from stream_tta.errors import StoreError, brief
from stream_tta.files import sync_folder, write_durably
from stream_tta.snapshots.store import SnapshotStore

FOLDER = "stream-tta-snapshots"
"""The store's name within a folder of the user's."""
_LIST = TypeAdapter(list[StrictBytes])


class DirectoryStore(SnapshotStore):
    """It has one writer, so it needs no fence."""

    def __init__(self, folder: Path) -> None:
        self._manifests = folder / "manifests"
        self._chunks = folder / "chunks"

    def claim(self) -> None:
        with self._disk_errors():
            self._chunks.mkdir(parents=True, exist_ok=True)
            sync_folder(self._manifests.parent.parent)

    def manifests(self) -> list[bytes]:
        if not self._manifests.exists():
            return []
        content = self._manifests.read_bytes()
        with suppress(ValueError):
            return _LIST.validate_python(msgpack.unpackb(content))
        return [content]  # which fails its checksum

    def _set_manifests(self, manifests: Sequence[bytes]) -> None:
        self._replace(self._manifests, msgpack.packb(list(manifests)))

    def _chunk_names(self) -> set[str]:
        return {path.name for path in self._chunks.iterdir()}

    def _get_chunk(self, name: str) -> bytes | None:
        path = self._chunks / name
        return path.read_bytes() if re.fullmatch("[0-9a-f]{64}", name) and path.exists() else None

    def _put_chunk(self, name: str, chunk: bytes) -> None:
        self._replace(self._chunks / name, chunk)

    def _delete_chunk(self, name: str) -> None:
        (self._chunks / name).unlink()

    def _replace(self, path: Path, content: bytes) -> None:
        with self._disk_errors():
            write_durably(path, content)

    @contextmanager
    def _disk_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(f"{self._manifests.parent}: {brief(error)}") from error
