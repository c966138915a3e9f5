"""Reads a pipeline's state from Redis."""

import time
from collections import ChainMap
from collections.abc import Mapping, Sequence

from redis import Redis

from stream_tta.evaluator.results import Results, summarise
from stream_tta.evaluator.store import TotalsStore
from stream_tta.evaluator.totals import Totals
from stream_tta.feeds.redis_store import RedisFeeds, read_pulses
from stream_tta.feeds.store import ROLES, Pulse, SensorActivity
from stream_tta.redis_client import RedisPartition, find_partitions
from stream_tta.reporting.page.view import PartitionView, View
from stream_tta.snapshots.manifest import SnapshotManifest, list_dead_letters, newest_about
from stream_tta.snapshots.redis_store import RedisStore
from stream_tta.transport.offsets import Offsets


def read_results(client: Redis, name: str, partitions: int) -> Results:
    places = [RedisPartition(client, name, number) for number in range(partitions)]
    totals = [TotalsStore(client, name).totals(number) for number in range(partitions)]
    snapshots = [newest for one in places for newest in RedisStore(one).readable_manifests()[:1]]
    activity = ChainMap(*(dict(RedisFeeds(one).activity()) for one in places))
    return _results(totals, snapshots, activity, _pulses(places))


def read_view(client: Redis, name: str, offsets: Offsets | None) -> View:
    evaluated, totals, views, snapshots = TotalsStore(client, name), [], [], []
    places = [RedisPartition(client, name, number) for number in find_partitions(client, name)]
    for partition in places:
        counted = evaluated.totals(number := partition.number)
        saved = RedisStore(partition).readable_manifests()[:1]
        lag = None
        if offsets and number in offsets.ends:
            lag = max(0, offsets.ends[number] - offsets.committed[number])
        totals.append(counted)
        posted = RedisFeeds(partition).posted()
        views.append(PartitionView(counted, posted, lag, saved[0].created if saved else None))
        snapshots += saved
    activity, pulses = ChainMap(*(dict(one.posted.activity) for one in views)), _pulses(places)
    running = [role for role, own in pulses.items() if any(not one.stopped for one in own.values())]
    return View(name, _results(totals, snapshots, activity, pulses), views, running=running)


def _pulses(places: Sequence[RedisPartition]) -> dict[str, dict[int, Pulse]]:
    return {role: read_pulses(places, role) for role in ROLES}


def _results(
    totals: Sequence[Totals],
    snapshots: Sequence[SnapshotManifest],
    activity: Mapping[str, SensorActivity],
    pulses: Mapping[str, dict[int, Pulse]],
) -> Results:
    """The reader checks the roles too, since the evaluator may be the one that has stopped."""
    for role, own in pulses.items() if totals else ():
        totals[0].alerts.check_role(role, own, time.time())
    names = {key: name for one in snapshots for key, name in one.known_bundles().items()}
    return summarise(totals, newest_about(snapshots), list_dead_letters(snapshots), activity, names)
