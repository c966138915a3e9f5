"""Finds where a partition stood, when Kafka has forgotten the group's offsets."""

from stream_tta.feeds.store import FeedStore
from stream_tta.snapshots.manifest import SnapshotManifest
from stream_tta.transport.log import Origin, Receipt, WorkerLog


def find_offset(
    log: WorkerLog, number: int, origin: Origin, newest: SnapshotManifest | None, feeds: FeedStore
) -> int:
    """Past every record that has had an output, or 0 unless the log is known to be the same."""
    receipt = log.receipt(number)
    offset = receipt.offset if receipt and receipt.origin == origin.id else 0
    if newest and _describes(newest, origin, receipt):
        # Retention may have taken the receipts. Redis knows of all but the last moment's answers.
        offset = max(offset, newest.offset, feeds.last_offered()[0] + 1)
    return offset if offset and (log.lag({number: offset}) or 0) >= 0 else 0


def _describes(snapshot: SnapshotManifest, origin: Origin, receipt: Receipt | None) -> bool:
    if snapshot.origin and origin.id:
        return snapshot.origin[0] == origin.id
    # With no id to go by: new topics would have had no output, and this must be past the last.
    return receipt is not None and receipt.time <= 1000 * snapshot.created
