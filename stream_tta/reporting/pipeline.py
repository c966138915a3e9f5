"""Reads a pipeline's state from Redis."""

from redis import Redis

from stream_tta.evaluator.results import Results, summarise
from stream_tta.evaluator.store import TotalsStore
from stream_tta.feeds.redis_store import RedisFeeds
from stream_tta.redis_client import RedisPartition, find_partitions
from stream_tta.reporting.page.view import PartitionView, View
from stream_tta.snapshots.manifest import list_dead_letters, newest_about
from stream_tta.snapshots.redis_store import RedisStore
from stream_tta.transport.offsets import Offsets


def read_results(client: Redis, name: str, partitions: int) -> Results:
    totals = [TotalsStore(client, name).totals(number) for number in range(partitions)]
    stores = (RedisStore(RedisPartition(client, name, number)) for number in range(partitions))
    snapshots = [newest for one in stores for newest in one.readable_manifests()[:1]]
    return summarise(totals, newest_about(snapshots), list_dead_letters(snapshots))


def read_view(client: Redis, name: str, offsets: Offsets | None) -> View:
    evaluated, totals, views, snapshots = TotalsStore(client, name), [], [], []
    for number in find_partitions(client, name):
        partition = RedisPartition(client, name, number)
        counted, history = evaluated.totals_and_history(number)
        saved = RedisStore(partition).readable_manifests()[:1]
        lag = None
        if offsets and number in offsets.ends:
            lag = max(0, offsets.ends[number] - offsets.committed[number])
        totals.append(counted)
        posted = RedisFeeds(partition).posted()
        views.append(PartitionView(history, posted, lag, saved[0].created if saved else None))
        snapshots += saved
    results = summarise(totals, newest_about(snapshots), list_dead_letters(snapshots))
    return View(name, results, views)
