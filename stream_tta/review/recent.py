"""Reads a pipeline's latest predictions from Kafka, and the frames behind some of them."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from stream_tta.prediction import Prediction
from stream_tta.transport.cluster import Cluster
from stream_tta.transport.log import FRAME_HEADER, Incoming, Topic
from stream_tta.transport.reading import read_span
from stream_tta.transport.records import BadRecordError, unpack


class Answered(NamedTuple):
    prediction: Prediction
    partition: int
    offset: int
    """Of its frame."""


def latest_answers(cluster: Cluster, consumer: Any, partition: int, last: int) -> list[Answered]:
    """Of its latest so many predictions, those whose frames Kafka still holds.

    Of several with one id, a label can only reach the last.
    """
    frames, place = (cluster.place(topic, partition) for topic in (Topic.FRAMES, Topic.PREDICTIONS))
    starts, end = consumer.beginning_offsets([frames, place]), consumer.end_offsets([place])[place]
    # Each may have had a transaction of its own, whose marker takes an offset.
    records = deque(read_span(consumer, place, max(starts[place], end - 2 * last), end), last)
    latest = {(one.prediction.sensor, one.prediction.id): one for one in _answers(records)}
    return [one for one in latest.values() if one.offset >= starts[frames]]


def _answers(records: deque[Incoming]) -> Iterator[Answered]:
    for record in records:
        with suppress(BadRecordError, ValueError):  # a stored prediction may lack the offset
            offset = int(dict(record.headers).get(FRAME_HEADER) or b"")
            yield Answered(unpack(record.value, Prediction), record.partition, offset)


def frame_of(cluster: Cluster, consumer: Any, answered: Answered) -> Incoming | None:
    place = cluster.place(Topic.FRAMES, answered.partition)
    return next(read_span(consumer, place, answered.offset, answered.offset + 1), None)
