"""Chooses what a partition resumes from."""

from collections.abc import Callable
from typing import NamedTuple

from stream_tta.adaptation.factory import SensorFactory
from stream_tta.adaptation.state import StateSettings
from stream_tta.errors import StoreError, UsageError
from stream_tta.feeds.store import FeedStore
from stream_tta.settings import as_flag
from stream_tta.snapshots.blobs import from_chunks, to_chunks
from stream_tta.snapshots.manifest import CorruptSnapshotError, SnapshotManifest
from stream_tta.snapshots.store import SnapshotStore
from stream_tta.transport.log import Commit, Origin, WorkerLog
from stream_tta.transport.records import Event
from stream_tta.worker.forgotten_offsets import find_offset
from stream_tta.worker.generation import Generation
from stream_tta.worker.sensor_cache import SensorCache
from stream_tta.worker.settings_history import Note, SettingsHistory, Warming, read_note

_ROUNDING_FLAGS = "precision", "compile", "engine", "step_size", "threads", "device"
_ROUNDING_FACTS = "torch", "processor", "recomputation", "strict determinism"


class Recovered(NamedTuple):
    sensors: SensorCache
    settings: SettingsHistory
    position: int
    snapshot: SnapshotManifest
    sound_base: bool
    """Whether later snapshots can build on that."""
    note: Note
    has_gap: bool
    """A replay with a gap would make other batches than were answered. So up to the committed
    offset the models stand still, and only unanswered frames are kept."""
    unwarmed: bool
    """Whether the sensors have yet to get the models that an upgrade has warmed."""


class Recovery:
    """One attempt. It writes nothing, but leaves `events` to report and may find a stale store."""

    def __init__(
        self,
        number: int,
        factory: SensorFactory,
        new_cache: Callable[[], SensorCache],
        origin: Origin,
        generation: Generation,
        warming: Callable[[int], Warming],
        *,
        start_afresh: bool,
    ) -> None:
        """`warming` is for an upgrade at a given offset."""
        self._generation, self._warming = generation, warming
        self._number, self._factory, self._new_cache = number, factory, new_cache
        self._origin, self.committed = origin, Commit(0)
        self._start_afresh = start_afresh
        self.events: list[Event] = []
        self.upgrade: Event | None = None
        """To be sent once it is saved."""
        self.stale_store = False
        """Whether the store describes some other log, and must be emptied."""

    def find_commit(self, log: WorkerLog, store: SnapshotStore, feeds: FeedStore) -> None:
        """An offset that was set to 0 counts as forgotten, unless a fresh start is wanted."""
        known = log.committed(self._number)
        if known is not None and (known.offset or self._start_afresh):
            self.committed = known
            return
        newest = next(iter(store.readable_manifests()), None)
        offset = find_offset(log, self._number, self._origin, newest, feeds)
        self.committed = Commit(offset)
        if offset:
            self._report(
                "offsets_restored",
                f"Kafka has forgotten the workers' offset. They go on from {offset}, as before.",
            )

    def load(self, store: SnapshotStore, earliest: int) -> Recovered:
        """From the newest sound snapshot or, with none, from the start of the log."""
        for content in store.manifests():
            try:
                snapshot = SnapshotManifest.unpack(content)
                if snapshot.offset <= self.committed.offset:
                    return self._load(snapshot, store, earliest)
            except CorruptSnapshotError as error:
                if content not in store.manifests():
                    raise StoreError("the snapshots changed while they were read") from error
                fault = f"A snapshot is passed over for the one before: {error}."
                self._report("snapshot_corrupt", fault)
                continue
            self.stale_store, ours = True, self.committed.offset
            self._refuse(
                f"in Redis is at offset {snapshot.offset}, ahead of Kafka's {ours}",
                "If the topics were made again, use another --name",
            )
            break
        noted = read_note(self.committed, self._factory.settings).recipe
        empty = SnapshotManifest(offset=0, settings=noted.model_dump())
        return self._load(empty, store, earliest)._replace(sound_base=False)

    def _load(self, snapshot: SnapshotManifest, store: SnapshotStore, earliest: int) -> Recovered:
        committed, wanted = self.committed.offset, self._factory.settings
        try:
            made = SettingsHistory.model_validate(snapshot.settings)
        except ValueError as error:
            raise CorruptSnapshotError("its settings cannot be read") from error
        note = read_note(self.committed, made)
        if snapshot.offset < committed and note.recipe.earlier == made.earlier:
            made = note.recipe  # which knows of any retuning since the snapshot

        position, warming = max(snapshot.offset, earliest), None
        change = max(position, committed)
        if not (misfits := made.misfits(wanted)):
            self._generation.follows(made)
        elif self._generation.upgrades(made):
            warming, message = self._warming(committed), _describe_upgrade(made, wanted, change)
            self.upgrade = Event(
                event="upgraded", partition=self._number, offset=change, message=message
            )
        else:
            fix = "Use the same settings, move a pipeline on with 'worker --upgrade'"
            self._refuse(f"was made with {' and '.join(misfits)}", fix)
        sensors = self._new_cache()
        for name, blob in snapshot.sensors.items():
            chunks = store.read_blob(blob)
            if misfits:  # its model is of no use, but its frames that wait must still be answered
                chunks = to_chunks(from_chunks(chunks).without_model())
            (sensors.spill if name in snapshot.idle else sensors.load)(name, chunks)
        if snapshot.origin and snapshot.origin[1] < self._origin.partitions:
            self._report(
                "partitions_added",
                f"The frames topic has grown from {snapshot.origin[1]} partitions to "
                f"{self._origin.partitions}. A sensor that moves starts from the bundle.",
            )
        if snapshot.offset < committed:
            self._check_rounding(snapshot)
            if note.skipped.forgotten >= snapshot.offset:
                self._report(
                    "answers_changed",
                    f"It is no longer known which frames up to offset {note.skipped.forgotten} "
                    "were skipped. The replay learns from them, and leads to other models.",
                )
            undone = snapshot.workings.get("undoes_activation", False)
            changed = snapshot.about and undone != self._factory.bundle.model.undoes_activation
            if not misfits and (changed or made.policy != wanted.policy):
                self._report(
                    "answers_changed",
                    "An earlier release, or another --memory-budget, answered the last "
                    f"{committed - snapshot.offset} offsets. This worker adapts differently, so "
                    "its replay of them leads to other models.",
                )

        settings = made.followed_by(wanted, change, self._generation.number or 0, warming)
        intact = snapshot.offset >= earliest
        # A new pipeline on an old topic has lost nothing: it starts where the log does.
        if not intact and committed > 0:
            self._report(
                "records_lost",
                f"Kafka no longer holds {earliest - snapshot.offset} offsets that are needed, "
                f"{snapshot.offset} to {earliest - 1}. "
                + (
                    "The models carry on from the snapshot."
                    if snapshot.offset
                    else "With no snapshot, the models start again from the bundle."
                ),
            )
        unchanged = dict(settings) == dict(made) and snapshot.origin == self._origin
        has_gap = not intact and snapshot.offset < committed
        unwarmed = bool(settings.warming and (misfits or snapshot.offset < settings.earlier[-1][0]))
        sound = intact and unchanged
        return Recovered(sensors, settings, position, snapshot, sound, note, has_gap, unwarmed)

    def _check_rounding(self, snapshot: SnapshotManifest) -> None:
        ours = self._factory.describe() | self._factory.describe_workings()
        theirs = snapshot.about | snapshot.workings
        for facts in (ours, theirs):  # two GPUs of one kind round alike
            facts["device"] = facts.get("device", ours["device"]).partition(":")[0]
        changes = [
            as_flag(name, theirs[name], ours[name])
            if name in _ROUNDING_FLAGS
            else f"{name} {theirs[name]} (not {ours[name]})"
            for name in (*_ROUNDING_FLAGS, *_ROUNDING_FACTS)
            if theirs.get(name, ours[name]) != ours[name]
        ]
        if changes:
            message = f"What was answered with {' and '.join(changes)} is replayed without."
            self._report("rounding_changed", message)

    def _refuse(self, fault: str, fix: str) -> None:
        if not self._start_afresh:
            raise UsageError(
                f"The state of partition {self._number} {fault}. {fix}, "
                "or add --start-afresh to go on with unadapted models."
            )
        self._report(
            "started_afresh", f"The state {fault}, so the models start again from the bundle."
        )

    def _report(self, event: str, message: str) -> None:
        offset = self.committed.offset
        self.events.append(
            Event(event=event, partition=self._number, offset=offset, message=message)
        )


def _describe_upgrade(made: StateSettings, wanted: StateSettings, offset: int) -> str:
    return (
        f"From offset {offset} on, {wanted.method} on the bundle {wanted.bundle} answers, in place "
        f"of {made.method} on {made.bundle}."
    )
