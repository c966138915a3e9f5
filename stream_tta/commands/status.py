import json
from typing import Any

from stream_tta.commands import AsJson
from stream_tta.reporting.tables import results_report
from stream_tta.reporting.terminal import show
from stream_tta.settings import KafkaSettings, RedisSettings
from stream_tta.settings.common import Gated


class StatusSettings(Gated, RedisSettings, KafkaSettings):
    pass


def status(settings: StatusSettings) -> dict[str, Any]:
    """What the evaluators have saved, with the keys of a run's results.json."""
    from stream_tta.redis_client import connect_redis
    from stream_tta.reporting.pipeline import read_results
    from stream_tta.transport.cluster import Cluster
    from stream_tta.transport.topics import count_partitions

    with connect_redis(settings.redis) as client:
        return read_results(client, settings.name, count_partitions(Cluster(settings)))


def main(settings: StatusSettings, *, as_json: AsJson = False) -> None:
    results = status(settings)
    show(json.dumps(results, indent=2) if as_json else results_report(results))
    settings.enforce_limit(results)
