"""Tells the operator when the settings do not suit the stream. No answer depends on it."""

import logging
import math
import time
from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise

from stream_tta.transport.records import Prediction
from stream_tta.worker.guard import TRUSTED_DRIFT

log = logging.getLogger(__name__)

STARVED_SECONDS = 10
LAG_SECONDS = 5
LAG_RISES = 6
LEAST_LAG = 50
_LEAST_BATCH = 16


class Advice:
    def __init__(self, classes: int) -> None:
        self._classes = classes
        self._said: set[str] = set()
        self._waiting_since: dict[int, tuple[int, float]] = {}
        self._lags: deque[int] = deque(maxlen=LAG_RISES + 1)
        self._lag_due = 0.0

    def _once(self, topic: str, message: str, *values: object) -> None:
        if topic not in self._said:
            self._said.add(topic)
            log.warning(message, *values)

    def watch_batch(self, batch: Sequence[Prediction]) -> None:
        """By the frozen answers, since batch statistics spread any batch over the classes."""
        if len(batch) < _LEAST_BATCH or "classes" in self._said:
            return
        labels = [p.label if p.frozen_label is None else p.frozen_label for p in batch]
        shares = [count / len(batch) for count in Counter(labels).values()]
        by_chance = sum(share**2 for share in shares)
        repeats = sum(a == b for a, b in pairwise(labels)) / (len(batch) - 1)
        in_runs = repeats - by_chance > (1 - by_chance) * max(0.4, 4 / math.sqrt(len(batch)))
        drift = batch[0].drift
        trusted = drift is not None and drift < TRUSTED_DRIFT
        if (in_runs and by_chance < 0.8) or (trusted and max(shares) > (3 + 1 / self._classes) / 4):
            self._once(
                "classes",
                "The batches of %r are dominated by one class at a time, which can make batch "
                "mode worse than the frozen model. Use --mode live.",
                batch[0].sensor,
            )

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
                "Frames have waited over %d s for their batch to fill. Use --mode live, which "
                "answers each at once.",
                STARVED_SECONDS,
            )

    def watch_lag(self, measure: Callable[[], int | None]) -> None:
        if time.monotonic() < self._lag_due:
            return
        lag, self._lag_due = measure(), time.monotonic() + LAG_SECONDS
        if lag is None:
            return
        self._lags.append(lag)
        if lag < LEAST_LAG:
            self._said.discard("lag")
        elif sum(a < b for a, b in pairwise(self._lags)) >= LAG_RISES:
            self._once(
                "lag",
                "The lag keeps growing, and is now %d records. Raise --update-interval, so that "
                "sensors learn less often, or start more workers.",
                lag,
            )
