"""Finds in the log the latest frames that each sensor's present model has had."""

import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple

from stream_tta.transport.frames import digest_of, read_content
from stream_tta.transport.log import Incoming, WorkerLog
from stream_tta.transport.records import Adoption, BadRecordError, Command, Frame, read_name
from stream_tta.worker import repeats
from stream_tta.worker.decoder import Decoder
from stream_tta.worker.settings_history import Warming

LOOK_BACK = 100_000
"""Offsets, or a hundred for each frame that a sensor is to get if that is more."""
_SPAN = 2000
_MOST_RENAMES = 50
"""Through which a sensor's frames are followed back."""


class StoppedError(Exception):
    """The worker is to stop, and the models are not ready."""


class Place(NamedTuple):
    renames: int
    """Of the frame's sensor, since."""
    partition: int
    offset: int


Places = dict[str, list[Place]]
"""Of each sensor's frames, newest first."""


class Known(NamedTuple):
    """The sensors that a partition had at an offset. Any others have sent a record since."""

    names: Collection[str]
    offset: int
    since: int = 0
    """Their models have had no frame before it."""


class _Sending(NamedTuple):
    offset: int
    id: str
    digest: bytes | None
    """Of a frame that is marked `once`."""


_Ending = Command | Adoption
"""Of a model: a reset, which tells of a lens that was cleaned, a retirement, or a rename."""


class _Trail:
    """A sensor's records, as far back as they have been read."""

    def __init__(self, decodes: Callable[[int], bool]) -> None:
        self._decodes = decodes
        self._entries: list[_Sending | _Ending] = []
        self.offsets: list[int] = []
        """Of the frames since the last ending, without those that the worker knew again."""
        self.ending: _Ending | None = None
        self.settled = False
        """Whether no earlier record can matter."""

    def extend_back(self, entries: list[_Sending | _Ending], wanted: int) -> None:
        self._entries[:0], self.offsets = entries, []
        notes, taken, retired = repeats.Notes(), 0, False
        firsts: dict[str, int] = {}
        for entry in self._entries:
            if isinstance(entry, _Sending):
                differs = entry.digest and notes.get(entry.id, entry.digest) != entry.digest
                if differs and not self._decodes(firsts[entry.id]):  # so the id was still free
                    del notes[entry.id]
                with suppress(BadRecordError):
                    if not (entry.digest and repeats.is_repeat(notes, entry.id, entry.digest)):
                        self.offsets.append(entry.offset)
                        firsts |= {entry.id: entry.offset} if entry.digest else {}
                        taken += 1
            else:
                self.offsets, self.ending = [], entry
                if isinstance(entry, Command) and entry.action == "retire":
                    notes, retired = {}, True
        self.offsets = self.offsets[::-1][:wanted]
        whole = bool(self.ending) or len(self.offsets) == wanted
        ids_known = not notes or taken >= len(self.offsets) + repeats.REMEMBERED
        self.settled = retired or (whole and ids_known)


class PastFrames:
    def __init__(self, frames: WorkerLog, decoder: Decoder, stop: threading.Event) -> None:
        self._log, self._decoder, self._stop = frames, decoder, stop

    def _decodes(self, partition: int, offset: int) -> bool:
        with suppress(BadRecordError):
            return any(map(self._decoder.read, self._records(partition, offset, offset + 1)))
        return False

    def find(self, partition: int, warming: Warming, known: Known, renames: int = 0) -> Places:
        """It reads back until each sensor has enough, however quiet one has been."""
        (until, wanted), found = warming, Places()
        new_trail = partial(_Trail, cache(partial(self._decodes, partition)))
        trails = defaultdict(new_trail, {name: new_trail() for name in known.names})
        for end in range(until, max(known.since, until - max(LOOK_BACK, 100 * wanted)), -_SPAN):
            if end <= known.offset and all(trail.settled for trail in trails.values()):
                break
            for name, entries in self._index(partition, max(0, end - _SPAN), end).items():
                if (name in trails or end > known.offset) and not trails[name].settled:
                    trails[name].extend_back(entries, wanted)
        for name, trail in trails.items():
            own = [Place(renames, partition, offset) for offset in trail.offsets]
            if isinstance(trail.ending, Adoption) and renames < _MOST_RENAMES:
                own += self.before(trail.ending, wanted - len(own), renames + 1)
            found |= {name: own} if own else {}
        return found

    def before(self, adoption: Adoption, wanted: int, renames: int = 1) -> list[Place]:
        """The frames of a renamed sensor's former name."""
        name, until = adoption.former_name, adoption.former_offset
        then = Warming(until, wanted), Known([name], until)
        return self.find(adoption.former_partition, *then, renames).get(name, []) if wanted else []

    def renewed(self, partition: int, start: int, end: int, names: Collection[str]) -> set[str]:
        """The sensors whose models have begun or ended between these offsets."""
        return {
            name
            for first in range(start, end, _SPAN)
            for name, entries in self._index(partition, first, min(end, first + _SPAN)).items()
            if name not in names or not all(isinstance(entry, _Sending) for entry in entries)
        }

    def read(self, places: Collection[Place]) -> Iterator[tuple[Place, Incoming]]:
        """Those under former names first."""
        for leg in sorted({place[:2] for place in places}, reverse=True):
            offsets = {place.offset for place in places if place[:2] == leg}
            for record in self._records(leg[1], min(offsets), max(offsets) + 1):
                if record.offset in offsets:
                    yield Place(*leg, record.offset), record

    def _index(self, partition: int, start: int, end: int) -> dict[str, list[_Sending | _Ending]]:
        entries = defaultdict[str, list[_Sending | _Ending]](list)
        for record in self._records(partition, start, end):
            with suppress(BadRecordError):
                name, content = read_name("key", record.key), read_content(record)
                if isinstance(content, Frame):
                    digest = digest_of(content) if content.once else None
                    entries[name].append(_Sending(record.offset, content.id or "", digest))
                elif isinstance(content, Adoption) or (
                    isinstance(content, Command) and content.action in ("reset", "retire")
                ):
                    entries[name].append(content)
        return entries

    def _records(self, partition: int, start: int, end: int) -> Iterator[Incoming]:
        for record in self._log.read(partition, start, end):
            if self._stop.is_set():
                raise StoppedError
            yield record
