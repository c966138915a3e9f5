"""Where a partition's snapshots are kept, and the rules that every such place follows."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from stream_tta.errors import FencedError
from stream_tta.snapshots.manifest import Blob, CorruptSnapshotError, SnapshotManifest, checksum

KEPT_SNAPSHOTS = 3


class SnapshotStore(ABC):
    """One partition's, as one would-be owner sees it. Only the latest claimant can write."""

    def write_blob(self, chunks: Iterable[bytes]) -> Blob:
        blob = []
        for chunk in chunks:
            blob.append(checksum(chunk))
            self._put_chunk(blob[-1], chunk)
        return blob

    def read_blob(self, blob: Blob) -> Iterator[bytes]:
        for name in blob:
            chunk = self._get_chunk(name)
            if chunk is None or checksum(chunk) != name:
                fault = "is missing" if chunk is None else "does not match its checksum"
                raise CorruptSnapshotError(f"chunk {name[:12]} {fault}")
            yield chunk

    def is_whole(self, manifest: SnapshotManifest) -> bool:
        return all(checksum(self._get_chunk(name) or b"") == name for name in manifest.chunks())

    def publish(self, manifest: SnapshotManifest) -> None:
        """Make a snapshot the latest, in one step, and collect what none now reaches."""
        if not manifest.chunks() <= self._chunk_names():
            raise FencedError("chunks that the snapshot needs are gone")
        older = (_without_retired(one, manifest) for one in self.manifests()[: KEPT_SNAPSHOTS - 1])
        self._set_manifests([manifest.pack(), *older])
        self.collect()

    def read_handover(self, blob: Blob) -> list[bytes] | None:
        """A renamed sensor's model, if it is still there."""
        chunks = [self._get_handed_over(name) or b"" for name in blob]
        return chunks if list(map(checksum, chunks)) == blob else None

    def _get_handed_over(self, name: str) -> bytes | None:
        return None

    def collect(self) -> None:
        """Delete the chunks of old snapshots, and of those that were never published."""
        reached = {chunk for manifest in self.readable_manifests() for chunk in manifest.chunks()}
        for name in self._chunk_names() - reached:
            self._delete_chunk(name)

    def readable_manifests(self) -> list[SnapshotManifest]:
        found = []
        for content in self.manifests():
            with suppress(CorruptSnapshotError):
                found.append(SnapshotManifest.unpack(content))
        return found

    def keep_only(self, offset: int) -> SnapshotManifest:
        """Drop every snapshot but the one at this offset."""
        found = [manifest for manifest in self.readable_manifests() if manifest.offset == offset]
        if not found:
            raise CorruptSnapshotError(f"none is at offset {offset}")
        self._set_manifests([found[0].pack()])
        self.collect()
        return found[0]

    def clear(self) -> None:
        self._set_manifests([])

    @abstractmethod
    def claim(self) -> None:
        """Become the writer."""

    @abstractmethod
    def manifests(self) -> list[bytes]:
        """Packed, and newest first."""

    @abstractmethod
    def _set_manifests(self, manifests: Sequence[bytes]) -> None: ...

    @abstractmethod
    def _chunk_names(self) -> set[str]: ...

    @abstractmethod
    def _get_chunk(self, name: str) -> bytes | None: ...

    @abstractmethod
    def _put_chunk(self, name: str, chunk: bytes) -> None: ...

    @abstractmethod
    def _delete_chunk(self, name: str) -> None: ...


def _without_retired(content: bytes, newest: SnapshotManifest) -> bytes:
    """A replay from the older snapshot would only retire them again."""
    with suppress(CorruptSnapshotError):
        if (older := SnapshotManifest.unpack(content)).sensors.keys() - newest.sensors.keys():
            return older.with_only(newest.sensors).pack()
    return content
