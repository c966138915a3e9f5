"""Writes to Kafka in transactions, each under one deadline."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from kafka import KafkaProducer, OffsetAndMetadata

from stream_tta.transport.cluster import Cluster, default_partition
from stream_tta.transport.deadline import within
from stream_tta.transport.json_records import to_json
from stream_tta.transport.log import OUTPUTS, Commit, LogError, Outgoing, Topic
from stream_tta.transport.receipts import Headers, receipts_for
from stream_tta.transport.records import MAX_MESSAGE_BYTES

TIMEOUT_SECONDS = 10
"""For a transaction, and so the longest that one left open by a crash holds readers up."""

_Sending = tuple[str, bytes, bytes | None, Headers, int | None]


class Transactions:
    def __init__(self, cluster: Cluster, identity: str, record_format: str = "msgpack") -> None:
        """The format is that of a worker's outputs."""
        self._cluster, self._record_format = cluster, record_format
        self._id = cluster.named(identity)
        self._producer: Any = None

    def open(self) -> None:
        """Connect, if need be. That settles what an earlier holder of the identity left open."""
        if self._producer is not None:
            return
        self._producer = within(TIMEOUT_SECONDS, self._connect)
        try:
            within(TIMEOUT_SECONDS, self._producer.init_transactions)
        except LogError:
            self.close()
            raise

    def _connect(self) -> Any:
        return KafkaProducer(
            **self._cluster.client_options(),
            transactional_id=self._id,
            transaction_timeout_ms=1000 * TIMEOUT_SECONDS,
            max_block_ms=1000 * TIMEOUT_SECONDS,
            allow_auto_create_topics=False,
            batch_size=256 * 1024,
            max_request_size=MAX_MESSAGE_BYTES,
            linger_ms=1,
            retry_backoff_ms=2,  # back-to-back transactions sleep for this long
            metrics_enabled=False,
        )

    def commit(
        self,
        records: Sequence[Outgoing],
        offsets: Mapping[int, Commit],
        group: Any,
        origin: str | None = None,
    ) -> None:
        """Write the records, and the group's offsets in the frames topic: all or nothing.

        Given that topic's id as `origin`, it leaves receipts.
        """
        self.open()
        producer, now = self._producer, time.time_ns() // 10**6
        positions = {
            self._cluster.place(Topic.FRAMES, partition): OffsetAndMetadata(offset, note, -1)
            for partition, (offset, note) in offsets.items()
        }
        receipts = {} if origin is None else receipts_for(records, offsets, origin)

        def transact() -> None:
            producer.begin_transaction()
            sent = [
                producer.send(*arguments, now)
                for index, record in enumerate(records)
                for arguments in self._sendings(producer, record, receipts.get(index, []))
            ]
            if positions:
                producer.send_offsets_to_transaction(positions, group)
            producer.flush()
            for future in sent:  # a failed send does not always fail the commit
                if not future.succeeded():
                    future.get()
            producer.commit_transaction()

        try:
            within(TIMEOUT_SECONDS, transact)
        except LogError:
            self.close()  # an aborted transaction's offsets would leak into this producer's next
            raise

    def _sendings(self, producer: Any, record: Outgoing, receipt: Headers) -> Iterator[_Sending]:
        """The evaluator needs predictions in their frames' partitions, so users get a copy."""
        cluster, (topic, key, value, partition, headers) = self._cluster, record
        wanted = self._record_format == "json" and topic in OUTPUTS
        if wanted or cluster.needs_json(topic):
            value = to_json(value)
        if topic is Topic.LABELS and key and partition is None and cluster.frames_topic:
            partition = default_partition(key, len(producer.partitions_for(cluster.frames_topic)))
        yield cluster.named(topic), value, key, [*headers, *receipt], partition
        if topic is Topic.PREDICTIONS and cluster.predictions_topic:
            yield cluster.predictions_topic, value, key, [*headers], None

    def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer is not None:
            with suppress(LogError):
                within(2, lambda: _force_close(producer))


def _force_close(producer: Any) -> None:
    # close() flushes first, and a flush that times out leaves the sender's thread running.
    try:
        producer.close(timeout=1)
    finally:
        producer._sender.force_close()
