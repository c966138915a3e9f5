"""A partition's sensors, whether in memory or idle on the shelf."""

import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from stream_tta.snapshots.blobs import State, from_chunks, to_chunks, values_of
from stream_tta.snapshots.manifest import SnapshotManifest
from stream_tta.snapshots.shelf import Shelved
from stream_tta.worker.engine import Engine
from stream_tta.worker.sensor import Sensor


class _Idle(NamedTuple):
    chunks: Shelved
    first_waiting: int | None


class Roster:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._awake: dict[str, Sensor] = {}
        self._idle: dict[str, _Idle] = {}
        self._last_offset: dict[str, int] = {}
        self._last_heard: dict[str, float] = {}

    def __iter__(self) -> Iterator[str]:
        return iter([*self._awake, *self._idle])

    def __len__(self) -> int:
        return len(self._awake) + len(self._idle)

    def __contains__(self, name: str) -> bool:
        return name in self._awake or name in self._idle

    @property
    def idle(self) -> list[str]:
        return sorted(self._idle)

    def load(self, name: str, chunks: Iterable[bytes], *, with_model: bool = True) -> None:
        state, sensor = from_chunks(chunks), Sensor(name, self._engine)
        sensor.restore_waiting(state)
        if with_model:
            sensor.restore_model(state)
        self._awake[name], self._last_heard[name] = sensor, time.monotonic()

    def shelve(self, name: str, chunks: Iterable[bytes]) -> None:
        shelved = Shelved(self._engine.shelf, chunks)
        waiting = values_of(shelved)["waiting"]
        self._idle[name] = _Idle(shelved, waiting[0][-1] if waiting else None)

    def fetch(self, name: str, offset: int) -> Sensor:
        """The sensor, made or woken if need be, for the record at this offset to change."""
        if name in self._idle:
            self.load(name, self._idle[name].chunks)
            del self._idle[name]
        elif name not in self._awake:
            self._awake[name] = Sensor(name, self._engine)
        self._last_offset[name], self._last_heard[name] = offset, time.monotonic()
        return self._awake[name]

    def first_waiting(self) -> dict[str, int]:
        """The offset of each sensor's oldest unanswered frame, if it has one."""
        everyone: dict[str, Sensor | _Idle] = {**self._awake, **self._idle}
        firsts = ((name, everyone[name].first_waiting) for name in sorted(everyone))
        return {name: first for name, first in firsts if first is not None}

    def saved_in(self, name: str, snapshot: SnapshotManifest) -> bool:
        """Whether the snapshot has the sensor as it is now."""
        return name in snapshot.sensors and self._last_offset.get(name, -1) < snapshot.offset

    def capture(self, name: str) -> State | Shelved:
        return self._idle[name].chunks if name in self._idle else self._awake[name].capture()

    def retire_one(self, published: SnapshotManifest, seconds: float) -> None:
        """Shelve a sensor that is saved and has long been silent. One at a time: others wait."""
        limit = time.monotonic() - seconds
        for name, sensor in self._awake.items():
            if self._last_heard[name] <= limit and self.saved_in(name, published):
                self._last_heard[name] = time.monotonic()  # so that a failure is not tried at once
                self.shelve(name, to_chunks(sensor.capture()))
                self._awake.pop(name).close()
                return

    def close(self) -> None:
        for sensor in self._awake.values():
            sensor.close()
