"""Chooses what a partition resumes from."""

from collections.abc import Callable
from typing import NamedTuple

from stream_tta.adaptation.factory import SensorFactory
from stream_tta.errors import UsageError
from stream_tta.settings import as_flag
from stream_tta.snapshots.manifest import CorruptSnapshotError, SnapshotManifest
from stream_tta.snapshots.store import SnapshotStore
from stream_tta.transport.log import Commit
from stream_tta.transport.records import Event
from stream_tta.worker.sensor_cache import SensorCache
from stream_tta.worker.settings_history import SettingsHistory, read_note
from stream_tta.worker.spill_store import SpillStore


class Recovered(NamedTuple):
    sensors: SensorCache
    settings: SettingsHistory
    position: int
    snapshot: SnapshotManifest | None
    """The one that was loaded, if later snapshots can build on it."""
    first_unanswered: Callable[[str], int]
    """The offset below which a sensor's frames are to be passed over."""


class Recovery:
    """One attempt. It writes nothing, but leaves `events` to report and may find a stale store."""

    def __init__(
        self, number: int, factory: SensorFactory, committed: Commit, *, start_afresh: bool
    ) -> None:
        self._number, self._factory, self._committed = number, factory, committed
        self._start_afresh = start_afresh
        self.events: list[Event] = []
        self.stale_store = False
        """Whether the store describes some other log, and must be emptied."""

    def load(self, store: SnapshotStore, spill_store: SpillStore, earliest: int) -> Recovered:
        """From the newest sound snapshot or, with none, from the start of the log."""
        for content in store.manifests():
            try:
                snapshot = SnapshotManifest.unpack(content)
                if snapshot.offset <= self._committed.offset:
                    return self._load(snapshot, store, spill_store, earliest)
            except CorruptSnapshotError as error:
                fault = f"A snapshot is passed over for the one before: {error}."
                self._report("snapshot_corrupt", fault)
                continue
            self.stale_store, ours = True, self._committed.offset
            self._refuse(
                f"in Redis is at offset {snapshot.offset}, ahead of Kafka's {ours}",
                "If the topics were made again, use another --name",
            )
            break
        noted = read_note(self._committed, self._factory.settings).recipe
        empty = SnapshotManifest(offset=0, settings=noted.model_dump())
        return self._load(empty, store, spill_store, earliest)._replace(snapshot=None)

    def _load(
        self, snapshot: SnapshotManifest, store: SnapshotStore, spill: SpillStore, earliest: int
    ) -> Recovered:
        committed, wanted = self._committed.offset, self._factory.settings
        made = SettingsHistory.model_validate(snapshot.settings)
        note = read_note(self._committed, made)
        if snapshot.offset < committed and note.recipe.earlier == made.earlier:
            made = note.recipe  # which knows of any retuning since the snapshot

        # Models that do not fit are of no use, but their frames that wait must still be answered.
        misfits, sensors = made.misfits(wanted), SensorCache(self._factory, spill)
        for name, blob in snapshot.sensors.items():
            if name in snapshot.idle and not misfits:
                sensors.spill(name, store.read_blob(blob))
            else:
                sensors.load(name, store.read_blob(blob), with_model=not misfits)
        if misfits:
            self._refuse(f"was made with {' and '.join(misfits)}", "Use the same settings")
        if snapshot.offset < committed:
            self._check_rounding(snapshot)
            if not misfits and made.revision != wanted.revision:
                self._report(
                    "answers_changed",
                    f"An earlier release answered the last {committed - snapshot.offset} offsets. "
                    "This one adapts differently, so its replay of them leads to other models.",
                )

        position = max(snapshot.offset, earliest)
        settings = made.followed_by(wanted, max(position, committed))
        intact = snapshot.offset >= earliest
        # A new pipeline on an old topic has lost nothing: it starts where the log does.
        if not intact and committed > 0:
            self._report(
                "records_lost",
                f"Kafka no longer holds {earliest - snapshot.offset} offsets that are needed, "
                f"{snapshot.offset} to {earliest - 1}. The models carry on from the snapshot.",
            )
        if intact or snapshot.offset == committed:
            base = snapshot if intact and dict(settings) == dict(made) else None
            return Recovered(sensors, settings, position, base, lambda _: 0)
        # A replay with a gap would make other batches than were answered. So up to the committed
        # offset the models stand still, and only unanswered frames are kept.
        for name in sensors.first_waiting():
            sensors.fetch(name, snapshot.offset).forget_frames(note.first_waiting(name, committed))
        return Recovered(
            sensors, settings, position, None, lambda name: note.first_waiting(name, committed)
        )

    def _check_rounding(self, snapshot: SnapshotManifest) -> None:
        ours, theirs = self._factory.describe(), snapshot.about
        for name in ("precision", "compile"):
            if theirs.get(name, ours[name]) != ours[name]:
                was = as_flag(name, theirs[name], ours[name])
                self._report(
                    "rounding_changed", f"What was answered with {was} is replayed without."
                )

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
        offset = self._committed.offset
        self.events.append(
            Event(event=event, partition=self._number, offset=offset, message=message)
        )
