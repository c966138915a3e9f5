"""Replay a scenario or footage into Kafka.

Each transaction commits, with its frames and labels, how many frames have been sent: as the offset
of the group NAME.producer. Going on from there leaves neither a gap nor a repeat.
"""

import json
import logging
import time
from collections.abc import Iterator
from contextlib import closing

from stream_tta.errors import UsageError
from stream_tta.producer.records import opening_record, paced, to_records
from stream_tta.progress import OnProgress
from stream_tta.scenarios.replays import Playable
from stream_tta.settings import flag
from stream_tta.settings.servers import RoleSettings
from stream_tta.transport.cluster import Cluster
from stream_tta.transport.deadline import within
from stream_tta.transport.log import Commit, Group, LogError, Topic
from stream_tta.transport.topics import ensure_topics
from stream_tta.transport.transactions import TIMEOUT_SECONDS, Transactions

log = logging.getLogger(__name__)

TOPICS = (Topic.FRAMES, Topic.LABELS)
_PATIENCE_SECONDS = 120
_DIFFERENCES = {
    "content": "other data or classes",
    "scenario_hash": "another scenario file",
    "from": "another --from",
    "query": "another URL",
}


class KafkaReplay:
    def __init__(self, settings: RoleSettings, stream: Playable, *, resume: bool) -> None:
        """Create the topics, and refuse those that hold anything else than this replay."""
        self._cluster, self._stream, self._identity = Cluster(settings), stream, stream.identity()
        partitions = ensure_topics(self._cluster, settings.partitions, TOPICS)
        if not any(any(self._cluster.end_offsets(topic, partitions)) for topic in TOPICS):
            return
        if not resume:
            raise UsageError(
                f"The name {settings.name!r} already holds a replay. "
                "Give another --name, or --resume to finish that one."
            )
        if self._frames_sent() is None:
            raise UsageError(
                f"{settings.name!r} holds records, but Kafka knows of no replay to resume there. "
                "Give another --name."
            )

    def send(self, rate: float | None, speed: float | None, progress: OnProgress) -> None:
        sent_at = time.monotonic()
        with closing(Transactions(self._cluster, Group.PRODUCER)) as transactions:
            while True:
                try:
                    for sent in self._send_rest(transactions, rate, speed):
                        sent_at = time.monotonic()
                        progress("Sending frames", sent, self._stream.length or 0)
                    return
                except LogError as error:
                    if time.monotonic() - sent_at > _PATIENCE_SECONDS:
                        raise LogError(f"{error}. When it is back, go on with --resume") from error
                    log.warning("Kafka failed (%s). Resuming from the last commit.", error)
                    time.sleep(1)

    def _send_rest(
        self, transactions: Transactions, rate: float | None, speed: float | None
    ) -> Iterator[int]:
        """Send the frames that Kafka lacks, and yield the count after each transaction."""
        transactions.open()  # first, so that no earlier producer can commit after we have looked
        sent, stream = self._frames_sent(), self._stream
        group, note = self._cluster.named(Group.PRODUCER), json.dumps(self._identity)
        if sent is None:  # so that even an aborted first transaction is known to be this replay's
            transactions.commit([], {0: Commit(sent := 0, note)}, group)
        for shots in filter(None, paced(stream.play(sent), rate, speed)):
            records = to_records(shots) if sent else [opening_record(stream), *to_records(shots)]
            sent += len(shots)
            transactions.commit(records, {0: Commit(sent, note)}, group)
            yield sent

    def _frames_sent(self) -> int | None:
        """How far this replay has got, or None if none was begun. Another replay is an error."""
        cluster, patience = self._cluster, 2 * TIMEOUT_SECONDS

        def read() -> Commit:
            with closing(cluster.consumer(Group.PRODUCER)) as consumer:
                return cluster.read_commit(consumer, 0, patience) or Commit(0)

        sent, note = within(patience + TIMEOUT_SECONDS, read)
        if not note:
            return None
        begun = {"query": self._identity.get("query")} | json.loads(note)  # older notes lack it
        if differing := [key for key, value in self._identity.items() if begun.get(key) != value]:
            shown = (_DIFFERENCES.get(key, f"{flag(key)} {begun.get(key)}") for key in differing)
            raise UsageError(
                f"The replay in {cluster.settings.name!r} was begun with {' and '.join(shown)}. "
                "Use the same settings, or another --name."
            )
        return sent
