"""Writes to Kafka in transactions, each under one deadline."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from kafka import KafkaProducer, OffsetAndMetadata

from stream_tta.transport.cluster import Cluster
from stream_tta.transport.deadline import within
from stream_tta.transport.log import Commit, LogError, Outgoing, Topic
from stream_tta.transport.receipts import receipts_for
from stream_tta.transport.records import MAX_MESSAGE_BYTES

TIMEOUT_SECONDS = 10
"""For a transaction, and so the longest that one left open by a crash holds readers up."""


class Transactions:
    def __init__(self, cluster: Cluster, identity: str) -> None:
        self._cluster = cluster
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
        producer, names = self._producer, {topic: self._cluster.named(topic) for topic in Topic}
        now = time.time_ns() // 10**6
        positions = {
            self._cluster.place(Topic.FRAMES, partition): OffsetAndMetadata(offset, note, -1)
            for partition, (offset, note) in offsets.items()
        }
        receipts = {} if origin is None else receipts_for(records, offsets, origin)
        headers = [[*one.headers, *receipts.get(n, ())] for n, one in enumerate(records)]

        def transact() -> None:
            producer.begin_transaction()
            sent = [
                producer.send(names[r.topic], r.value, r.key, headers[index], r.partition, now)
                for index, r in enumerate(records)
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
