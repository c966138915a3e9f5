"""A snapshot's manifest: one partition, at one committed offset. Reading it needs no torch."""

import hashlib
from collections.abc import Iterable
from typing import Any

import msgpack
from pydantic import BaseModel, ConfigDict

from stream_tta.errors import check_version

VERSION = 2
"""The newest. One is written in the version of its mode's revision, so that an older worker refuses
only those that it could not go on from."""

Blob = list[str]
"""The SHA-256 of each chunk of a sensor's state, in order."""


class CorruptSnapshotError(Exception):
    """Part of a snapshot is missing, or does not match its checksum."""


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class SnapshotManifest(BaseModel):
    model_config = ConfigDict(frozen=True)

    offset: int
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

    def chunks(self) -> set[str]:
        return {chunk for blob in self.sensors.values() for chunk in blob}

    def pack(self) -> bytes:
        body = msgpack.packb({"version": self.settings.get("revision", 1), **self.model_dump()})
        packed: bytes = hashlib.sha256(body).digest() + body
        return packed

    @classmethod
    def unpack(cls, content: bytes) -> "SnapshotManifest":
        digest, body = content[:32], content[32:]
        if hashlib.sha256(body).digest() != digest:
            raise CorruptSnapshotError("its manifest does not match its checksum")
        fields = msgpack.unpackb(body)
        check_version("A snapshot", fields["version"], VERSION)
        return cls.model_validate(fields)


def newest_about(manifests: Iterable[SnapshotManifest]) -> dict[str, Any]:
    """The settings of the worker that saved last."""
    newest = max(manifests, key=lambda manifest: manifest.created, default=None)
    return newest.about if newest else {}
