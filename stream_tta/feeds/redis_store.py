"""A partition's feeds in Redis."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, get_args

import msgpack

from stream_tta.feeds import store
from stream_tta.feeds.store import (
    FeedStore,
    MarkKind,
    Posting,
    Pulse,
    SensorActivity,
    StreamEntry,
    TimelineMark,
)
from stream_tta.redis_client import RedisPartition, redis_errors

# A command for each entry would cost the client several times what the rest of a frame does.
_APPEND = """
for _, entry in ipairs(cmsgpack.unpack(ARGV[2])) do
  redis.call("XADD", KEYS[1], "MAXLEN", "~", ARGV[1], unpack(entry))
end
"""
_ENTRIES = 1000
_PULSE_MILLISECONDS = 10 * 365 * 86_400_000
"""What is left of this lifetime tells a pulse's age by Redis's clock, which all roles share."""


def write_pulse(client: Any, partition: RedisPartition, role: str, pulse: Pulse) -> None:
    client.set(partition.key(f"{role}-pulse"), pulse.model_dump_json(), px=_PULSE_MILLISECONDS)


def read_pulses(partitions: Iterable[RedisPartition], role: str) -> dict[int, Pulse]:
    """By the numbers of the partitions that the role has ever held."""
    pulses = {}
    with redis_errors():
        for partition in partitions:
            key = partition.key(f"{role}-pulse")
            content, left = partition.client.pipeline(False).get(key).pttl(key).execute()
            if content:
                pulses[partition.number] = pulse = Pulse.model_validate_json(content)
                pulse.quiet = (_PULSE_MILLISECONDS - left) / 1000
    return pulses


class RedisFeeds(FeedStore):
    def __init__(self, partition: RedisPartition) -> None:
        self._client, self._fenced = partition.client, partition.fenced
        self._predictions, self._previews = partition.key("predictions"), partition.key("sights")
        self._partition, self._activity = partition, partition.key("activity")
        self._marks = {kind: partition.key(f"{kind}-notices") for kind in get_args(MarkKind)}

    def append(self, entries: Sequence[StreamEntry]) -> None:
        with self._fenced() as transaction:
            seen = self.last_offered()
            new = [entry for entry in entries if entry[:2] > seen]
            for start in range(0, len(new), _ENTRIES):
                rows = msgpack.packb([_as_text(one) for one in new[start : start + _ENTRIES]])
                transaction.eval(_APPEND, 1, self._predictions, store.KEPT_PREDICTIONS, rows)

    def last_offered(self) -> tuple[int, int]:
        with redis_errors():
            last = self._client.xrevrange(self._predictions, count=1)
        if not last:
            return store.NONE_OFFERED
        offset, number = map(int, last[0][0].split(b"-"))
        return offset, number

    def post(self, posting: Posting) -> None:
        with self._fenced() as transaction:
            if retired := posting.retired:
                transaction.hdel(self._previews, *retired).hdel(self._activity, *retired)
            if posting.previews:
                transaction.hset(self._previews, mapping=posting.previews)
            if posting.activity:
                rows = {name: own.model_dump_json() for name, own in posting.activity.items()}
                transaction.hset(self._activity, mapping=rows)
            if posting.pulse:
                write_pulse(transaction, self._partition, "worker", posting.pulse)
            for kind, key in self._marks.items():
                if own := [mark.model_dump_json() for mark in posting.marks if mark.kind == kind]:
                    transaction.rpush(key, *own).ltrim(key, -store.KEPT_MARKS, -1)

    def posted(self) -> Posting:
        with redis_errors():
            previews = self._client.hgetall(self._previews)
            rows = [row for key in self._marks.values() for row in self._client.lrange(key, 0, -1)]
        return Posting(
            {sensor.decode(): own for sensor, own in previews.items()},
            [TimelineMark.model_validate_json(row) for row in rows],
            self.activity(),
        )

    def activity(self) -> Mapping[str, SensorActivity]:
        with redis_errors():
            rows = self._client.hgetall(self._activity)
        return {
            name.decode(): SensorActivity.model_validate_json(row) for name, row in rows.items()
        }

    def clear(self) -> None:
        with self._fenced() as transaction:
            transaction.unlink(self._predictions, self._previews, self._activity)
            transaction.unlink(*self._marks.values())


def _as_text(entry: StreamEntry) -> list[str]:
    """Lua would round the numbers."""
    row = [f"{entry.offset}-{entry.number}"]
    for name, value in entry.fields.items():
        if name != "kind":
            text = json.dumps(value) if isinstance(value, list) else f"{value}"
            row += name, "" if value is None else text
    return row
