"""A worker's metrics. They count what it has committed, and so nothing that it replays."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric
from prometheus_client.core import GaugeMetricFamily

from stream_tta.transport.log import Topic
from stream_tta.worker.holding import Parcel

_PREFIX = "stream_tta_worker"
_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800)


class WorkerMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        counter = partial(Counter, namespace=_PREFIX, registry=registry)
        self._frames = counter("frames", "Frames answered.")
        self._updates = counter("updates", "Updates that have taken effect.")
        self._rollbacks = counter("rollbacks", "Rollbacks by the guard.")
        self._dead_letters = counter("dead_letters", "Records that could not be used.")
        self._latency = Histogram(
            f"{_PREFIX}_latency_seconds",
            "From the sending of the record that completes a batch to the commit of its answers.",
            buckets=_BUCKETS,
            registry=registry,
        )

    def count(self, parcel: Parcel) -> None:
        topics = [record.topic for record in parcel.records]
        self._frames.inc(topics.count(Topic.PREDICTIONS))
        self._dead_letters.inc(topics.count(Topic.DEAD_LETTERS))
        self._updates.inc(parcel.updates)
        self._rollbacks.inc(sum(event.event == "guard_rollback" for event, _ in parcel.events))
        for sent in parcel.triggers:
            self._latency.observe(max(0, parcel.committed_at - sent / 1000))


class SnapshotAges:
    def __init__(self, ages: Callable[[], Mapping[int, float]]) -> None:
        self._ages = ages

    def collect(self) -> Iterator[Metric]:
        about = "Of the latest snapshot. It grows in a partition that has no new record, too."
        family = GaugeMetricFamily(f"{_PREFIX}_snapshot_age_seconds", about, None, ["partition"])
        for number, age in self._ages().items():
            family.add_metric([str(number)], age)
        yield family
