"""The evaluator, on Kafka and Redis."""

import asyncio
import threading

from prometheus_client import CollectorRegistry

from stream_tta.dashboard.metrics.evaluator import EvaluatorMetrics
from stream_tta.dashboard.metrics.pulse import Pulse, monitored
from stream_tta.errors import UsageError
from stream_tta.evaluator.app import GROUP, serve
from stream_tta.evaluator.driver import TOPICS
from stream_tta.evaluator.ledger import Ledger
from stream_tta.evaluator.store import TotalsStore
from stream_tta.pipeline.stopping import stop_event
from stream_tta.redis_client import connect_redis
from stream_tta.settings import EvaluateSettings
from stream_tta.transport.cluster import Cluster, require_group
from stream_tta.transport.log import Topic
from stream_tta.transport.topics import ensure_topics


def evaluate(settings: EvaluateSettings, stop: threading.Event | None = None) -> None:
    """Score predictions until `stop` is set, or without it until SIGINT or SIGTERM."""
    cluster = Cluster(settings)
    with connect_redis(settings.redis) as client:
        store = TotalsStore(client, settings.name)
        _check_same_log(cluster, store, ensure_topics(cluster, settings.partitions, TOPICS))
        require_group(cluster, GROUP)
        ledger, registry = Ledger(store, settings.horizon), CollectorRegistry()
        registry.register(EvaluatorMetrics(store, lambda: ledger.footing().positions))
        pulse = Pulse("evaluator", ledger.footing, settings.stall_timeout)
        with stop_event(stop) as stopping, monitored(settings, Topic.PREDICTIONS, pulse, registry):
            asyncio.run(serve(cluster, ledger, settings.session_timeout, stopping))


def _check_same_log(cluster: Cluster, store: TotalsStore, partitions: int) -> None:
    saved = [store.totals(number).positions for number in range(partitions)]
    for topic in TOPICS:
        ends = cluster.end_offsets(topic, partitions)
        if any(at.get(topic, 0) > end for at, end in zip(saved, ends, strict=True)):
            name = cluster.settings.name
            raise UsageError(
                f"Redis has totals for {name!r} that are ahead of Kafka's topics, as if those were "
                f"made again. Give another --name, or delete the keys that match "
                f"'stream-tta:{{{name}/*'."
            )
