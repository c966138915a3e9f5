"""Writes single records outside any transaction, for those whose readers drop repeats."""

import threading
from contextlib import suppress
from typing import Any

from kafka import KafkaProducer

from stream_tta.transport.cluster import REQUEST_SECONDS, Cluster
from stream_tta.transport.deadline import within
from stream_tta.transport.json_records import to_json
from stream_tta.transport.log import LogError, Outgoing
from stream_tta.transport.records import MAX_MESSAGE_BYTES


class Sender:
    """For any number of threads."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._lock = cluster, threading.Lock()
        self._producer: Any = None

    def send(self, record: Outgoing) -> None:
        topic, key, value, partition, headers = record
        if self._cluster.needs_json(topic):
            value = to_json(value)

        def write() -> None:
            self._connected().send(
                self._cluster.named(topic), value, key, [*headers], partition
            ).get()

        try:
            within(REQUEST_SECONDS, write)
        except LogError:
            self.close()
            raise

    def _connected(self) -> Any:
        with self._lock:
            self._producer = self._producer or KafkaProducer(
                **self._cluster.client_options(),
                allow_auto_create_topics=False,
                max_request_size=MAX_MESSAGE_BYTES,
                # An idempotent producer fails every record after one that its topic has refused.
                enable_idempotence=False,
                acks="all",
                linger_ms=0,
                metrics_enabled=False,
            )
            return self._producer

    def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer:
            with suppress(LogError):
                within(2, lambda: producer.close(timeout=1))
