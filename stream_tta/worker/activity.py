"""Notes when each sensor of a partition was last heard, and that the worker is alive."""

import threading
import time
from collections.abc import Mapping, Set

from stream_tta.feeds.store import Pulse, SensorActivity
from stream_tta.settings import MAX_SENSORS

_LATEST = 0.2
"""The latest gap's share in the usual one."""


class ActivityWatch:
    """Only alerts and the page depend on it, so it may read the clock."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._sensors: dict[str, SensorActivity] = {}
        self._changed: set[str] = set()
        self._progressed = time.time()
        self._since: float | None = None

    def go_on_from(self, earlier: Mapping[str, SensorActivity]) -> None:
        self._sensors = {name: own.model_copy() for name, own in earlier.items()}

    def note_frame(
        self, sensor: str, sent: int, refusal: str | None, own_time: int | None = None
    ) -> None:
        with self._lock:
            own = self._entry(sensor)
            if own.sent is not None:
                own.gap += (max(0, sent - own.sent) / 1000 - own.gap) * (_LATEST if own.gap else 1)
            own.heard, own.sent, own.reason = time.time(), sent, refusal or ""
            own.unreadable = own.unreadable + 1 if refusal else 0
            own.time = own.time if own_time is None else own_time

    def time_of(self, sensor: str | None) -> int | None:
        """It outlasts a restart."""
        with self._lock:
            return own.time if (own := self._sensors.get(sensor or "")) else None

    def note_pause(self, sensor: str, *, paused: bool) -> None:
        with self._lock:
            self._entry(sensor).paused = paused

    def forget(self, sensor: str) -> None:
        with self._lock:
            self._sensors.pop(sensor, None)
            self._changed.discard(sensor)

    def note_progress(self, *, listening: bool) -> None:
        self._progressed = time.time()
        if listening and self._since is None:
            self._since = self._progressed

    def take(self, deleted: Set[str]) -> tuple[dict[str, SensorActivity], Pulse]:
        """What has changed, or is deleted from the store and has come back."""
        with self._lock:
            self._changed |= self._sensors.keys() & deleted
            changed = {name: self._sensors[name].model_copy() for name in self._changed}
            self._changed = set()
            listening = None if self._since is None else (self._since, self._progressed)
        return changed, Pulse(stalled=time.time() - self._progressed, listening=listening)

    def _entry(self, sensor: str) -> SensorActivity:
        if sensor not in self._sensors:
            if len(self._sensors) >= 2 * MAX_SENSORS:  # of which unreadable ones take no place
                return SensorActivity()
            self._sensors[sensor] = SensorActivity()
        self._changed.add(sensor)
        return self._sensors[sensor]
