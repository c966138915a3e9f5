"""A pipeline's state in Redis, as a live page or as a report."""

import threading
import time
from pathlib import Path

from redis import Redis

from stream_tta.dashboard.page.html import write_report
from stream_tta.dashboard.page.routes import serving_page
from stream_tta.dashboard.page.view import Account, View
from stream_tta.errors import UsageError
from stream_tta.evaluator.results import summarise
from stream_tta.evaluator.store import TotalsStore
from stream_tta.files import staged_file
from stream_tta.pipeline.stopping import stop_event
from stream_tta.redis_client import connect_redis, find_partitions, open_redis
from stream_tta.settings import DashboardSettings, ReportSettings
from stream_tta.snapshots.manifest import newest_about
from stream_tta.snapshots.redis_store import RedisStore
from stream_tta.transport.cluster import Cluster
from stream_tta.transport.kafka_log import GROUP
from stream_tta.transport.log import Topic
from stream_tta.transport.offsets import Offsets, OffsetWatch

_FRESH_SECONDS = 1
"""However many pages are open, Redis is read no more often."""


def dashboard(settings: DashboardSettings, stop: threading.Event | None = None) -> None:
    """Serve the page until `stop` is set, or without it until SIGINT or SIGTERM.

    A server that is down is no reason to stop: the page says so.
    """
    lock, latest = threading.Lock(), list[tuple[float, View]]()
    watch = OffsetWatch(Cluster(settings), Topic.FRAMES, GROUP)

    def read() -> View:
        with lock:
            if not latest or time.monotonic() - latest[0][0] > _FRESH_SECONDS:
                view = read_view(client, settings.name, watch.latest)
                latest[:] = [(time.monotonic(), view)]
            view = latest[0][1]
        fault = f"Kafka does not answer ({watch.fault}), so the lag is unknown."
        return view._replace(warnings=[fault] if watch.fault else [])

    with (
        open_redis(settings.redis) as client,
        stop_event(stop) as stopping,
        serving_page(read, settings),
        watch,
    ):
        stopping.wait()


def report(settings: ReportSettings) -> Path:
    """Write the page as it is now, as one file, and return that."""
    with connect_redis(settings.redis) as client:
        view = read_view(client, settings.name, None)
    if not view.results["answered"]:
        raise UsageError(
            f"Redis holds no results of {settings.name}. Check --name, and that "
            "'stream-tta evaluate' has run. A run's own report.html is in its --out folder."
        )
    with staged_file(settings.out, ".html") as draft:
        write_report(view, draft)
    return settings.out.expanduser()


def read_view(client: Redis, name: str, offsets: Offsets | None) -> View:
    evaluated, totals, accounts, snapshots = TotalsStore(client, name), [], [], []
    for number in find_partitions(client, name):
        store = RedisStore(client, name, number)
        counted, history = evaluated.totals_and_history(number)
        saved = store.readable_manifests()[:1]
        lag = None
        if offsets and number in offsets.ends:
            lag = max(0, offsets.ends[number] - offsets.committed[number])
        totals.append(counted)
        accounts.append(Account(history, store.posted(), lag, saved[0].created if saved else None))
        snapshots += saved
    return View(name, summarise(totals, newest_about(snapshots)), accounts)
