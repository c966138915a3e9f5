"""A partition's snapshots and latest predictions in Redis."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, get_args

import msgpack
from redis import Redis

from stream_tta.redis_client import find_partitions, redis_errors, redis_key
from stream_tta.snapshots.notices import KEPT_NOTICES, Notice, NoticeKind, Posting
from stream_tta.snapshots.store import KEPT_PREDICTIONS, Answer, FencedError, PartitionStore

_DELETE = """
if redis.call("GET", KEYS[1]) ~= ARGV[1] then return 0 end
redis.call("HDEL", KEYS[2], ARGV[2])
return 1
"""
# A command for each entry would cost the client several times what the rest of a frame does.
_APPEND = """
for _, entry in ipairs(cmsgpack.unpack(ARGV[2])) do
  redis.call("XADD", KEYS[1], "MAXLEN", "~", ARGV[1], unpack(entry))
end
"""
_ENTRIES = 1000


class RedisStore(PartitionStore):
    def __init__(self, client: Redis, name: str, partition: int) -> None:
        self._client: Any = client  # its annotations describe the async client too
        self._owner, self._manifests, self._chunks, self._predictions = (
            redis_key(name, partition, part)
            for part in ("owner", "manifests", "chunks", "predictions")
        )
        self._sights = redis_key(name, partition, "sights")
        self._notices = {
            kind: redis_key(name, partition, f"{kind}-notices") for kind in get_args(NoticeKind)
        }
        self._token = uuid.uuid4().hex.encode()

    def claim(self) -> None:
        with redis_errors():
            self._client.set(self._owner, self._token)

    @contextmanager
    def _fenced(self) -> Iterator[Any]:
        """A transaction that takes effect only while the claim is ours."""
        with redis_errors(), self._client.pipeline() as pipeline:
            pipeline.watch(self._owner)
            if pipeline.get(self._owner) != self._token:
                raise FencedError("the partition's claim is not ours")
            pipeline.multi()
            yield pipeline
            pipeline.execute()

    def append(self, answers: Sequence[Answer]) -> None:
        with self._fenced() as transaction:
            last = self._client.xrevrange(self._predictions, count=1)
            seen = tuple(map(int, last[0][0].split(b"-"))) if last else (0, 0)
            new = [answer for answer in answers if answer[:2] > seen]
            for start in range(0, len(new), _ENTRIES):
                rows = msgpack.packb([_entry(one) for one in new[start : start + _ENTRIES]])
                transaction.eval(_APPEND, 1, self._predictions, KEPT_PREDICTIONS, rows)

    def post(self, posting: Posting) -> None:
        with self._fenced() as transaction:
            if posting.sights:
                transaction.hset(self._sights, mapping=posting.sights)
            for kind, key in self._notices.items():
                if own := [n.model_dump_json() for n in posting.notices if n.kind == kind]:
                    transaction.rpush(key, *own).ltrim(key, -KEPT_NOTICES, -1)

    def posted(self) -> Posting:
        with redis_errors():
            sights = self._client.hgetall(self._sights)
            rows = [
                row for key in self._notices.values() for row in self._client.lrange(key, 0, -1)
            ]
        return Posting(
            {sensor.decode(): own for sensor, own in sights.items()},
            [Notice.model_validate_json(row) for row in rows],
        )

    def forget_predictions(self) -> None:
        with self._fenced() as transaction:
            transaction.unlink(self._predictions, self._sights, *self._notices.values())

    def manifests(self) -> list[bytes]:
        with redis_errors():
            return list(self._client.lrange(self._manifests, 0, -1))

    def _set_manifests(self, manifests: Sequence[bytes]) -> None:
        with self._fenced() as transaction:
            transaction.delete(self._manifests)
            if manifests:
                transaction.rpush(self._manifests, *manifests)

    def _chunk_names(self) -> set[str]:
        with redis_errors():
            return {name.decode() for name in self._client.hkeys(self._chunks)}

    def _get_chunk(self, name: str) -> bytes | None:
        with redis_errors():
            chunk: bytes | None = self._client.hget(self._chunks, name)
        return chunk

    def chunk_size(self, name: str) -> int:
        """0 for one that is missing."""
        with redis_errors():
            return int(self._client.hstrlen(self._chunks, name))

    def _put_chunk(self, name: str, chunk: bytes) -> None:
        with self._fenced() as transaction:
            transaction.hset(self._chunks, name, chunk)

    def _delete_chunk(self, name: str) -> None:
        # A full Redis refuses every transaction, but runs a script that only deletes.
        with redis_errors():
            if not self._client.eval(_DELETE, 2, self._owner, self._chunks, self._token, name):
                raise FencedError("the partition's claim is not ours")


def _entry(answer: Answer) -> list[str]:
    """As text, since Lua would round the numbers."""
    entry = [f"{answer.offset}-{answer.number}"]
    for name, value in answer.fields.items():
        if name != "kind":
            entry += name, "" if value is None else f"{value}"
    return entry


def find_stores(client: Redis, name: str) -> dict[int, RedisStore]:
    """The stores of a pipeline's partitions that have a snapshot."""
    numbers = find_partitions(client, name, "manifests")
    return {number: RedisStore(client, name, number) for number in numbers}
