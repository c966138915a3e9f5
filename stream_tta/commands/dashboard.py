import threading
import time
from dataclasses import replace

from stream_tta.settings import KafkaSettings, RedisSettings
from stream_tta.settings.servers import PageSettings
from stream_tta.stopping import stop_event
from stream_tta.transport.log import Group, Topic

_FRESH_SECONDS = 1
"""However many pages are open, Redis is read no more often."""


class DashboardSettings(PageSettings, RedisSettings, KafkaSettings):
    pass


def dashboard(settings: DashboardSettings, stop: threading.Event | None = None) -> None:
    """Serve the page until `stop` is set, or without it until SIGINT or SIGTERM.

    A server that is down is no reason to stop: the page says so.
    """
    from stream_tta.redis_client import open_redis
    from stream_tta.reporting.page.routes import serving_page
    from stream_tta.reporting.page.view import View
    from stream_tta.reporting.pipeline import read_view
    from stream_tta.transport.cluster import Cluster
    from stream_tta.transport.offsets import OffsetWatch

    lock, latest = threading.Lock(), list[tuple[float, View]]()
    watch = OffsetWatch(Cluster(settings), Topic.FRAMES, Group.WORKERS)

    def read() -> View:
        with lock:
            if not latest or time.monotonic() - latest[0][0] > _FRESH_SECONDS:
                view = read_view(client, settings.name, watch.latest)
                latest[:] = [(time.monotonic(), view)]
            view = latest[0][1]
        # A copy would reckon its figures again.
        return replace(view, kafka_fault=fault) if (fault := watch.fault) else view

    with (
        open_redis(settings.redis) as client,
        stop_event(stop) as stopping,
        serving_page(read, settings),
        watch,
    ):
        stopping.wait()


main = dashboard
