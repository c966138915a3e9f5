"""Moves a sensor's model to another name, which may lie in another partition.

A copy is left in Redis for that partition's worker. One transaction then retires the old name and
has the new one adopt the copy. Until then nothing has changed, so the command may be killed.
"""

import time
from contextlib import suppress
from typing import Any

from stream_tta.errors import UsageError
from stream_tta.producer.by_hand import key_of, send
from stream_tta.producer.roster import Roster, chosen_partition, find_sensors
from stream_tta.redis_client import RedisPartition, connect_redis
from stream_tta.settings import MAX_SENSORS
from stream_tta.settings.servers import SendSettings
from stream_tta.snapshots.manifest import Blob, CorruptSnapshotError
from stream_tta.snapshots.redis_store import RedisStore
from stream_tta.transport.cluster import Cluster
from stream_tta.transport.log import Outgoing, Topic
from stream_tta.transport.records import Adoption, Command, Flush

PATIENCE_SECONDS = 120


def rename(settings: SendSettings, old: str, new: str, *, replace: bool) -> int:
    """Returns the new name's partition, which is what --partition gives."""
    cluster, (old_key, new_key) = Cluster(settings), map(key_of, (old, new))
    if old == new:
        raise UsageError(f"{old!r} has that name already. Give another.")
    with connect_redis(settings.redis) as client:
        roster = find_sensors(settings.model_copy(update={"partition": None}), cluster, [old, new])
        roster.check(old)
        if new in roster.places and not replace:
            raise UsageError(
                f"There is a sensor {new!r} already. Add --replace to give it the model of {old!r}."
            )
        chosen = chosen_partition(settings, roster.partitions)
        places = roster.place_of(old), roster.place_of(new) if chosen is None else chosen
        source, target = (RedisStore(RedisPartition(client, settings.name, n)) for n in places)
        _check_room(roster, places[1], target, {old, new})
        asked = cluster.end_offsets(Topic.FRAMES, places[0] + 1)[-1]
        requests = Flush(), Command(action="snapshot")
        send(cluster, [Outgoing(Topic.FRAMES, old_key, r.pack(), places[0]) for r in requests])
        made, blob = _copy(source, target, old, asked)
    adoption = Adoption(
        former_name=old, former_partition=places[0], former_offset=asked, settings=made, chunks=blob
    )
    retirement = Outgoing(Topic.FRAMES, old_key, Command(action="retire").pack(), places[0])
    send(cluster, [retirement, Outgoing(Topic.FRAMES, new_key, adoption.pack(), places[1])])
    return places[1]


def _check_room(roster: Roster, partition: int, store: RedisStore, own: set[str]) -> None:
    others = {name for name, place in roster.places.items() if place == partition} - own
    for newest in store.readable_manifests()[:1]:
        others -= newest.dead_letters.keys() - newest.sensors.keys()
    if len(others) >= MAX_SENSORS:
        raise UsageError(
            f"Partition {partition} has {MAX_SENSORS:,} sensors, and so no room for the new name. "
            "Retire one there, or choose another name."
        )


def _copy(
    source: RedisStore, target: RedisStore, sensor: str, after: int
) -> tuple[dict[str, Any], Blob]:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        for newest in source.readable_manifests()[:1]:
            if newest.offset > after:
                if sensor not in newest.sensors:
                    raise UsageError(f"{sensor!r} has no model, and so nothing to rename.")
                with suppress(CorruptSnapshotError):  # a newer snapshot has taken its place
                    return newest.settings, target.hand_over(
                        source.read_blob(newest.sensors[sensor])
                    )
        time.sleep(0.1)
    raise UsageError(
        f"No worker has saved {sensor!r} in {PATIENCE_SECONDS} s, so it keeps its name. "
        "Start 'stream-tta worker', or let it catch up, and check --redis."
    )
