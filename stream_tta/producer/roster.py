"""Finds a pipeline's sensors, and the partition of each, whichever partitioner has placed them."""

import time
import zlib
from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from stream_tta.errors import StoreError, UsageError, nearest_name
from stream_tta.redis_client import open_redis
from stream_tta.settings.servers import SendSettings
from stream_tta.snapshots.redis_store import newest_snapshots
from stream_tta.transport.cluster import Cluster, default_partition
from stream_tta.transport.diagnosis import KafkaFaultError
from stream_tta.transport.frames import read_content
from stream_tta.transport.log import Incoming, LogError, Topic
from stream_tta.transport.reading import read_frames
from stream_tta.transport.records import Adoption, BadRecordError, Command, Frame, read_name
from stream_tta.transport.topics import count_partitions

SEARCH_SECONDS = 20


def librdkafkas_partition(key: bytes, partitions: int) -> int:
    return zlib.crc32(key) % partitions


def chosen_partition(settings: SendSettings, partitions: int) -> int | None:
    if (settings.partition or 0) >= partitions:
        raise UsageError(f"{settings.name} has no such --partition. Give 0 to {partitions - 1}.")
    return settings.partition


class Roster(NamedTuple):
    places: dict[str, int]
    complete: bool
    """Whether no other sensor can exist."""
    partitions: int
    chosen: int | None = None
    """Every sensor's place, if --partition has given one."""

    def place_of(self, sensor: str) -> int:
        """Where it is or, going by the others, will be."""
        if self.chosen is not None:
            return self.chosen
        if sensor in self.places:
            return self.places[sensor]
        known = list(islice(self.places.items(), 50))
        likeliest = max(
            [default_partition, librdkafkas_partition],
            key=lambda rule: sum(rule(name.encode(), self.partitions) == n for name, n in known),
        )
        return likeliest(sensor.encode(), self.partitions)

    def check(self, sensor: str) -> None:
        if self.complete and sensor not in self.places:
            hint = nearest_name(sensor, self.places) or " 'stream-tta status' lists them."
            raise UsageError(
                f"Unknown sensor {sensor!r}: it has sent no frame, or is retired.{hint}"
            )


def find_sensors(settings: SendSettings, cluster: Cluster, wanted: Collection[str] = ()) -> Roster:
    """Among the snapshots, and in the records since. With no Redis, that is among all records.

    With none `wanted`, it looks for all.
    """
    try:
        partitions = count_partitions(cluster, [Topic.FRAMES])
    except KafkaFaultError:  # one who only sends labels need not see the frames topic
        partitions = count_partitions(cluster, [Topic.LABELS])
    chosen = chosen_partition(settings, partitions)
    numbers, snapshots = range(partitions) if chosen is None else [chosen], {}
    with suppress(StoreError), open_redis(settings.redis) as client:
        snapshots = newest_snapshots(client, settings.name)
    known: dict[int, dict[str, bool]] = {number: {} for number in numbers}
    starts = {n: snapshots[n].offset if n in snapshots else 0 for n in numbers}
    complete = _search(cluster, starts, known, wanted)
    for number in known.keys() & snapshots.keys():
        saved = [*snapshots[number].dead_letters, *snapshots[number].sensors]
        known[number] = dict.fromkeys(saved, True) | known[number]
    places = {name: n for n, own in known.items() for name, present in own.items() if present}
    return Roster(places, complete, partitions, chosen)


def _search(
    cluster: Cluster,
    starts: Mapping[int, int],
    known: dict[int, dict[str, bool]],
    wanted: Collection[str],
) -> bool:
    """Back from the newest records, until all are found. Returns whether it has seen all."""
    deadline, span = time.monotonic() + SEARCH_SECONDS, 200
    with suppress(LogError, UsageError):  # the right to read frames is not needed to send commands
        ends = dict(enumerate(cluster.end_offsets(Topic.FRAMES, max(starts) + 1)))
        kept = cluster.beginning_offsets(Topic.FRAMES, max(starts) + 1)
        while unread := [n for n, start in starts.items() if ends[n] > max(start, kept[n])]:
            found = {name for own in known.values() for name, present in own.items() if present}
            if (wanted and found >= set(wanted)) or time.monotonic() > deadline:
                return False
            for number in unread:
                first = max(starts[number], ends[number] - span)
                records = read_frames(cluster, number, first, ends[number])
                known[number] = dict(filter(None, map(_presence, records))) | known[number]
                ends[number] = first
            span = min(4 * span, 5000)
        return all(kept[number] <= start for number, start in starts.items())
    return False


def _presence(record: Incoming) -> tuple[str, bool] | None:
    """Whether its sensor exists after this record, if it says."""
    with suppress(BadRecordError):
        name, content = read_name("key", record.key), read_content(record)
        if isinstance(content, Frame | Adoption):
            return name, True
        if isinstance(content, Command) and content.action == "retire":
            return name, False
    return None
