"""Adapts a new bundle to each sensor's recent frames, before it answers any."""

import logging
import math
import threading
from collections.abc import Callable, Collection
from contextlib import closing, suppress

from stream_tta.adaptation.checkup.examiner import FRAMES, SOUND_DRIFT
from stream_tta.adaptation.factory import SensorFactory
from stream_tta.spill_store import Spilled
from stream_tta.transport.log import WorkerLog
from stream_tta.transport.records import Adoption, BadRecordError
from stream_tta.worker.decoder import Decoder, Sent
from stream_tta.worker.past_frames import Known, PastFrames, Places
from stream_tta.worker.sensor_cache import SensorCache
from stream_tta.worker.settings_history import Warming

log = logging.getLogger(__name__)


class Warmer:
    """What it makes depends only on the log, so a rebuild from the log makes the same."""

    def __init__(
        self,
        factory: SensorFactory,
        frames: WorkerLog,
        new_cache: Callable[[float], SensorCache],
        stop: threading.Event,
    ) -> None:
        self._factory, self._new_cache = factory, new_cache
        self._decoder = Decoder(factory.bundle.manifest.preprocessing, factory.bit_depth)
        self._past = PastFrames(frames, self._decoder, stop)
        self._ready: dict[int, tuple[Warming, dict[str, Spilled]]] = {}

    def ready_for(self, partition: int) -> Warming | None:
        return self._ready[partition][0] if partition in self._ready else None

    def models(
        self, partition: int, warming: Warming, known: Known, change: int
    ) -> dict[str, Spilled]:
        """Each sensor's, for an upgrade at the offset `change`, which may come well after."""
        if self.ready_for(partition) != warming:
            places = self._past.find(partition, warming, known)
            self._ready[partition] = warming, self._adapted(partition, places)
        ready = self._ready[partition][1]
        renewed = self._past.renewed(partition, warming.until, change, ready)
        young = Known(renewed, change, since=warming.until)
        places = self._past.find(partition, warming._replace(until=change), young)
        kept = {name: model for name, model in ready.items() if name not in renewed}
        return kept | self._adapted(partition, places)

    def renamed(self, partition: int, name: str, adoption: Adoption, frames: int) -> Spilled | None:
        """In place of a model of another bundle, as from a partition that has yet to move."""
        places = self._past.before(adoption, frames)
        return self._adapted(partition, {name: places}).get(name)

    def _adapted(self, partition: int, places: Places) -> dict[str, Spilled]:
        """A sensor whose latest frames are sound gets no earlier ones."""
        models, changed = self._play(partition, {n: own[:FRAMES] for n, own in places.items()})
        longer = {name: places[name] for name in changed if len(places[name]) > FRAMES}
        return models | self._play(partition, longer)[0]

    def _play(self, partition: int, places: Places) -> tuple[dict[str, Spilled], Collection[str]]:
        """Also returns the sensors whose frames differ from the source images."""
        owners = {place: name for name, own in places.items() for place in own}
        if not owners:
            return {}, ()
        log.info("Warming partition %d's sensors on %s frames.", partition, f"{len(owners):,}")
        changed = set(places)
        with closing(self._new_cache(math.inf)) as sensors:
            for place, record in self._past.read(owners):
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
