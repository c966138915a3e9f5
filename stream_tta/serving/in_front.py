"""A pipeline's workers, as a server in front of them sees them."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

from kafka.errors import AuthorizationError, KafkaError

from stream_tta.errors import brief
from stream_tta.serving.desk import Listener
from stream_tta.settings import KafkaSettings
from stream_tta.transport.cluster import Cluster, denied
from stream_tta.transport.log import OUTPUTS, Incoming, Outgoing, Topic
from stream_tta.transport.reading import incoming
from stream_tta.transport.sender import Sender
from stream_tta.transport.topics import count_partitions

log = logging.getLogger(__name__)


class PipelineWorkers:
    def __init__(self, settings: KafkaSettings) -> None:
        self._cluster = Cluster(settings)
        count_partitions(self._cluster, [Topic.FRAMES, *OUTPUTS])
        self._sender = Sender(self._cluster)

    def send(self, record: Outgoing) -> None:
        """If it is sent twice, the worker knows it again."""
        self._sender.send(record)

    @contextmanager
    def open(self, stop: threading.Event) -> Iterator[Listener]:
        cluster = self._cluster
        with cluster.session(lambda: cluster.consumer(skip_deleted=True)) as consumer:
            consumer.assign(places := self._places(consumer))
            for place, end in consumer.end_offsets(places).items():
                consumer.seek(place, end)
            with closing(self._sender):
                yield lambda deliver: self._listen(consumer, deliver, stop)

    def _places(self, consumer: Any) -> list[Any]:
        cluster = self._cluster
        return [
            cluster.place(topic, number)
            for topic in OUTPUTS
            for number in consumer.partitions_for_topic(cluster.named(topic)) or ()
        ]

    def _listen(
        self, consumer: Any, deliver: Callable[[Incoming], None], stop: threading.Event
    ) -> None:
        while not stop.is_set():
            try:
                for output in incoming(consumer.poll(200)):
                    deliver(output)
                if set(places := self._places(consumer)) > consumer.assignment():
                    consumer.assign(places)  # which keeps the positions that it has
            except AuthorizationError as error:
                raise denied(error) from error
            except KafkaError as error:
                log.warning("Kafka failed (%s). Trying again.", brief(error))
                stop.wait(1)
