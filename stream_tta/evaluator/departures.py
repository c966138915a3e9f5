"""Puts retirements, which come among the events, in their place among the predictions."""

from typing import NamedTuple

from pydantic import BaseModel

from stream_tta.transport.records import RetireEvent


class _Departure(NamedTuple):
    sensor: str
    offset: int
    last_answer: int


class Departures(BaseModel):
    """All offsets are in the frames topic. Each method returns the sensors that are to go now."""

    pending: list[_Departure] = []
    latest: int = -1
    """The frame that was answered last."""
    furthest: int = -1

    def announce(self, event: RetireEvent) -> list[str]:
        self.pending.append(_Departure(event.sensor or "", event.offset, event.last_answer))
        due = event.last_answer in (self.latest, -1) or self.furthest > event.offset
        return self._take(len(self.pending) * due)

    def before(self, frame: int) -> list[str]:
        """An answer to this frame is counted next."""
        due = next((n for n, one in enumerate(self.pending) if one.offset > frame), None)
        return self._take(len(self.pending) if due is None else due)

    def after(self, frame: int) -> list[str]:
        self.latest, self.furthest = frame, max(frame, self.furthest)
        due = next((n for n, one in enumerate(self.pending) if one.last_answer != frame), None)
        return self._take(len(self.pending) if due is None else due)

    def _take(self, count: int) -> list[str]:
        sensors = [one.sensor for one in self.pending[:count] if one.sensor]
        del self.pending[:count]
        return sensors
