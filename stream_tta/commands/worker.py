import gc
import logging
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager

from pydantic import Field

from stream_tta.settings import ModelSettings, RedisSettings
from stream_tta.settings.common import Shown
from stream_tta.settings.servers import MemberSettings
from stream_tta.stopping import stop_event
from stream_tta.transport.log import Group, Topic

log = logging.getLogger(__name__)


class WorkerSettings(RedisSettings, MemberSettings, ModelSettings, Shown):
    snapshot_interval: float = Field(default=10, ge=0)
    """Seconds between snapshots, and so the most work that a crash makes the worker repeat."""
    idle_timeout: float = Field(default=300, ge=0)
    """Seconds of silence after which a sensor leaves memory, until its next record."""
    start_afresh: bool = False
    """Where a snapshot does not fit these settings, go on with unadapted models."""


def work(settings: WorkerSettings, stop: threading.Event | None = None) -> None:
    """Answer frames until `stop` is set, or without it until SIGINT or SIGTERM."""
    from stream_tta.adaptation.factory import SensorFactory
    from stream_tta.feeds.redis_store import RedisFeeds
    from stream_tta.models.threads import using_threads
    from stream_tta.monitoring.health import HealthCheck, monitored
    from stream_tta.monitoring.worker import SnapshotAges, WorkerMetrics
    from stream_tta.redis_client import RedisPartition, connect_redis
    from stream_tta.snapshots.redis_store import RedisStore
    from stream_tta.transport.cluster import Cluster
    from stream_tta.transport.kafka_log import KafkaLog
    from stream_tta.transport.topics import ensure_topics
    from stream_tta.worker.loop import Worker
    from stream_tta.worker.partition_task import Policy

    def open_stores(number: int) -> tuple[RedisStore, RedisFeeds]:
        partition = RedisPartition(client, settings.name, number)
        return RedisStore(partition), RedisFeeds(partition)

    factory = SensorFactory(settings)  # before joining: the group would wait while a model loads
    cluster, model, metrics = Cluster(settings), factory.bundle.model, WorkerMetrics()
    policy = Policy(**settings.model_dump(include=set(Policy._fields)))
    with _short_collections(), connect_redis(settings.redis) as client:
        ensure_topics(cluster, settings.partitions, set(Topic) - {Topic.LABELS}, Group.WORKERS)
        log.info("Answering %s with %s on %s.", settings.name, settings.method, model.device)
        frames = KafkaLog(cluster, settings.session_timeout, frame_bytes=model.blank(1).numel())
        with stop_event(stop) as stopping, closing(frames), using_threads(factory.threads):
            worker = Worker(factory, frames, open_stores, policy, stopping, metrics.count)
            check = HealthCheck("worker", worker.progress, settings.stall_timeout)
            ages = SnapshotAges(worker.snapshot_ages)
            with monitored(settings, Topic.FRAMES, check, metrics.registry, ages), worker:
                worker.run()


@contextmanager
def _short_collections() -> Iterator[None]:
    """A full garbage collection would stop answers for 0.2 s, to look through PyTorch."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


main = work
