"""Faust's Kafka driver, made exact.

As it comes, it reads aborted records, assigns equal partitions of two topics to different
processes, starts from its own commits, and drops fetched records when a partition is paused.
This one reads committed records from the ledger's positions, and only what the ledger wants.
An event costs Faust several times what a record costs us, so each holds a partition's whole fetch.

Predictions are held back until the labels and events that were in the log before them have been
handed on. So an alert goes by the same labels in a backlog as it did at the time, no prediction
gives up on an unread label, and a retirement comes before the answers for a new sensor of its name.
"""

import asyncio
import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from aiokafka import AIOKafkaConsumer
from aiokafka.coordinator.assignors.range import RangePartitionAssignor
from aiokafka.errors import IllegalStateError
from faust.transport.drivers import aiokafka as stock
from faust.types import TP

from stream_tta.evaluator.ledger import Ledger
from stream_tta.transport.cluster import Cluster, heartbeat_options
from stream_tta.transport.log import Incoming, Topic

_FETCH_SECONDS = 0.2


@dataclass
class _HeldPredictions:
    records: list[Any]
    fetched_at: int
    due: bool = False


class ExactTransport(stock.Transport):
    def __init__(self, app: Any, cluster: Cluster, ledger: Ledger) -> None:
        super().__init__(app.conf.broker, app)
        self.cluster = cluster
        self.ledger = ledger
        self.topics = {cluster.named(topic): topic for topic in ledger.topics}

    def create_consumer(self, callback: Any, **kwargs: Any) -> Any:
        return _Consumer(self, callback=callback, loop=self.loop, **kwargs)


class _Thread(stock.AIOKafkaConsumerThread):
    logger = logging.getLogger("faust.driver")  # or its chatter is logged as ours

    def _create_worker_consumer(self, transport: Any) -> AIOKafkaConsumer:
        return AIOKafkaConsumer(
            **transport.cluster.connection,
            group_id=self.app.conf.id,
            isolation_level="read_committed",
            partition_assignment_strategy=[RangePartitionAssignor],
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            max_poll_records=2000,
            # A spare evaluator fetches nothing, and would leave the group for good.
            max_poll_interval_ms=2**31 - 1,
            **heartbeat_options(self.app.conf.broker_session_timeout),
        )

    async def on_thread_stop(self) -> None:
        """aiokafka's stop trips over a fetch that it has cancelled between two tries."""
        try:
            await super().on_thread_stop()
        except asyncio.CancelledError:
            await self._ensure_consumer()._client.close()

    async def seek_all(self, positions: Mapping[TP, int]) -> None:
        async def seek() -> None:
            for place, offset in positions.items():
                self._ensure_consumer().seek(place, offset)

        await self.call_thread(seek)

    async def fetched_at(self, place: TP) -> int:
        """When the broker last answered for the partition, in milliseconds."""

        async def ask() -> int | None:
            consumer = self._ensure_consumer()
            return consumer.last_poll_timestamp(place) if place in consumer.assignment() else None

        return await self.call_thread(ask) or 0

    async def reached_end(self, place: TP, since: int = 0) -> int | None:
        """The partition's end, unless it may have had records by `since` that we have not taken."""

        async def compare() -> int | None:
            consumer = self._ensure_consumer()
            if place not in consumer.assignment():
                return 0
            end: int | None = consumer.last_stable_offset(place)
            if end is None or consumer.last_poll_timestamp(place) < since:
                return None
            return None if await consumer.position(place) < end else end

        reached: int | None = await self.call_thread(compare)
        return reached

    async def raise_group_error(self) -> None:
        """aiokafka stops tending the group until its error is collected, which Faust never does."""

        async def collect() -> None:
            self._ensure_consumer()._coordinator.check_errors()

        if self._consumer is not None and self._consumer._coordinator is not None:
            await self.call_thread(collect)

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust would warn that we never commit. The positions are in Redis, with the counts."""


class _Consumer(stock.Consumer):
    logger = logging.getLogger("faust.driver")
    transport: ExactTransport
    _thread: _Thread
    _sought: frozenset[TP] = frozenset()
    _held: Mapping[TP, _HeldPredictions] = {}

    def _new_consumer_thread(self) -> _Thread:
        return _Thread(self, loop=self.loop, beacon=self.beacon)

    async def raise_group_error(self) -> None:
        await self._thread.raise_group_error()

    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        if not assigned:  # a spare, for which Faust would not seek
            self.transport.ledger.assign(frozenset())
        await super().on_partitions_assigned(assigned, generation_id)

    async def seek_to_committed(self) -> Mapping[TP, int]:
        """Faust calls this whenever it may have dropped records. The next fetch seeks."""
        self.transport.ledger.assign({place.partition for place in self.assignment()})
        self._sought = frozenset()
        self._read_offset.clear()
        return {}

    async def _getmany(self, active_partitions: set[TP] | None, timeout: float) -> Any:
        ledger, topics = self.transport.ledger, self.transport.topics
        wanted = {
            place: offset
            for place in active_partitions or ()
            if (offset := ledger.wanted_from(topics[place.topic], place.partition)) is not None
        }
        held = {place: one for place, one in self._held.items() if place in self._sought}
        due = {place: held.pop(place) for place in wanted if place in held and held[place].due}
        self._held = held
        if due:  # in a round of their own, since Faust shuffles the topics within one
            return {place: [_as_one(one.records)] for place, one in due.items()}
        fetched = await self._fetch(
            {place: at for place, at in wanted.items() if place not in held}
        )
        for place in [place for place in fetched if topics[place.topic] is Topic.PREDICTIONS]:
            held[place] = _HeldPredictions(fetched.pop(place), await self._thread.fetched_at(place))
        for place, one in held.items():
            one.due = await self._others_read(place.partition, one.fetched_at)
        return {place: [_as_one(records)] for place, records in fetched.items()}

    async def _others_read(self, partition: int, since: int) -> bool:
        """Whether its labels and events have been taken, as far as the ledger wants them."""
        ledger = self.transport.ledger
        for name, topic in self.transport.topics.items():
            if topic is Topic.PREDICTIONS or ledger.wanted_from(topic, partition) is None:
                continue
            if await self._thread.reached_end(TP(name, partition), since) is None:
                return False
        return True

    async def _fetch(self, wanted: Mapping[TP, int]) -> dict[TP, list[Any]]:
        ledger, topics = self.transport.ledger, self.transport.topics
        if not wanted:  # to aiokafka, no partitions means all of them
            await asyncio.sleep(_FETCH_SECONDS)
            return {}
        if unsought := {place: at for place, at in wanted.items() if place not in self._sought}:
            self._sought |= set(unsought)
            try:
                await self._thread.seek_all(unsought)
            except IllegalStateError:  # a rebalance took the partition, and will make us seek again
                return {}
        fetched = await super()._getmany(set(wanted), _FETCH_SECONDS)
        for place in () if fetched else wanted:
            if topics[place.topic] is Topic.PREDICTIONS:
                ledger.fetched[place.partition] = await self._thread.reached_end(place) or 0
        return {place: records for place, records in fetched.items() if records}


def _as_one(records: list[Any]) -> Any:
    """The last record, with all of them as its value."""
    batch = [
        Incoming(r.partition, r.offset, r.key, r.value, r.timestamp, r.headers) for r in records
    ]
    return replace(records[-1], value=batch)
