"""A partition's sensors: a pure function of the bundle, the settings and the records so far."""

import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

from stream_tta.settings import MAX_SENSORS
from stream_tta.snapshots.blobs import State
from stream_tta.snapshots.manifest import SnapshotManifest
from stream_tta.snapshots.shelf import Shelved
from stream_tta.snapshots.store import PartitionStore
from stream_tta.transport.frames import read_frame
from stream_tta.transport.log import Commit, Incoming
from stream_tta.transport.records import (
    BadRecordError,
    Command,
    DeadLetter,
    Event,
    Flush,
    Prediction,
    read_name,
)
from stream_tta.worker.bulletin import SHOWN, Seen
from stream_tta.worker.decoder import Reading
from stream_tta.worker.engine import Engine
from stream_tta.worker.recipe import HISTORY, Note, Recipe, write_note
from stream_tta.worker.roster import Roster

Output = Prediction | Event | DeadLetter

_OBEYED = {
    "freeze": "is frozen: it answers, and no longer adapts",
    "resume": "adapts again",
    "reset": "starts again from the bundle",
    "rollback": "is back at its last healthy state",
}


class Cut(NamedTuple):
    """A snapshot that has yet to be written."""

    manifest: SnapshotManifest
    """With the blobs of the sensors that have not changed."""
    changed: Mapping[str, State | Shelved]


class Partition:
    def __init__(self, engine: Engine, snapshot: SnapshotManifest, store: PartitionStore) -> None:
        """Load a snapshot.

        If its recipe does not fit the engine, its models are of no use, but its batches still say
        which frames are unanswered. Until `retune`, such a partition only cuts batches.
        """
        self._engine = engine
        self.recipe = Recipe.model_validate(snapshot.settings)
        self.outdated = self.recipe.model_dump(exclude=HISTORY) != engine.recipe.model_dump(
            exclude=HISTORY
        )
        """Whether it is still under its snapshot's recipe, and that is not the engine's."""
        self.position = snapshot.offset
        """The next unread offset."""
        self.sensors = Roster(engine)
        self.updates = 0
        """That have taken effect since it was loaded."""
        self.seen: dict[str, list[Seen]] = {}
        """Each sensor's latest answered frames. Whoever shows them empties this."""
        self._answering = not self.recipe.misfits(engine.recipe)
        self._first_unanswered: Callable[[str], int] = lambda _: 0
        for name, blob in snapshot.sensors.items():
            if self._answering and name in snapshot.idle:
                self.sensors.shelve(name, store.read_blob(blob))
            else:
                self.sensors.load(name, store.read_blob(blob), with_model=self._answering)

    def retune(self) -> None:
        """Go on under the engine's recipe."""
        self.recipe = self.recipe.followed_by(self._engine.recipe, self.position)
        self._answering, self.outdated = True, False

    def pass_over_answered(self, note: Note, committed: int) -> None:
        """For a replay with a gap, which would cut other batches than were answered.

        Up to the committed offset, the models stand still and only unanswered frames are kept.
        """
        self._first_unanswered = lambda sensor: note.first_waiting(sensor, committed)
        for name in self.sensors.first_waiting():
            self.sensors.fetch(name, self.position).forget_frames(self._first_unanswered(name))

    def commit(self) -> Commit:
        return write_note(self.recipe, self.position, self.sensors.first_waiting())

    def apply(self, record: Incoming, reading: Reading = None) -> list[Output]:
        """Take in the next record, and return the outputs that it triggers."""
        self.position = record.offset + 1
        try:
            name = read_name("key", record.key)
            content = reading() if reading else read_frame(record)
            if new := name not in self.sensors:
                if isinstance(content, Flush):
                    return []
                if len(self.sensors) >= MAX_SENSORS:
                    raise BadRecordError(f"too many sensors: a partition holds {MAX_SENSORS}")
        except BadRecordError as error:
            return [DeadLetter(partition=record.partition, offset=record.offset, reason=str(error))]
        sensor = self.sensors.fetch(name, record.offset)
        bygone = self.recipe.bygone_size(record.offset)
        answering = self._answering and not bygone
        if isinstance(content, Command):
            if not answering and content.action in ("reset", "rollback"):
                return []  # of a model that is gone. A freeze outlives it
            sensor.obey(content.action)
            unheard = ", though it has sent no frame to this partition" if new else ""
            return [_event(record, name, content.action, _OBEYED[content.action] + unheard)]
        if record.offset < self._first_unanswered(name):
            return []
        batches = sensor.cut(content, bygone or self.recipe.answered_together)
        outputs: list[Output] = []
        for batch in batches if answering else ():
            version = sensor.model_version
            predictions, rolled_back = sensor.answer(batch, self.recipe.at(record.offset))
            self.updates += sensor.model_version > version and not rolled_back
            shown = zip(predictions[-SHOWN:], (p.pixels for p in batch[-SHOWN:]), strict=True)
            self.seen[name] = [*self.seen.get(name, ()), *shown][-SHOWN:]
            outputs += predictions
            if rolled_back:
                outputs.append(
                    _event(record, name, "guard_rollback", f"is rolled back: {rolled_back}")
                )
            self._engine.advice.watch_batch(predictions)
        return outputs

    def cut(self, previous: SnapshotManifest | None) -> Cut:
        """Copy the state. A sensor with no record since the previous snapshot keeps its blob."""
        kept = {
            name: previous.sensors[name]
            for name in self.sensors
            if previous and self.sensors.saved_in(name, previous)
        }
        manifest = SnapshotManifest(
            offset=self.position,
            settings=self.recipe.model_dump(),
            sensors=kept,
            idle=self.sensors.idle,
            about=self._engine.describe(),
            created=time.time(),
        )
        return Cut(manifest, {n: self.sensors.capture(n) for n in self.sensors if n not in kept})


def _event(record: Incoming, sensor: str, kind: str, news: str) -> Event:
    return Event(
        event=kind,
        partition=record.partition,
        offset=record.offset,
        sensor=sensor,
        message=f"The sensor {sensor!r} {news}.",
    )
