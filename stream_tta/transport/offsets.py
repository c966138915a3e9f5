"""Watches where a topic ends, with a client and a thread of its own, so that no answer waits."""

import threading
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple, Self

from kafka import KafkaAdminClient

from stream_tta.errors import UsageError
from stream_tta.transport.cluster import CONNECT_SECONDS, Cluster
from stream_tta.transport.deadline import leave, within
from stream_tta.transport.log import Commit, LogError, Topic

_EVERY_SECONDS = 1
_PATIENCE = CONNECT_SECONDS + 2


class Offsets(NamedTuple):
    ends: dict[int, int]
    committed: dict[int, int]
    """By the group, if one is watched."""


class OffsetWatch:
    def __init__(
        self,
        cluster: Cluster,
        topic: Topic,
        group: str | None = None,
        told: Callable[[Offsets | None], None] = lambda _: None,
    ) -> None:
        self.latest: Offsets | None = None
        """None while Kafka does not answer."""
        self.fault: str | None = None
        self._cluster, self._topic, self._group, self._told = cluster, topic, group, told
        self._stop = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._watch, name="offsets", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()

    def _watch(self) -> None:
        consumer = None
        while not self._stop.is_set():
            try:
                consumer = consumer or within(2 * _PATIENCE, self._connect)
                self.latest, self.fault = within(_PATIENCE, partial(self._read, consumer)), None
            except (LogError, UsageError) as error:
                self.latest, self.fault = None, str(error).rstrip(".")
            self._told(self.latest)
            if self.latest is None:
                leave(consumer, 1)  # an abandoned call may still be inside it
                consumer = None
            self._stop.wait(_EVERY_SECONDS)
        leave(consumer, 1)

    def _connect(self) -> Any:
        if self._topic is Topic.FRAMES:
            with closing(KafkaAdminClient(**self._cluster.client_options())) as admin:
                self._cluster.find_frames_topic(admin)
        return self._cluster.consumer(self._group)

    def _read(self, consumer: Any) -> Offsets:
        cluster = self._cluster
        numbers = consumer.partitions_for_topic(cluster.named(self._topic)) or ()
        places = [cluster.place(self._topic, number) for number in numbers]
        ends = consumer.end_offsets(places) if places else {}
        watched = numbers if self._group else ()
        return Offsets(
            {place.partition: end for place, end in ends.items()},
            {n: (cluster.read_commit(consumer, n, _PATIENCE) or Commit(0)).offset for n in watched},
        )
