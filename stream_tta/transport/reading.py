"""Reads a whole topic, outside any consumer group."""

import time
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from kafka.errors import KafkaError

from stream_tta.errors import brief
from stream_tta.transport.cluster import REQUEST_SECONDS, Cluster
from stream_tta.transport.log import Incoming, LogError, Topic
from stream_tta.transport.topics import count_partitions


def incoming(fetched: dict[Any, list[Any]]) -> list[Incoming]:
    """What one of kafka-python's polls returned."""
    return [
        Incoming(r.partition, r.offset, r.key, r.value, r.timestamp, r.headers)
        for batch in fetched.values()
        for r in batch
    ]


def read_span(consumer: Any, place: Any, start: int, end: int) -> Iterator[Incoming]:
    """The committed records between two offsets of one partition."""
    consumer.assign([place])
    consumer.seek(place, start)
    moved = time.monotonic()
    while start < end:
        yield from (record for record in incoming(consumer.poll(200)) if record.offset < end)
        if (position := consumer.position(place, 1000) or 0) > start:
            start, moved = position, time.monotonic()
        elif time.monotonic() - moved > 3 * REQUEST_SECONDS:
            raise LogError(f"{place.topic} stopped delivering before its end")


def read_frames(cluster: Cluster, partition: int, start: int, end: int) -> Iterator[Incoming]:
    """What the frames topic still holds between two offsets."""
    place = cluster.place(Topic.FRAMES, partition)
    try:
        with closing(cluster.consumer(skip_deleted=True)) as consumer:
            if partition in (consumer.partitions_for_topic(place.topic) or [partition]):
                start = max(start, consumer.beginning_offsets([place])[place])
                end = min(end, consumer.end_offsets([place])[place])
                yield from read_span(consumer, place, start, end)
    except (KafkaError, OSError) as error:
        raise LogError(brief(error)) from error


def read_topic(cluster: Cluster, topic: Topic, *, follow: bool = False) -> Iterator[Incoming]:
    """The committed records that are there now and, with `follow`, all that come later."""
    partitions = count_partitions(cluster, [topic])
    places = [cluster.place(topic, number) for number in range(partitions)]
    with cluster.session(lambda: cluster.consumer(skip_deleted=True)) as consumer:
        consumer.assign(places)
        ends = consumer.end_offsets(places)
        positions, moved = consumer.beginning_offsets(places), time.monotonic()
        while follow or any(positions[place] < ends[place] for place in places):
            records = incoming(consumer.poll(200))
            yield from (r for r in records if follow or r.offset < ends[places[r.partition]])
            # Transaction markers take offsets, so the last record does not tell where we are.
            for place in places:
                if (position := consumer.position(place, 1000) or 0) > positions[place]:
                    positions[place], moved = position, time.monotonic()
            if not follow and time.monotonic() - moved > 3 * REQUEST_SECONDS:
                raise LogError(f"{cluster.named(topic)} stopped delivering before its end")
