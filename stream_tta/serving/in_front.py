"""A pipeline's workers, as a server in front of them sees them."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Any

from kafka.errors import AuthorizationError, KafkaError

from stream_tta.errors import brief
from stream_tta.producer.roster import find_sensors
from stream_tta.serving.desk import Listener
from stream_tta.settings.servers import SendSettings
from stream_tta.transport.cluster import Cluster, denied
from stream_tta.transport.log import OUTPUTS, Incoming, Outgoing, Topic
from stream_tta.transport.offsets import OffsetWatch
from stream_tta.transport.reading import incoming
from stream_tta.transport.records import BadRecordError, Event, unpack
from stream_tta.transport.sender import Sender
from stream_tta.transport.topics import count_partitions

log = logging.getLogger(__name__)


class PipelineWorkers:
    def __init__(self, settings: SendSettings) -> None:
        self._cluster, self._settings = Cluster(settings), settings
        count_partitions(self._cluster, [Topic.FRAMES, *OUTPUTS])
        self._sender, self._lock = Sender(self._cluster), threading.Lock()
        self._watch = OffsetWatch(self._cluster, Topic.PREDICTIONS)

    def send(self, record: Outgoing) -> None:
        """To the partition that has its sensor's model. If sent twice, it is known again there."""
        with self._lock:
            partition = self._roster.place_of(_name_in(record.key))
        self._sender.send(record._replace(partition=partition))

    def hindrance(self) -> str | None:
        return self._watch.fault and "Kafka does not answer"

    @contextmanager
    def open(self) -> Iterator[Listener]:
        cluster = self._cluster
        with cluster.session(lambda: cluster.consumer(skip_deleted=True)) as consumer:
            consumer.assign(places := self._places(consumer))
            for place, end in consumer.end_offsets(places).items():
                consumer.seek(place, end)
            self._roster = find_sensors(self._settings, cluster)
            with closing(self._sender), self._watch:
                yield partial(self._listen, consumer)

    def _places(self, consumer: Any) -> list[Any]:
        cluster = self._cluster
        return [
            cluster.place(topic, number)
            for topic in OUTPUTS
            for number in consumer.partitions_for_topic(cluster.named(topic)) or ()
        ]

    def _listen(self, consumer: Any, deliver: Callable[[Incoming], None]) -> None:
        try:
            fetched = consumer.poll(200)
            self._follow_sensors(fetched)
            for output in incoming(fetched):
                deliver(output)
            if set(places := self._places(consumer)) > consumer.assignment():
                consumer.assign(places)  # which keeps the positions that it has
                frames = consumer.partitions_for_topic(self._cluster.named(Topic.FRAMES))
                self._roster = self._roster._replace(
                    partitions=max(self._roster.partitions, len(frames or ()))
                )
        except AuthorizationError as error:
            raise denied(error) from error
        except KafkaError as error:
            log.warning("Kafka failed (%s). Trying again.", brief(error))
            time.sleep(1)

    def _follow_sensors(self, fetched: dict[Any, list[Any]]) -> None:
        """An output lies in its sensor's partition, whichever producer has chosen that."""
        named, places = self._cluster.named, self._roster.places
        with self._lock:
            for (topic, partition), outputs in fetched.items():
                if topic == named(Topic.PREDICTIONS):
                    places |= {_name_in(one.key): partition for one in outputs}
                elif topic == named(Topic.EVENTS):
                    for one in outputs:
                        with suppress(BadRecordError):
                            news = unpack(one.value, Event)
                            if news.event == "rename":
                                places[_name_in(one.key)] = partition
                            elif news.event == "retire":
                                places.pop(_name_in(one.key), None)


def _name_in(key: bytes | None) -> str:
    return (key or b"").decode(errors="replace")
