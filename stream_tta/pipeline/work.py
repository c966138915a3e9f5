"""The worker, on Kafka and Redis."""

import gc
import logging
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial

from prometheus_client import CollectorRegistry

from stream_tta.dashboard.metrics.pulse import Pulse, monitored
from stream_tta.dashboard.metrics.worker import SnapshotAges, WorkerMetrics
from stream_tta.pipeline.stopping import stop_event
from stream_tta.redis_client import connect_redis
from stream_tta.settings import WorkerSettings
from stream_tta.snapshots.redis_store import RedisStore
from stream_tta.transport.cluster import Cluster, require_group
from stream_tta.transport.kafka_log import GROUP, KafkaLog
from stream_tta.transport.log import Topic
from stream_tta.transport.topics import ensure_topics
from stream_tta.worker.engine import Engine
from stream_tta.worker.loop import Worker

log = logging.getLogger(__name__)


def work(settings: WorkerSettings, stop: threading.Event | None = None) -> None:
    """Answer frames until `stop` is set, or without it until SIGINT or SIGTERM."""
    engine = Engine(settings)  # before joining: the group would wait while a model loads
    frame_bytes = 3 * engine.bundle.model.size**2
    cluster, registry = Cluster(settings), CollectorRegistry()
    with _short_collections(), connect_redis(settings.redis) as client:
        ensure_topics(cluster, settings.partitions, set(Topic) - {Topic.LABELS})
        require_group(cluster, GROUP)
        log.info(
            "Answering %s with %s on %s.",
            settings.name,
            settings.method,
            engine.bundle.model.device,
        )
        with (
            stop_event(stop) as stopping,
            closing(KafkaLog(cluster, settings.session_timeout, frame_bytes)) as frames,
        ):
            worker = Worker(
                engine,
                frames,
                partial(RedisStore, client, settings.name),
                snapshot_interval=settings.snapshot_interval,
                idle_timeout=settings.idle_timeout,
                start_afresh=settings.start_afresh,
                thumbnails=settings.thumbnails,
                stop=stopping,
                on_commit=WorkerMetrics(registry).count,
            )
            registry.register(SnapshotAges(worker.snapshot_ages))
            pulse = Pulse("worker", worker.footing, settings.stall_timeout)
            with monitored(settings, Topic.FRAMES, pulse, registry), worker:
                worker.run()


@contextmanager
def _short_collections() -> Iterator[None]:
    """A full garbage collection would stop answers for 0.2 s, to look through PyTorch."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
