import gc
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from stream_tta.settings.worker import WorkerSettings as WorkerSettings
from stream_tta.stopping import stop_event
from stream_tta.transport.log import Group, Topic

log = logging.getLogger(__name__)


def work(settings: WorkerSettings, stop: threading.Event | None = None) -> None:
    """Answer frames until `stop` is set, or without it until SIGINT or SIGTERM."""
    from stream_tta.adaptation.factory import SensorFactory
    from stream_tta.models.threads import using_threads
    from stream_tta.monitoring.health import HealthCheck, monitored
    from stream_tta.monitoring.worker import SnapshotAges, WorkerMetrics
    from stream_tta.redis_client import connect_redis
    from stream_tta.transport.cluster import Cluster
    from stream_tta.transport.topics import ensure_topics
    from stream_tta.worker.member import Member, as_the_pipeline_is

    with connect_redis(settings.redis) as client:
        settings = as_the_pipeline_is(settings, client)
    factory = SensorFactory(settings)  # before joining: the group would wait while a model loads
    cluster, model, metrics = Cluster(settings), factory.bundle.model, WorkerMetrics()
    with _short_collections(), connect_redis(settings.redis) as client:
        ensure_topics(cluster, settings.partitions, set(Topic) - {Topic.LABELS}, Group.WORKERS)
        log.info("Answering %s with %s on %s.", settings.name, settings.method, model.device)
        member = Member(settings, factory, cluster, client, metrics.count)
        check = HealthCheck("worker", member.progress, settings.stall_timeout)
        ages = SnapshotAges(member.snapshot_ages)
        with (
            stop_event(stop) as stopping,
            using_threads(factory.threads),
            monitored(settings, Topic.FRAMES, check, metrics.registry, ages),
        ):
            member.run(stopping)


@contextmanager
def _short_collections() -> Iterator[None]:
    """A full garbage collection would stop answers for 0.2 s, to look through PyTorch."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


main = work
