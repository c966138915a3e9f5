"""Writes alerts among a pipeline's events."""

from contextlib import suppress
from typing import Any

from kafka import KafkaProducer

from stream_tta.transport.cluster import REQUEST_SECONDS, Cluster
from stream_tta.transport.deadline import within
from stream_tta.transport.log import LogError, Topic
from stream_tta.transport.receipts import ALERT_HEADER
from stream_tta.transport.records import Alert, AlertEvent


class AlertEvents:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._producer: Any = None

    def send(self, partition: int, alert: Alert) -> None:
        facts = alert.model_dump(include={"sensor", "message"})
        event = AlertEvent(
            event="alert", partition=partition, offset=0, **facts, alert=alert.model_dump()
        )
        key, headers = alert.sensor and alert.sensor.encode(), [(ALERT_HEADER, alert.id.encode())]

        def write() -> None:
            self._producer = self._producer or KafkaProducer(
                **self._cluster.client_options(),
                allow_auto_create_topics=False,
                metrics_enabled=False,
            )
            topic = self._cluster.named(Topic.EVENTS)
            self._producer.send(topic, event.pack(), key, headers, partition).get()

        try:
            within(REQUEST_SECONDS, write)
        except LogError:
            self.close()
            raise

    def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer:
            with suppress(LogError):
                within(2, lambda: producer.close(timeout=1))
