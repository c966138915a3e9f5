"""A snapshot's manifest: one partition, at one committed offset. Reading it needs no torch."""

import hashlib
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

import msgpack
from pydantic import BaseModel, ConfigDict, Field, StrictInt

from stream_tta.errors import check_version

VERSION = 3
"""Of live mode. Batch mode's format is still version 1."""

_NAMED_BUNDLES = 100

Blob = list[str]
"""The SHA-256 of each chunk of a sensor's state, in order."""
DeadLetterCounts = dict[str, dict[str, StrictInt]]
"""By sensor, and by the kind of reason."""


class CorruptSnapshotError(Exception):
    """Part of a snapshot is missing, or does not match its checksum."""


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class SnapshotManifest(BaseModel):
    model_config = ConfigDict(frozen=True)

    offset: int = Field(ge=0, lt=2**63)
    """The next unread one: every record below it is in the state."""
    settings: dict[str, Any]
    """Those under which the records from `offset` on are to be replayed."""
    sensors: dict[str, Blob] = {}
    idle: list[str] = []
    """The sensors that were out of memory, and so need not be loaded into it."""
    about: dict[str, Any] = {}
    """The worker's description of itself, for the reader."""
    created: float = 0
    """Seconds since 1970, for the reader."""
    workings: dict[str, Any] = {}
    """What the answers depend on besides the settings and `about`."""
    origin: tuple[str, StrictInt] | None = None
    """The frames topic's id, and its number of partitions."""
    dead_letters: DeadLetterCounts = {}
    last_answer: int = Field(default=-1, ge=-1, lt=2**63)
    """The offset of the frame that was answered last."""
    bundle_names: dict[str, str] = {}
    """Of the bundles before the present one, by their fingerprints."""
    record_format: str = "msgpack"
    predictions_topic: str | None = None
    top_k: int | None = Field(default=None, ge=0, lt=2**63)
    """Of the worker's outputs. Later workers keep them, and alerts follow the format."""

    def chunks(self) -> set[str]:
        return {chunk for blob in self.sensors.values() for chunk in blob}

    def with_only(self, sensors: Container[str]) -> "SnapshotManifest":
        kept = {name: blob for name, blob in self.sensors.items() if name in sensors}
        return self.model_copy(
            update={"sensors": kept, "idle": [n for n in self.idle if n in kept]}
        )

    def known_bundles(self) -> dict[str, str]:
        """With the present one."""
        own = [self.about.get(key) for key in ("bundle_fingerprint", "bundle")]
        known = self.bundle_names | ({str(own[0]): str(own[1])} if all(own) else {})
        return dict(list(known.items())[-_NAMED_BUNDLES:])

    def pack(self) -> bytes:
        version = VERSION if self.settings.get("mode") == "live" else 1
        body = msgpack.packb({"version": version, **self.model_dump()})
        packed: bytes = hashlib.sha256(body).digest() + body
        return packed

    @classmethod
    def unpack(cls, content: bytes) -> "SnapshotManifest":
        digest, body = content[:32], content[32:]
        if hashlib.sha256(body).digest() != digest:
            raise CorruptSnapshotError("its manifest does not match its checksum")
        try:
            fields = msgpack.unpackb(body)
            check_version("A snapshot", fields["version"], VERSION)
            return cls.model_validate(fields)
        except (ValueError, TypeError, LookupError) as error:
            raise CorruptSnapshotError("its manifest is not one of ours") from error


def list_dead_letters(newest: Iterable[SnapshotManifest]) -> list[dict[str, Any]]:
    """From each partition's newest snapshot. The most frequent come first."""
    counts: Counter[tuple[str, str]] = Counter()
    for manifest in newest:
        for sensor, own in manifest.dead_letters.items():
            counts.update({(sensor, reason): count for reason, count in own.items()})
    return [{"sensor": s, "reason": r, "count": count} for (s, r), count in counts.most_common()]


def describe_dead_letters(letters: Sequence[Mapping[str, Any]]) -> str:
    most = (f"{row['count']:,} from {row['sensor']!r} ({row['reason']})" for row in letters[:5])
    return (
        f"Dead letters: {sum(row['count'] for row in letters):,}, of which {', '.join(most)}. "
        "'stream-tta tail dead-letters' has each."
    )


def last_saved(manifests: Iterable[SnapshotManifest]) -> SnapshotManifest:
    """If there is none, an empty one."""
    empty = SnapshotManifest(offset=0, settings={})
    return max(manifests, key=lambda manifest: manifest.created, default=empty)


def newest_about(manifests: Iterable[SnapshotManifest]) -> dict[str, Any]:
    """The settings of the worker that saved last."""
    return last_saved(manifests).about
