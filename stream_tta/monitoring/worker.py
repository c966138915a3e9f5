"""A worker's metrics. They count what it has committed, and so nothing that it replays."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric

from stream_tta.monitoring.health import gauge
from stream_tta.transport.log import Topic
from stream_tta.worker.pending_commit import PendingCommit

_PREFIX = "stream_tta_worker"
_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800)


class WorkerMetrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        counter = partial(Counter, namespace=_PREFIX, registry=registry)
        self._frames = counter("frames", "Frames answered.")
        self._skipped = counter("skipped_frames", "Frames skipped for --max-staleness.")
        self._updates = counter("updates", "Updates that have taken effect.")
        self._rollbacks = counter("rollbacks", "Rollbacks by the guard.")
        self._dead_letters = counter("dead_letters", "Records that could not be used.")
        self._latency = Histogram(
            f"{_PREFIX}_latency_seconds",
            "From the sending of the record that completes a batch to the commit of its answers.",
            buckets=_BUCKETS,
            registry=registry,
        )

    def count(self, pending: PendingCommit) -> None:
        topics = [record.topic for record in pending.records]
        self._frames.inc(topics.count(Topic.PREDICTIONS))
        self._dead_letters.inc(topics.count(Topic.DEAD_LETTERS))
        self._skipped.inc(pending.frames_skipped)
        self._updates.inc(pending.updates)
        self._rollbacks.inc(pending.rollbacks)
        for sent in pending.triggers:
            self._latency.observe(max(0, pending.committed_at - sent / 1000))


class SnapshotAges:
    def __init__(self, ages: Callable[[], Mapping[int, float]]) -> None:
        self._ages = ages

    def collect(self) -> Iterator[Metric]:
        about = "Of the latest snapshot. It grows in a partition that has no new record, too."
        yield gauge(f"{_PREFIX}_snapshot_age_seconds", about, "partition", self._ages())
