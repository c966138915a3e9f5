"""A partition's sensors: a pure function of the bundle, the settings and the records so far."""

import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

from stream_tta.settings import MAX_SENSORS
from stream_tta.snapshots.blobs import State, from_chunks
from stream_tta.snapshots.manifest import SnapshotManifest
from stream_tta.snapshots.store import PartitionStore
from stream_tta.transport.frames import read_frame
from stream_tta.transport.log import Commit, Incoming
from stream_tta.transport.records import BadRecordError, DeadLetter, Flush, Prediction, read_name
from stream_tta.worker.engine import Engine
from stream_tta.worker.recipe import Note, Recipe, write_note
from stream_tta.worker.sensor import Sensor

_KEPT_STARTS = 20


class Cut(NamedTuple):
    """A snapshot that has yet to be written."""

    manifest: SnapshotManifest
    """With the blobs of the sensors that have not changed."""
    changed: Mapping[str, State]


class Partition:
    def __init__(self, engine: Engine, snapshot: SnapshotManifest, store: PartitionStore) -> None:
        """Load a snapshot.

        If its recipe does not fit the engine, its models are of no use, but its batches still say
        which frames are unanswered. Until `retune`, such a partition only cuts batches.
        """
        self._engine = engine
        self.recipe = Recipe.model_validate(snapshot.settings)
        self.position = snapshot.offset
        """The next unread offset."""
        self._answering = not self.recipe.misfits(engine.recipe)
        self._sensors: dict[str, Sensor] = {}
        self._last_record: dict[str, int] = {}
        self._first_unanswered: Callable[[str], int] = lambda _: 0
        for name, blob in snapshot.sensors.items():
            state = from_chunks(store.read_blob(blob))
            sensor = self._sensors[name] = Sensor(name, engine)
            sensor.restore_waiting(state)
            if self._answering:
                sensor.restore_model(state)

    @property
    def outdated(self) -> bool:
        """Whether it is still under its snapshot's recipe, and that is not the engine's."""
        return self.recipe.model_copy(update={"earlier": ()}) != self._engine.recipe

    def retune(self) -> None:
        """Go on under the engine's recipe."""
        earlier = self.recipe.earlier
        if not self._answering:
            earlier = (*earlier, (self.position, self.recipe.batch_size))[-_KEPT_STARTS:]
        self.recipe = self._engine.recipe.model_copy(update={"earlier": earlier})
        self._answering = True

    def pass_over_answered(self, note: Note, committed: int) -> None:
        """For a replay with a gap, which would cut other batches than were answered.

        Up to the committed offset, the models stand still and only unanswered frames are kept.
        """
        self._first_unanswered = lambda sensor: note.first_waiting(sensor, committed)
        for name, sensor in self._sensors.items():
            sensor.forget_frames(self._first_unanswered(name))

    def commit(self) -> Commit:
        firsts = ((name, sensor.first_waiting) for name, sensor in self._sensors.items())
        return write_note(self.recipe, self.position, {n: at for n, at in firsts if at is not None})

    def apply(self, record: Incoming) -> list[Prediction] | list[DeadLetter]:
        """Take in the next record, and return the outputs that it triggers."""
        self.position = record.offset + 1
        try:
            name = read_name("key", record.key)
            content = read_frame(record)
            if name not in self._sensors:
                if isinstance(content, Flush):
                    return []
                if len(self._sensors) >= MAX_SENSORS:
                    raise BadRecordError(f"too many sensors: a partition holds {MAX_SENSORS}")
                self._sensors[name] = Sensor(name, self._engine)
        except BadRecordError as error:
            return [DeadLetter(partition=record.partition, offset=record.offset, reason=str(error))]
        sensor = self._sensors[name]
        self._last_record[name] = record.offset
        if record.offset < self._first_unanswered(name):
            return []
        bygone = next((size for until, size in self.recipe.earlier if record.offset < until), None)
        batches = sensor.cut(content, bygone or self.recipe.batch_size)
        if bygone or not self._answering:
            return []
        return [prediction for batch in batches for prediction in sensor.answer(batch, self.recipe)]

    def cut(self, previous: SnapshotManifest | None) -> Cut:
        """Copy the state. A sensor with no record since the previous snapshot keeps its blob."""
        kept = {
            name: blob
            for name, blob in (previous.sensors if previous else {}).items()
            if previous and self._last_record.get(name, -1) < previous.offset
        }
        manifest = SnapshotManifest(
            offset=self.position,
            settings=self.recipe.model_dump(),
            sensors=kept,
            about=self._engine.describe(),
            created=time.time(),
        )
        return Cut(manifest, {n: s.capture() for n, s in self._sensors.items() if n not in kept})
