"""--max-staleness: a frame is skipped if the log already holds far later ones of its sensor.

That depends on how far the worker had read. So each commit notes it, and a replay reads as far.
"""

from contextlib import suppress
from typing import NamedTuple

from stream_tta.transport.frames import read_content
from stream_tta.transport.log import Incoming
from stream_tta.transport.records import BadRecordError, Frame
from stream_tta.worker.inbox import Inbox

SIGHT_BYTES = 256 * 2**20
"""How far a worker reads ahead, over all its partitions."""
_KEPT = 20
"""So many stretches fit in a commit's note."""


class Stretch(NamedTuple):
    """Offsets whose frames were judged alike. The first and the last were skipped."""

    first: int
    last: int
    horizon: int
    """The frames below this offset were in sight."""
    bound: int
    """In milliseconds."""


class Skips(NamedTuple):
    """What a commit notes."""

    stretches: tuple[Stretch, ...] = ()
    forgotten: int = -1
    """The last skipped offset that they no longer hold."""


class Staleness:
    def __init__(self, inbox: Inbox, seconds: float | None, noted: Skips, committed: int) -> None:
        self._inbox, self._committed = inbox, committed
        self._bound = None if seconds is None else round(1000 * seconds)
        self._stretches, self._forgotten = list(noted.stretches), noted.forgotten
        self._open = False
        """Whether all frames since the last stretch have been judged as its were."""
        self._horizon = -1
        self._latest: dict[bytes | None, list[int]] = {}
        """The times of each sensor's last two frames below the horizon. One could be wrong."""

    @property
    def noted(self) -> Skips:
        return Skips(tuple(self._stretches), self._forgotten)

    def _stretch_at(self, offset: int) -> Stretch | None:
        return next((one for one in self._stretches if one.first <= offset <= one.last), None)

    def can_judge(self, record: Incoming) -> bool:
        """Not in a replay that has yet to read as far as the first run had."""
        stretch = self._stretch_at(record.offset)
        return stretch is None or stretch.horizon <= self._inbox.end

    def wants_snapshot(self, saved: int) -> bool:
        return sum(one.last >= saved for one in self._stretches) >= _KEPT // 2

    def may_skip(self, record: Incoming, saved: int) -> bool:
        """Of the inbox's first record."""
        stretch = self._stretch_for(record.offset, saved)
        return bool(stretch and (not self.can_judge(record) or self._stale(record, stretch)))

    def skips(self, record: Incoming, saved: int) -> str | None:
        """The id of a frame to skip, which has just left the inbox."""
        stretch, kept = self._stretch_for(record.offset, saved), self._stretches
        stale = stretch and self._stale(record, stretch)
        if stretch and stale is not None and record.offset >= self._committed:
            kept.append(kept.pop()._replace(last=record.offset) if self._open else stretch)
            if len(kept) > _KEPT:
                self._forgotten = kept.pop(0).last
            self._open = True
        return stale

    def _stretch_for(self, offset: int, saved: int) -> Stretch | None:
        """None at the price of forgetting what a replay from the offset `saved` needs."""
        if offset < self._committed:
            return self._stretch_at(offset)
        kept = self._stretches
        self._open = self._open and kept[-1].horizon == self._inbox.end
        no_room = not self._open and len(kept) == _KEPT and kept[0].last >= saved
        if self._bound is None or no_room or not self._inbox.records:
            return None
        return Stretch(offset, offset, self._inbox.end, self._bound)

    def _stale(self, record: Incoming, stretch: Stretch) -> str | None:
        if stretch.horizon != self._horizon:
            self._look_up_to(stretch.horizon, record)
        frame = _frame_in(record)
        if frame is None or frame.once:  # whose sender waits for the answer
            return None
        behind = min(self._latest[record.key]) - (frame.time or 0)
        return frame.id if behind > stretch.bound else None

    def _look_up_to(self, horizon: int, first: Incoming) -> None:
        self._horizon, self._latest = horizon, {}
        later = (record for record in self._inbox.records if record is not first)
        for record in reversed([first, *later]):
            times = self._latest.setdefault(record.key, [])
            if record.offset < horizon and len(times) < 2 and (frame := _frame_in(record)):
                times.append(frame.time or 0)


def _frame_in(record: Incoming) -> Frame | None:
    with suppress(BadRecordError):
        if isinstance(content := read_content(record), Frame):
            return content
    return None
