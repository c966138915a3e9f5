import asyncio
import threading

from pydantic import Field

from stream_tta.settings import RedisSettings
from stream_tta.settings.servers import MemberSettings
from stream_tta.stopping import stop_event
from stream_tta.transport.log import Group, Topic


class EvaluateSettings(RedisSettings, MemberSettings):
    horizon: int = Field(default=100_000, ge=20_000)
    """Predictions in its partition after which a record stops waiting for its partner."""


def evaluate(settings: EvaluateSettings, stop: threading.Event | None = None) -> None:
    """Score predictions until `stop` is set, or without it until SIGINT or SIGTERM."""
    from stream_tta.evaluator.app import check_same_log, serve
    from stream_tta.evaluator.driver import TOPICS
    from stream_tta.evaluator.ledger import Ledger
    from stream_tta.evaluator.store import TotalsStore
    from stream_tta.monitoring.evaluator import EvaluatorMetrics
    from stream_tta.monitoring.health import HealthCheck, monitored
    from stream_tta.redis_client import connect_redis
    from stream_tta.transport.cluster import Cluster
    from stream_tta.transport.topics import ensure_topics

    cluster = Cluster(settings)
    with connect_redis(settings.redis) as client:
        store = TotalsStore(client, settings.name)
        partitions = ensure_topics(cluster, settings.partitions, TOPICS, Group.EVALUATORS)
        check_same_log(cluster, store, partitions)
        ledger = Ledger(store, settings.horizon)
        metrics = EvaluatorMetrics(store, lambda: ledger.progress().positions)
        check = HealthCheck("evaluator", ledger.progress, settings.stall_timeout)
        with stop_event(stop) as stopping, monitored(settings, Topic.PREDICTIONS, check, metrics):
            asyncio.run(serve(cluster, ledger, settings.session_timeout, stopping))


main = evaluate
