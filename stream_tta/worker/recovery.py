"""Chooses what a partition resumes from."""

from typing import NamedTuple

from stream_tta.errors import UsageError
from stream_tta.settings import as_flag
from stream_tta.snapshots.manifest import CorruptSnapshotError, SnapshotManifest
from stream_tta.snapshots.store import PartitionStore
from stream_tta.transport.log import Commit
from stream_tta.transport.records import Event
from stream_tta.worker.engine import Engine
from stream_tta.worker.partition import Partition
from stream_tta.worker.recipe import Recipe, read_note


class Recovered(NamedTuple):
    partition: Partition
    snapshot: SnapshotManifest | None
    """The one that was loaded, if later snapshots can build on it."""
    events: list[Event]
    stale_store: bool
    """Whether the store describes some other log, and must be emptied."""


def recover(
    number: int,
    engine: Engine,
    store: PartitionStore,
    committed: Commit,
    earliest: int,
    *,
    start_afresh: bool,
) -> Recovered:
    """Load the newest sound snapshot. With none, the replay starts from the start of the log."""
    events = []

    def report(event: str, message: str) -> None:
        events.append(
            Event(event=event, partition=number, offset=committed.offset, message=message)
        )

    def refuse(fault: str, fix: str) -> None:
        if not start_afresh:
            raise UsageError(
                f"The state of partition {number} {fault}. {fix}, "
                "or add --start-afresh to go on with unadapted models."
            )
        report("started_afresh", f"The state {fault}, so the models start again from the bundle.")

    def load(snapshot: SnapshotManifest) -> Partition:
        made = Recipe.model_validate(snapshot.settings)
        latest = read_note(committed, made).recipe
        if snapshot.offset < committed.offset and latest.earlier == made.earlier:
            # The commit knows of any retuning since the snapshot.
            snapshot = snapshot.model_copy(update={"settings": latest.model_dump()})
        partition = Partition(engine, snapshot, store)
        if misfits := partition.recipe.misfits(engine.recipe):
            refuse(f"was made with {' and '.join(misfits)}", "Use the same settings")
        ours, theirs = engine.describe(), snapshot.about
        for name in ("precision", "compile") if snapshot.offset < committed.offset else ():
            if theirs.get(name, ours[name]) != ours[name]:
                was = as_flag(name, theirs[name], ours[name])
                report("rounding_changed", f"What was answered with {was} is replayed without.")
        return partition

    note = read_note(committed, engine.recipe)
    empty = SnapshotManifest(offset=0, settings=note.recipe.model_dump())
    stale, loaded = False, None
    for content in store.manifests():
        try:
            snapshot = SnapshotManifest.unpack(content)
            if stale := snapshot.offset > committed.offset:
                refuse(
                    f"in Redis is at offset {snapshot.offset}, ahead of Kafka's {committed.offset}",
                    "If the topics were made again, use another --name",
                )
                break
            partition = load(snapshot)
            loaded = None if partition.outdated else snapshot
            break
        except CorruptSnapshotError as error:
            report("snapshot_corrupt", f"A snapshot is passed over for the one before: {error}.")
    else:
        partition = load(empty)
    if stale:
        partition = Partition(engine, empty, store)

    if partition.position < earliest:
        # A new pipeline on an old topic has lost nothing: it starts where the log does.
        if committed.offset > 0:
            report(
                "records_lost",
                f"Kafka no longer holds {earliest - partition.position} offsets that are needed, "
                f"{partition.position} to {earliest - 1}. The models carry on from the snapshot.",
            )
        if partition.position < committed.offset:
            partition.pass_over_answered(note, committed.offset)
        partition.position, loaded = earliest, None
    return Recovered(partition, loaded, events, stale)
