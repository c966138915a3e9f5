"""Says, once, when a sensor's frames do not suit the settings. No answer depends on it."""

import logging
import math
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from stream_tta.adaptation.batching import Frame
from stream_tta.adaptation.drift import TRUSTED_DRIFT

log = logging.getLogger(__name__)

_LEAST_BATCH = 16
_TIMED_FRAMES = 200
_CLOCKS = {
    "have no time": range(-(2**63), 0),
    "seem to be timed in seconds": range(14 * 10**8, 4 * 10**9),
    "seem to be timed in micro- or nanoseconds": range(10**14, 2**63),
}
"""By a sensor's first time."""


class Advice:
    def __init__(self, classes: int, *, timed: bool) -> None:
        """`timed` is whether any setting goes by the frames' times."""
        self._classes, self._timed, self._said = classes, timed, False
        self._clocks: dict[str, tuple[int, int]] = {}
        """Each sensor's count of frames, and its time when that was last round."""
        self._clock_faults: set[str] = set()

    def forget(self, sensor: str) -> None:
        self._clocks.pop(sensor, None)

    def watch_clock(self, sensor: str, frame: Frame | None) -> None:
        if not (frame and self._timed):
            return
        time = frame.time
        count, then = self._clocks.get(sensor, (0, time))
        due = count % _TIMED_FRAMES == 0
        self._clocks[sensor] = count + 1, time if due else then
        if not count:
            fault = next((fault for fault, times in _CLOCKS.items() if time in times), None)
        else:
            still = due and 0 <= time - then < _TIMED_FRAMES
            fault = "have a clock that all but stands still" if still else None
        if fault and fault not in self._clock_faults:
            self._clock_faults.add(fault)
            log.warning(
                "The frames of %r %s: one has the time %d. --update-interval goes by that clock, "
                "so the sensor may never learn. Send each frame's time in milliseconds.",
                *(sensor, fault, time),
            )

    def watch_classes(self, sensor: str, labels: Sequence[object], drift: float | None) -> None:
        """Best by the frozen answers, since batch statistics spread any batch over the classes."""
        if len(labels) < _LEAST_BATCH or self._said:
            return
        shares = [count / len(labels) for count in Counter(labels).values()]
        by_chance = sum(share**2 for share in shares)
        repeats = sum(a == b for a, b in pairwise(labels)) / (len(labels) - 1)
        in_runs = repeats - by_chance > (1 - by_chance) * max(0.4, 4 / math.sqrt(len(labels)))
        trusted = drift is not None and drift < TRUSTED_DRIFT
        if (in_runs and by_chance < 0.8) or (trusted and max(shares) > (3 + 1 / self._classes) / 4):
            self._said = True
            log.warning(
                "The batches of %r are dominated by one class at a time, which can make batch "
                "mode worse than the frozen model. Use --mode live, on a worker with --upgrade.",
                sensor,
            )
