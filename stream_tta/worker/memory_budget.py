"""Decides which sensors leave memory when they take too much: those heard longest ago."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from stream_tta.adaptation.sensor import Sensor

log = logging.getLogger(__name__)

_WEIGHED_EVERY = 32
"""Records. Weighing a sensor takes a good part of a small frame's time."""
_ACTIVE_SECONDS = 10


@dataclass
class _Resident:
    evict: Callable[[], object]
    bytes: int = 0
    uses: int = 0
    heard: float = 0
    kept: bool = False


class MemoryBudget:
    """One for all of a worker's partitions. No answer depends on it."""

    def __init__(self, limit: float = math.inf) -> None:
        self._limit, self.total = limit, 0
        self._residents: dict[Sensor, _Resident] = {}
        """From the longest silent on."""
        self._warned = False

    def holds(self, count: int) -> bool:
        """Whether so many sensors of the usual size fit."""
        return count * self.total / max(1, len(self._residents)) <= self._limit

    def admit(self, sensor: Sensor, evict: Callable[[], object]) -> None:
        self._residents[sensor] = _Resident(evict)
        self._weigh(sensor)

    def note_use(self, sensor: Sensor) -> None:
        """After a record, which may have made it larger."""
        self._residents[sensor] = own = self._residents.pop(sensor)
        own.uses, own.heard, own.kept = own.uses + 1, time.monotonic(), False
        if own.uses % _WEIGHED_EVERY == 1:
            self._weigh(sensor)

    def keep(self, sensor: Sensor) -> None:
        """While it is in a step, or its next record waits for an update that leaving would undo."""
        self._residents[sensor].kept = True

    def keeps(self, sensor: Sensor) -> bool:
        return self._residents[sensor].kept

    def release(self, sensor: Sensor) -> None:
        self.total -= self._residents.pop(sensor).bytes

    def _weigh(self, sensor: Sensor) -> None:
        own, size = self._residents[sensor], sensor.bytes_in_memory()
        self.total, own.bytes = self.total + size - own.bytes, size
        while self.total > self._limit:
            others = (one for one in self._residents.values() if not (one.kept or one is own))
            if (oldest := next(others, None)) is None:
                return
            if not self._warned and time.monotonic() - oldest.heard < _ACTIVE_SECONDS:
                self._warned = True
                log.warning(
                    "Only %d sensors fit in --memory-budget, so active ones leave memory and come "
                    "back, which is slow. Raise it, or start more workers.",
                    len(self._residents) - 1,
                )
            oldest.evict()
