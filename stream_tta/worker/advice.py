"""Tells the operator when the settings do not suit the stream. No answer depends on it."""

import logging
import time
from collections import deque
from collections.abc import Callable, Mapping
from itertools import pairwise

log = logging.getLogger(__name__)

STARVED_SECONDS = 10
LAG_SECONDS = 5
LAG_RISES = 6
LEAST_LAG = 50
BACKLOG = 1000
REPORT_SECONDS = 60


class Advice:
    def __init__(self) -> None:
        self._said: set[str] = set()
        self._waiting_since: dict[int, tuple[int, float]] = {}
        self._lags: deque[int] = deque(maxlen=LAG_RISES + 1)
        self._lag_due = self._backlog_due = self._skips_due = 0.0
        self._skipped = 0

    def _once(self, topic: str, message: str, *values: object) -> None:
        if topic not in self._said:
            self._said.add(topic)
            log.warning(message, *values)

    def watch_waiting(self, oldest: Mapping[int, int]) -> None:
        """Call when there is nothing to read, with each partition's oldest waiting offset."""
        now, earlier = time.monotonic(), self._waiting_since
        self._waiting_since = {
            number: earlier[number] if earlier.get(number, (-1,))[0] == offset else (offset, now)
            for number, offset in oldest.items()
        }
        if any(now - since > STARVED_SECONDS for _, since in self._waiting_since.values()):
            self._once(
                "starved",
                "Frames have waited over %d s for their batch to fill. Live mode answers each at "
                "once: start the worker with --mode live --upgrade.",
                STARVED_SECONDS,
            )

    def watch_skipping(self, frames: int) -> None:
        self._skipped += frames
        if frames and time.monotonic() >= self._skips_due:
            self._skips_due = time.monotonic() + REPORT_SECONDS
            message = "Sensors are behind. Frames skipped for --max-staleness so far: %s."
            log.warning(message, f"{self._skipped:,}")

    def watch_lag(self, measure: Callable[[], int | None]) -> None:
        if time.monotonic() < self._lag_due:
            return
        lag, self._lag_due = measure(), time.monotonic() + LAG_SECONDS
        if lag is None:
            return
        self._lags.append(lag)
        if lag >= BACKLOG and time.monotonic() >= self._backlog_due:
            self._backlog_due = time.monotonic() + REPORT_SECONDS
            log.info("The backlog is %s records. The partitions take turns.", f"{lag:,}")
        if lag < LEAST_LAG:
            self._said.discard("lag")
        elif sum(a < b for a, b in pairwise(self._lags)) >= LAG_RISES:
            self._once(
                "lag",
                "The lag keeps growing, and is now %d records. Raise --update-interval, so that "
                "sensors learn less often, or start more workers.",
                lag,
            )
