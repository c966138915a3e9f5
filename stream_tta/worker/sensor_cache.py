"""A partition's sensors, whether in memory or, when idle, spilled to a file."""

import math
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from stream_tta.adaptation.batching import Batcher
from stream_tta.adaptation.factory import SensorFactory
from stream_tta.adaptation.sensor import Sensor
from stream_tta.adaptation.state import PAUSED, SensorState
from stream_tta.errors import StoreError
from stream_tta.models.allocator import return_freed_memory
from stream_tta.snapshots.blobs import from_chunks, to_chunks, values_of
from stream_tta.snapshots.manifest import Blob, SnapshotManifest
from stream_tta.spill_store import Spilled, SpillStore
from stream_tta.worker.memory_budget import MemoryBudget

Changed = dict[str, SensorState | Spilled]


class _Idle(NamedTuple):
    chunks: Spilled
    first_waiting: int | None


class _Moment(NamedTuple):
    """In seconds, by two clocks. In a replay or a backlog, the log's runs faster."""

    real: float
    logged: float


class SensorCache:
    def __init__(
        self,
        factory: SensorFactory,
        spill_store: SpillStore,
        budget: MemoryBudget,
        idle_timeout: float,
    ) -> None:
        self.budget = budget
        self._factory, self._spill_store, self._idle_timeout = factory, spill_store, idle_timeout
        self._loaded: dict[str, Sensor] = {}
        self._idle: dict[str, _Idle] = {}
        self._last_offset: dict[str, int] = {}
        self._last_heard: dict[str, _Moment] = {}
        self._logged = math.inf
        """The latest of the records' timestamps, once there is one. No sensor's own is trusted."""

    def __len__(self) -> int:
        return len(self._loaded) + len(self._idle)

    def __contains__(self, name: str) -> bool:
        return name in self._loaded or name in self._idle

    def __iter__(self) -> Iterator[str]:
        return chain(self._loaded, self._idle)

    @property
    def idle(self) -> list[str]:
        return sorted(self._idle)

    def load(self, name: str, chunks: Iterable[bytes]) -> None:
        self._admit(self._factory.new(name, from_chunks(chunks)))

    def _admit(self, sensor: Sensor) -> None:
        self._idle.pop(name := sensor.name, None)
        self._loaded[name], self._last_heard[name] = sensor, self._now()
        self.budget.admit(sensor, partial(self.evict, name))

    def _let_go(self, name: str) -> None:
        if sensor := self._loaded.pop(name, None):
            self.budget.release(sensor)
            sensor.close()

    def note_use(self, name: str) -> None:
        """Others may leave memory for it, also those of other partitions."""
        if sensor := self._loaded.get(name):
            self.budget.note_use(sensor)

    def keep(self, name: str) -> None:
        """In memory, until its use is noted."""
        self.budget.keep(self._loaded[name])

    def loaded(self, name: str) -> Sensor | None:
        return self._loaded.get(name)

    def awaited(self, name: str) -> Future[Any] | None:
        """By its next frame. To find that out, a live sensor is loaded."""
        if name in self._idle and self._factory.settings.mode == "live":
            with suppress(StoreError):  # which the record will meet too
                self.load(name, self._idle[name].chunks)
        if awaited := self._loaded[name].awaited if name in self._loaded else None:
            self.keep(name)
        return awaited

    def spill(self, name: str, chunks: Iterable[bytes]) -> None:
        spilled = Spilled(self._spill_store, chunks)
        waiting = values_of(spilled)["waiting"]
        self._idle[name] = _Idle(spilled, waiting[0][-1] if waiting else None)

    def note_time(self, timestamp: int) -> None:
        first = self._logged == math.inf
        self._logged = timestamp / 1000 if first else max(self._logged, timestamp / 1000)
        if first:
            self._last_heard = dict.fromkeys(self._last_heard, self._now())

    def _now(self) -> _Moment:
        return _Moment(time.monotonic(), self._logged)

    def fetch(self, name: str, offset: int) -> Sensor:
        """The sensor, made or loaded if need be, for the record at this offset to change."""
        if name not in self._loaded:
            self.evict_one()
            if name in self._idle:
                self.load(name, self._idle[name].chunks)
            else:
                self._admit(self._factory.new(name))
        self._last_offset[name], self._last_heard[name] = offset, self._now()
        return self._loaded[name]

    def replace_model(self, name: str, donor: SensorState, offset: int) -> None:
        """It keeps what outlives a model, and is loaded at its next record."""
        state = from_chunks(self.evict(name)).with_model_of(donor)
        self.spill(name, to_chunks(state))
        self._last_offset[name] = offset

    def is_paused(self, name: str) -> bool:
        if name in self._loaded:
            return self._loaded[name].status.paused
        return bool(values_of(self._idle[name].chunks).get(PAUSED))

    def remove(self, name: str) -> None:
        self._let_go(name)
        for table in (self._idle, self._last_offset, self._last_heard):
            table.pop(name, None)
        self._factory.advice.forget(name)
        return_freed_memory()

    def has_waiting(self, name: str) -> bool:
        own = self._loaded[name].batcher if name in self._loaded else self._idle.get(name)
        return own is not None and own.first_waiting is not None

    def first_waiting(self) -> dict[str, int]:
        """The offset of each sensor's oldest unanswered frame, if it has one."""
        batchers = {name: sensor.batcher for name, sensor in self._loaded.items()}
        everyone: dict[str, Batcher | _Idle] = {**batchers, **self._idle}
        return {n: first for n, one in everyone.items() if (first := one.first_waiting) is not None}

    def capture(self, previous: SnapshotManifest | None) -> tuple[dict[str, Blob], Changed]:
        """The blobs that the previous snapshot has as they are now, and a copy of the others."""
        names = list(self)
        kept = {n: previous.sensors[n] for n in names if previous and self._saved_in(n, previous)}
        return kept, {
            name: self._idle[name].chunks if name in self._idle else self._loaded[name].capture()
            for name in names
            if name not in kept
        }

    def _saved_in(self, name: str, snapshot: SnapshotManifest) -> bool:
        return name in snapshot.sensors and self._last_offset.get(name, -1) < snapshot.offset

    def evict_one(self) -> None:
        """Spill a sensor that has long been silent. One at a time: others wait."""
        now = self._now()
        for name, sensor in self._loaded.items():
            real, logged = self._last_heard[name]
            if self.budget.keeps(sensor):
                continue
            if now.real - real >= self._idle_timeout or now.logged - logged > self._idle_timeout:
                self.evict(name)
                return

    def evict(self, name: str) -> Spilled:
        if name in self._loaded:
            self.spill(name, to_chunks(self._loaded[name].capture()))
            self._let_go(name)
        return self._idle[name].chunks

    def close(self) -> None:
        for name in list(self._loaded):
            self._let_go(name)
