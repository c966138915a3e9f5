"""When a sensor's method may learn."""

import hashlib
import re

from stream_tta.adaptation.state import SensorStatus, Tuning

GOLDEN: float = (5**0.5 - 1) / 2
"""Its multiples, less their whole parts, fall evenly apart however many there are."""


class UpdateSchedule:
    def __init__(self, sensor: str, status: SensorStatus) -> None:
        self.phase = phase_of(sensor)
        self._status = status

    def skips_batch(self, tuning: Tuning) -> bool:
        """Count a batch towards --adapt-every. The first is learned from."""
        status = self._status
        if status.skipped is not None and status.skipped + 1 < tuning.adapt_every:
            status.skipped += 1
            return True
        status.skipped = 0 if tuning.adapt_every > 1 else None
        return False

    def claim_update(self, time: int, tuning: Tuning) -> bool:
        """Whether --update-interval allows an update at this time, which is then counted."""
        status, interval = self._status, 1000 * tuning.update_interval
        if status.last_update is None or time < status.last_update - interval:
            # At the start, and when the sensor's clock has been set back.
            status.last_update = time - interval * (1 - self.phase)
        if interval and time < status.last_update + interval:
            return False
        status.last_update = time
        return True


def phase_of(sensor: str) -> float:
    """Where in a cycle a sensor updates, from 0 to 1. Numbered sensors fall evenly apart."""
    stem = re.sub(r"[0-9]{1,9}\Z", "", sensor)
    start = int.from_bytes(hashlib.sha256(stem.encode()).digest()[:4]) / 2**32
    return (start + int(sensor[len(stem) :] or 0) * GOLDEN) % 1
