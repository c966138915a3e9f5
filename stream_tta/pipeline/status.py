"""A running pipeline's results so far."""

from stream_tta.evaluator.results import Results, summarise
from stream_tta.evaluator.store import TotalsStore
from stream_tta.redis_client import connect_redis
from stream_tta.settings import StatusSettings
from stream_tta.snapshots.manifest import newest_about
from stream_tta.snapshots.redis_store import RedisStore
from stream_tta.transport.cluster import Cluster
from stream_tta.transport.topics import count_partitions


def status(settings: StatusSettings) -> Results:
    """What the evaluators have saved, with the keys of a run's results.json."""
    with connect_redis(settings.redis) as client:
        partitions = range(count_partitions(Cluster(settings)))
        totals = [TotalsStore(client, settings.name).totals(number) for number in partitions]
        snapshots = [
            manifest
            for number in partitions
            for manifest in RedisStore(client, settings.name, number).readable_manifests()
        ]
    return summarise(totals, newest_about(snapshots))
