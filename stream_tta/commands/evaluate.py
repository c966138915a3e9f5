import asyncio
import logging
import threading
from contextlib import closing
from functools import partial

from pydantic import Field

from stream_tta.settings import RedisSettings
from stream_tta.settings.common import Alerting
from stream_tta.settings.servers import MemberSettings, RecordFormat
from stream_tta.stopping import stop_event
from stream_tta.transport.log import Group, Topic
from stream_tta.transport.records import Alert

log = logging.getLogger(__name__)


class EvaluateSettings(Alerting, RedisSettings, MemberSettings):
    horizon: int = Field(default=100_000, ge=20_000)
    """Predictions in its partition after which a record stops waiting for its partner."""
    record_format: RecordFormat | None = Field(default=None, title="FORMAT")
    """msgpack or json: that of the alerts among the events. By default, the workers'."""


def evaluate(settings: EvaluateSettings, stop: threading.Event | None = None) -> None:
    """Score predictions until `stop` is set, or without it until SIGINT or SIGTERM."""
    from stream_tta.evaluator.alerts import USUAL_LIMIT
    from stream_tta.evaluator.app import check_same_log, serve
    from stream_tta.evaluator.ledger import TOPICS, Ledger
    from stream_tta.evaluator.store import TotalsStore
    from stream_tta.monitoring.alert_watch import AlertWatch
    from stream_tta.monitoring.courier import Courier, to_log
    from stream_tta.monitoring.evaluator import EvaluatorMetrics
    from stream_tta.monitoring.health import HealthCheck, monitored
    from stream_tta.monitoring.webhook import post_alert
    from stream_tta.redis_client import connect_redis
    from stream_tta.snapshots.manifest import last_saved
    from stream_tta.snapshots.redis_store import newest_snapshots
    from stream_tta.transport.alert_events import alert_record
    from stream_tta.transport.cluster import Cluster
    from stream_tta.transport.sender import Sender
    from stream_tta.transport.topics import ensure_topics, may_read

    def workers_format() -> str:
        return last_saved(newest_snapshots(client, settings.name).values()).record_format

    def to_events(partition: int, alert: Alert) -> None:
        events.send(alert_record(partition, alert, settings.record_format or workers_format()))

    cluster = Cluster(settings)
    with (
        connect_redis(settings.redis) as client,
        closing(Sender(cluster)) as events,
    ):
        store = TotalsStore(client, settings.name)
        partitions = ensure_topics(cluster, settings.partitions, TOPICS, Group.EVALUATORS)
        check_same_log(cluster, store, partitions)
        limit = USUAL_LIMIT if settings.error_limit is None else settings.error_limit
        if not (informed := may_read(cluster, Topic.EVENTS)):
            log.warning("Without the right to read %s.events, retired sensors stay.", settings.name)
        ledger = Ledger(store, settings.horizon, limit, [*TOPICS, *[Topic.EVENTS] * informed])
        couriers = [
            Courier("log", to_log),
            Courier("events topic", to_events),
            Courier("webhook", partial(post_alert, settings.webhook, settings.name)),
        ]
        place = client, settings.name, partitions
        watch = AlertWatch(ledger, couriers, place, settings.silence_timeout)
        metrics = EvaluatorMetrics(store, lambda: ledger.progress().positions)
        check = HealthCheck("evaluator", ledger.progress, settings.stall_timeout)
        with (
            stop_event(stop) as stopping,
            monitored(settings, Topic.PREDICTIONS, check, metrics),
            closing(watch),
        ):
            asyncio.run(serve(cluster, ledger, settings.session_timeout, stopping, watch.step))


main = evaluate
