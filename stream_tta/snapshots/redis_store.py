"""A partition's snapshots in Redis."""

from collections.abc import Iterable, Sequence
from datetime import timedelta

from redis import Redis

from stream_tta.errors import FencedError
from stream_tta.redis_client import RedisPartition, find_partitions, redis_errors
from stream_tta.snapshots.manifest import Blob, SnapshotManifest, checksum
from stream_tta.snapshots.store import SnapshotStore

HANDOVER = timedelta(days=7)
"""As long as Kafka usually keeps the record, which a rebuild would read again."""
_DELETE = """
if redis.call("GET", KEYS[1]) ~= ARGV[1] then return 0 end
redis.call("HDEL", KEYS[2], ARGV[2])
return 1
"""


class RedisStore(SnapshotStore):
    def __init__(self, partition: RedisPartition) -> None:
        self._partition, self._client, self._fenced = partition, partition.client, partition.fenced
        self._manifests, self._chunks = partition.key("manifests"), partition.key("chunks")

    def claim(self) -> None:
        self._partition.claim()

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

    def hand_over(self, chunks: Iterable[bytes]) -> Blob:
        """Leave a model for the partition's worker. Anyone may, since only a record can call it."""
        blob = []
        for chunk in chunks:
            blob.append(checksum(chunk))
            with redis_errors():
                self._client.set(self._partition.key(f"handover:{blob[-1]}"), chunk, ex=HANDOVER)
        return blob

    def _get_handed_over(self, name: str) -> bytes | None:
        with redis_errors():
            chunk: bytes | None = self._client.get(self._partition.key(f"handover:{name}"))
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
        owner, token = self._partition.key("owner"), self._partition.token
        with redis_errors():
            if not self._client.eval(_DELETE, 2, owner, self._chunks, token, name):
                raise FencedError("the partition's claim is not ours")


def find_stores(client: Redis, name: str) -> dict[int, RedisStore]:
    """The stores of a pipeline's partitions that have a snapshot."""
    numbers = find_partitions(client, name, "manifests")
    return {number: RedisStore(RedisPartition(client, name, number)) for number in numbers}


def newest_snapshots(client: Redis, name: str) -> dict[int, SnapshotManifest]:
    stores = find_stores(client, name).items()
    return {number: newest for number, store in stores for newest in store.readable_manifests()[:1]}
