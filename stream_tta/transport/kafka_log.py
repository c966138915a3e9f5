"""A worker's view of Kafka: a member of the consumer group, with a transactional producer."""

import logging
import time
import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from enum import Enum, auto
from typing import Any

from kafka import ConsumerRebalanceListener, TopicPartition

from stream_tta.transport.cluster import REQUEST_SECONDS, Cluster
from stream_tta.transport.deadline import leave, within
from stream_tta.transport.log import (
    Commit,
    Group,
    Incoming,
    LogError,
    Origin,
    Outgoing,
    Polled,
    Receipt,
    Topic,
)
from stream_tta.transport.reading import incoming, read_frames
from stream_tta.transport.receipts import read_receipt
from stream_tta.transport.topics import follow_frames_topic
from stream_tta.transport.transactions import TIMEOUT_SECONDS, Transactions

log = logging.getLogger(__name__)

_MOST_RECORDS = 10_000
_FETCHED_FRAMES = 800
"""From one partition at a time."""


class _Phase(Enum):
    JOINING = auto()
    """The group is assigning the partitions."""
    ASSIGNED = auto()
    """We have ours, paused, and the worker has yet to hear of them."""
    READING = auto()


class _Member(ConsumerRebalanceListener):  # type: ignore[misc]
    """One consumer's life in the group. The callbacks run on its IO thread, and must not block."""

    def __init__(self, cluster: Cluster, session: float, fetch_bytes: int) -> None:
        self.phase = _Phase.JOINING
        self.generation: Any = None
        self._positions_due = 0.0
        self.consumer = cluster.consumer(Group.WORKERS, session=session, fetch_bytes=fetch_bytes)
        frames = cluster.named(Topic.FRAMES)
        self.consumer.partitions_for_topic(frames)  # or the first assignment is empty
        self.consumer.subscribe([frames], listener=self)

    def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
        self.phase = _Phase.JOINING
        # kafka-python forgets a join that new partitions have caused, if a poll ends during it.
        self.consumer._coordinator.request_rejoin()

    def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        self.consumer.pause(*assigned)
        for place in assigned:
            self.consumer.seek(place, 0)  # even a paused partition must have a position
        # Commits use this and no later one: an evicted member's generation, -1, is never refused.
        self.generation = self.consumer.group_metadata()
        self.phase = _Phase.ASSIGNED

    def poll(self, patient: bool) -> Polled:
        # A join that completes between two polls is discarded, so joining gets longer ones.
        patience = 1000 if self.phase is _Phase.JOINING else 200 if patient else 1
        fetched = self.consumer.poll(timeout_ms=patience, max_records=_MOST_RECORDS)
        if self.phase is _Phase.JOINING:
            return Polled(rebalancing=True)
        places = self.consumer.assignment()
        if self.phase is _Phase.ASSIGNED:
            self.phase = _Phase.READING
            assignment = frozenset(place.partition for place in places)
            log.info("Holding partitions: %s.", ", ".join(map(str, sorted(assignment))) or "none")
            return Polled(assignment)
        if (fetched or not patient) and time.monotonic() < self._positions_due:
            return Polled(None, incoming(fetched))  # positions take a call each, and can wait
        self._positions_due = time.monotonic() + 1
        positions = {
            place.partition: self.consumer.position(place, timeout_ms=1000)
            for place in places - self.consumer.paused()
        }
        known = {number: at for number, at in positions.items() if at is not None}
        return Polled(None, incoming(fetched), known)


class KafkaLog:
    def __init__(
        self, cluster: Cluster, session: float, frame_bytes: int = 0, record_format: str = "msgpack"
    ) -> None:
        self._cluster, self._session = cluster, session
        self._fetch_bytes = min(8 * 2**20, max(2**20, _FETCHED_FRAMES * frame_bytes))
        self._transactions = Transactions(cluster, f"worker.{uuid.uuid4().hex}", record_format)
        self._joined: _Member | None = None
        self._origin = Origin("", 0)

    @property
    def _member(self) -> _Member:
        if self._joined is None:
            self._transactions.open()
            self._joined = within(
                REQUEST_SECONDS, lambda: _Member(self._cluster, self._session, self._fetch_bytes)
            )
        return self._joined

    def _place(self, partition: int) -> TopicPartition:
        return self._cluster.place(Topic.FRAMES, partition)

    def poll(self, patient: bool = True) -> Polled:
        member = self._member
        return within(3 * REQUEST_SECONDS, lambda: member.poll(patient))

    def origin(self) -> Origin:
        found = within(3 * REQUEST_SECONDS, lambda: follow_frames_topic(self._cluster))
        if found != self._origin and self._origin.partitions:
            self._transactions.close()  # which would not know of new partitions
        self._origin = found
        return found

    def receipt(self, partition: int) -> Receipt | None:
        return within(3 * REQUEST_SECONDS, lambda: read_receipt(self._cluster, partition))

    def committed(self, partition: int) -> Commit | None:
        # This waits for a transaction that a dead worker left open, until the broker aborts it.
        consumer, patience = self._member.consumer, 4 * TIMEOUT_SECONDS
        return within(
            patience + 1, lambda: self._cluster.read_commit(consumer, partition, patience)
        )

    def earliest(self, partition: int) -> int:
        consumer, place = self._member.consumer, self._place(partition)
        return int(within(REQUEST_SECONDS, lambda: consumer.beginning_offsets([place])[place]))

    def lag(self, positions: Mapping[int, int]) -> int | None:
        if not positions:
            return None
        consumer, places = self._member.consumer, [self._place(number) for number in positions]
        ends = within(REQUEST_SECONDS, lambda: consumer.end_offsets(places))
        return sum(int(ends[place]) - positions[place.partition] for place in places)

    def read(self, partition: int, start: int, end: int) -> Iterator[Incoming]:
        return read_frames(self._cluster, partition, start, end)

    def seek(self, partition: int, offset: int) -> None:
        consumer, place = self._reading().consumer, self._place(partition)
        consumer.seek(place, offset)
        consumer.resume(place)

    def pause(self, partition: int) -> None:
        self._reading().consumer.pause(self._place(partition))

    def commit(self, records: Sequence[Outgoing], offsets: Mapping[int, Commit]) -> None:
        self._transactions.commit(records, offsets, self._reading().generation, self._origin.id)

    def _reading(self) -> _Member:
        member = self._member
        if member.phase is not _Phase.READING or member.generation.generation_id < 0:
            raise LogError("the group is assigning its partitions anew")
        return member

    def recover(self) -> None:
        # An abandoned call may still be inside either client, so neither is used again.
        self.close()

    def close(self) -> None:
        """Leave the group, so that the others need not wait for our session to run out."""
        self._transactions.close()
        member, self._joined = self._joined, None
        leave(member and member.consumer, 3)
