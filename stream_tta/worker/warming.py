"""Adapts a new bundle to each sensor's recent frames, before it answers any."""

import logging
import math
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, suppress
from typing import NamedTuple

from stream_tta.adaptation.checkup.examiner import FRAMES, SOUND_DRIFT
from stream_tta.adaptation.factory import SensorFactory
from stream_tta.spill_store import Spilled
from stream_tta.transport.frames import read_content
from stream_tta.transport.log import Incoming, WorkerLog
from stream_tta.transport.records import Adoption, BadRecordError, Command, Frame, read_name
from stream_tta.worker.decoder import Decoder, Sent
from stream_tta.worker.sensor_cache import SensorCache
from stream_tta.worker.settings_history import Warming

log = logging.getLogger(__name__)

_LOOK_BACK = 100
"""It looks through at most so many offsets for each frame that a sensor is to get."""
_LEAST_SPAN = 2000
_MOST_RENAMES = 3
"""Through which a sensor's frames are followed back."""


class Place(NamedTuple):
    renames: int
    """Of the frame's sensor, since."""
    partition: int
    offset: int


Places = dict[str, list[Place]]
"""Of each sensor's frames, newest first."""
_Entry = tuple[str, int | Command | Adoption]
"""A sensor, and the offset of a frame of its, or what has ended its model."""


class StoppedError(Exception):
    """The worker is to stop, and the models are not ready."""


class Warmer:
    """What it makes depends only on the log, so a rebuild from the log makes the same."""

    def __init__(
        self,
        factory: SensorFactory,
        frames: WorkerLog,
        new_cache: Callable[[float], SensorCache],
        stop: threading.Event,
    ) -> None:
        self._stop = stop
        self._factory, self._log, self._new_cache = factory, frames, new_cache
        self._decoder = Decoder(factory.bundle.manifest.preprocessing, factory.bit_depth)
        self._ready: dict[int, tuple[Warming, dict[str, Spilled]]] = {}

    def ready_for(self, partition: int) -> Warming | None:
        return self._ready[partition][0] if partition in self._ready else None

    def models(self, partition: int, warming: Warming) -> dict[str, Spilled]:
        """Each sensor's. One whose latest frames are sound gets no earlier ones."""
        if self.ready_for(partition) != warming:
            places = self._find(partition, warming)
            models, changed = self._play(partition, {n: own[:FRAMES] for n, own in places.items()})
            longer = {name: places[name] for name in changed if len(places[name]) > FRAMES}
            self._ready[partition] = warming, models | self._play(partition, longer)[0]
        return self._ready[partition][1]

    def _find(self, partition: int, warming: Warming, renames: int = 0) -> Places:
        """None from before a reset, which tells of a lens that was cleaned, or a retirement."""
        found, ended = defaultdict[str, list[Place]](list), dict[str, Command | Adoption]()
        span, (until, wanted) = max(warming.frames, _LEAST_SPAN), warming
        for end in range(until, max(0, until - _LOOK_BACK * wanted), -span):
            before = sum(map(len, found.values()))
            for name, entry in reversed(self._index(partition, max(0, end - span), end)):
                if not isinstance(entry, int):
                    ended.setdefault(name, entry)
                elif name not in ended and len(found[name]) < wanted:
                    found[name].append(Place(renames, partition, entry))
            if sum(map(len, found.values())) == before:
                break
        for name, last in ended.items():
            lacking = wanted - len(found.get(name, ()))
            if isinstance(last, Adoption) and lacking and renames < _MOST_RENAMES:
                then = Warming(last.former_offset, lacking)
                found[name] += self._find(last.former_partition, then, renames + 1).get(
                    last.former_name, []
                )
        return {name: own for name, own in found.items() if own}

    def _index(self, partition: int, start: int, end: int) -> list[_Entry]:
        entries = list[_Entry]()
        for record in self._log.read(partition, start, end):
            with suppress(BadRecordError):
                name, content = read_name("key", record.key), read_content(record)
                if isinstance(content, Frame):
                    entries.append((name, record.offset))
                elif isinstance(content, Adoption) or (
                    isinstance(content, Command) and content.action in ("reset", "retire")
                ):
                    entries.append((name, content))
        return entries

    def _read(self, places: Collection[Place]) -> Iterator[tuple[Place, Incoming]]:
        """Those under former names first."""
        for leg in sorted({place[:2] for place in places}, reverse=True):
            offsets = {place.offset for place in places if place[:2] == leg}
            for record in self._log.read(leg[1], min(offsets), max(offsets) + 1):
                if self._stop.is_set():
                    raise StoppedError
                if record.offset in offsets:
                    yield Place(*leg, record.offset), record

    def _play(self, partition: int, places: Places) -> tuple[dict[str, Spilled], Collection[str]]:
        """Also returns the sensors whose frames differ from the source images."""
        owners = {place: name for name, own in places.items() for place in own}
        if not owners:
            return {}, ()
        log.info("Warming partition %d's sensors on %s frames.", partition, f"{len(owners):,}")
        changed = set(places)
        with closing(self._new_cache(math.inf)) as sensors:
            for place, record in self._read(owners):
                name = owners[place]
                with suppress(BadRecordError):
                    if isinstance(sent := self._decoder.read(record), Sent):
                        sensor = sensors.fetch(name, record.offset)
                        for batch in self._factory.answer(sensor, sent.frame):
                            drift = batch.answers[-1].drift
                            sound = drift is not None and drift <= SOUND_DRIFT
                            (changed.discard if sound else changed.add)(name)
                sensors.note_use(name)
                if place == places[name][0] and name in sensors:
                    sensors.evict(name)
            return {name: sensors.evict(name) for name in list(sensors)}, changed
