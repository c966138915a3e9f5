"""A commit's offset, kept in a header of its last outputs.

Kafka forgets a group's offsets when it has had no member for a week. These say where it stood.

The header is `committed`, and its text is OFFSET@TOPIC_ID.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

from kafka.errors import AuthorizationError

from stream_tta.transport.cluster import Cluster
from stream_tta.transport.log import (
    ALERT_HEADER,
    OUTPUTS,
    RECEIPT_HEADER,
    Commit,
    Incoming,
    Outgoing,
    Receipt,
)
from stream_tta.transport.reading import read_span

Headers = list[tuple[str, bytes]]


def receipts_for(
    records: Sequence[Outgoing], offsets: Mapping[int, Commit], origin: str
) -> dict[int, Headers]:
    """By the index of the record that is to carry each."""
    last = {(record.topic, record.partition): index for index, record in enumerate(records)}
    return {
        index: [(RECEIPT_HEADER, f"{offsets[partition].offset}@{origin}".encode())]
        for (_, partition), index in last.items()
        if partition is not None and partition in offsets
    }


def read_receipt(cluster: Cluster, partition: int) -> Receipt | None:
    """Without the right to read the outputs, they count as deleted."""
    with closing(cluster.consumer(skip_deleted=True)) as consumer:
        places = [cluster.place(topic, partition) for topic in OUTPUTS]
        starts, ends = consumer.beginning_offsets(places), consumer.end_offsets(places)
        try:
            found = (_last(consumer, place, starts[place], ends[place]) for place in places)
            return max((receipt for receipt in found if receipt is not None), default=None)
        except AuthorizationError:
            return Receipt()


def _last(consumer: Any, place: Any, start: int, end: int) -> Receipt | None:
    """Markers and aborted records take offsets too, so it looks ever further back."""
    span, records = 16, list[Incoming]()
    while end > start and not records:
        read = read_span(consumer, place, first := max(start, end - span), end)
        records = [record for record in read if ALERT_HEADER not in dict(record.headers)]
        end, span = first, 4 * span
    if not records:
        return Receipt() if start else None
    noted = re.fullmatch(
        rb"([0-9]+)@([ -~]*)", dict(records[-1].headers).get(RECEIPT_HEADER) or b""
    )
    if noted is None:
        return Receipt(records[-1].timestamp)
    return Receipt(records[-1].timestamp, int(noted[1]), noted[2].decode())
