"""A partition's sensors, whether in memory or, when idle, spilled to a file."""

import time
from collections.abc import Iterable
from typing import NamedTuple

from stream_tta.adaptation.factory import SensorFactory
from stream_tta.adaptation.sensor import Sensor
from stream_tta.adaptation.state import SensorState
from stream_tta.snapshots.blobs import from_chunks, to_chunks, values_of
from stream_tta.snapshots.manifest import Blob, SnapshotManifest
from stream_tta.worker.spill_store import Spilled, SpillStore

Changed = dict[str, SensorState | Spilled]


class _Idle(NamedTuple):
    chunks: Spilled
    first_waiting: int | None


class SensorCache:
    def __init__(self, factory: SensorFactory, spill_store: SpillStore) -> None:
        self._factory, self._spill_store = factory, spill_store
        self._loaded: dict[str, Sensor] = {}
        self._idle: dict[str, _Idle] = {}
        self._last_offset: dict[str, int] = {}
        self._last_heard: dict[str, float] = {}

    def __len__(self) -> int:
        return len(self._loaded) + len(self._idle)

    def __contains__(self, name: str) -> bool:
        return name in self._loaded or name in self._idle

    @property
    def idle(self) -> list[str]:
        return sorted(self._idle)

    def load(self, name: str, chunks: Iterable[bytes], *, with_model: bool = True) -> None:
        self._loaded[name] = self._factory.new(name, from_chunks(chunks), with_model)
        self._last_heard[name] = time.monotonic()

    def spill(self, name: str, chunks: Iterable[bytes]) -> None:
        spilled = Spilled(self._spill_store, chunks)
        waiting = values_of(spilled)["waiting"]
        self._idle[name] = _Idle(spilled, waiting[0][-1] if waiting else None)

    def fetch(self, name: str, offset: int) -> Sensor:
        """The sensor, made or loaded if need be, for the record at this offset to change."""
        if name in self._idle:
            self.load(name, self._idle[name].chunks)
            del self._idle[name]
        elif name not in self._loaded:
            self._loaded[name] = self._factory.new(name)
        self._last_offset[name], self._last_heard[name] = offset, time.monotonic()
        return self._loaded[name]

    def first_waiting(self) -> dict[str, int]:
        """The offset of each sensor's oldest unanswered frame, if it has one."""
        everyone: dict[str, Sensor | _Idle] = {**self._loaded, **self._idle}
        return {n: first for n, one in everyone.items() if (first := one.first_waiting) is not None}

    def capture(self, previous: SnapshotManifest | None) -> tuple[dict[str, Blob], Changed]:
        """The blobs that the previous snapshot has as they are now, and a copy of the others."""
        names = [*self._loaded, *self._idle]
        kept = {n: previous.sensors[n] for n in names if previous and self._saved_in(n, previous)}
        return kept, {
            name: self._idle[name].chunks if name in self._idle else self._loaded[name].capture()
            for name in names
            if name not in kept
        }

    def _saved_in(self, name: str, snapshot: SnapshotManifest) -> bool:
        return name in snapshot.sensors and self._last_offset.get(name, -1) < snapshot.offset

    def evict_one(self, published: SnapshotManifest, seconds: float) -> None:
        """Spill a sensor that is saved and has long been silent. One at a time: others wait."""
        limit = time.monotonic() - seconds
        for name, sensor in self._loaded.items():
            if self._last_heard[name] <= limit and self._saved_in(name, published):
                self._last_heard[name] = time.monotonic()  # so that a failure is not tried at once
                self.spill(name, to_chunks(sensor.capture()))
                self._loaded.pop(name).close()
                return

    def close(self) -> None:
        for sensor in self._loaded.values():
            sensor.close()
