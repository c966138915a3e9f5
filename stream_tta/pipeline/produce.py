"""Replay a scenario into Kafka."""

import time
from collections.abc import Iterator
from contextlib import closing

from stream_tta.errors import UsageError
from stream_tta.models.manifest import locate_bundle, read_manifest
from stream_tta.pipeline.replay import opening_record, to_records
from stream_tta.progress import Progress, silent
from stream_tta.scenarios.stream import Shot, Stream
from stream_tta.settings import ProduceSettings
from stream_tta.transport.cluster import Cluster
from stream_tta.transport.log import Commit, Topic
from stream_tta.transport.transactions import Transactions

_PACE_SECONDS = 0.05


def produce(settings: ProduceSettings, progress: Progress = silent) -> int:
    """Send every frame and its label, and return how many frames there were."""
    classes = read_manifest(locate_bundle(settings.bundle)).classes if settings.bundle else None
    stream = Stream(settings, classes)
    cluster = Cluster(settings)
    partitions = cluster.ensure_topics(settings.partitions)
    if any(any(cluster.end_offsets(topic, partitions)) for topic in (Topic.FRAMES, Topic.LABELS)):
        raise UsageError(f"The name {settings.name!r} already holds a replay. Give another --name.")

    sent = 0
    with closing(Transactions(cluster, "producer")) as transactions:
        for shots in _paced(stream.play(), settings.rate):
            records = to_records(shots) if sent else [opening_record(stream), *to_records(shots)]
            sent += len(shots)
            transactions.commit(records, {0: Commit(sent)}, cluster.named("producer"))
            progress("Sending frames", sent, len(stream))
    return sent


def _paced(groups: Iterator[list[Shot]], rate: float | None) -> Iterator[list[Shot]]:
    """Hold the frames back, in small groups, so that none goes out before its time."""
    if rate is None:
        yield from groups
        return
    size = max(1, int(rate * _PACE_SECONDS))
    began, count = None, 0
    for shots in groups:
        for start in range(0, len(shots), size):
            group = shots[start : start + size]
            if began is not None:
                count += len(group)
                time.sleep(max(0, began + count / rate - time.monotonic()))
            yield group
            began = began or time.monotonic()  # the first send includes connecting
