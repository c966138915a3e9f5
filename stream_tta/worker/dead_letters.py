"""Counts the records that could not be used, and logs them at a bounded rate."""

import logging
import math
import time
from collections.abc import Sequence
from typing import NamedTuple

from stream_tta.settings import MAX_SENSORS
from stream_tta.snapshots.manifest import DeadLetterCounts

log = logging.getLogger(__name__)

LOG_SECONDS = 10
_OTHERS = "(others)"


class Refusal(NamedTuple):
    sensor: str
    partition: int
    offset: int
    reason: str


def count_refusal(counts: DeadLetterCounts, refusal: Refusal) -> None:
    room = refusal.sensor in counts or len(counts) < MAX_SENSORS
    own, kind = (
        counts.setdefault(refusal.sensor if room else _OTHERS, {}),
        refusal.reason.partition(":")[0],
    )
    own[kind] = own.get(kind, 0) + 1


class DeadLetterLog:
    def __init__(self) -> None:
        self._unsaid, self._said_at = 0, -math.inf
        self._latest: Refusal | None = None

    def add(self, committed: Sequence[Refusal]) -> None:
        if committed:
            self._unsaid, self._latest = self._unsaid + len(committed), committed[-1]

    def say(self, *, at_once: bool = False) -> None:
        due = at_once or time.monotonic() - self._said_at >= LOG_SECONDS
        if self._latest and due:
            log.warning(
                "New dead letters: %d. The latest is from %r, in partition %d at offset %d: %s.",
                *(self._unsaid, *self._latest),
            )
            self._unsaid, self._latest, self._said_at = 0, None, time.monotonic()
