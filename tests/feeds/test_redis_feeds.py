import pytest

from in_memory import NOISE, MemoryPipelineOnRedis, frame
from stream_tta.feeds.redis_store import RedisFeeds
from stream_tta.feeds.store import KEPT_MARKS, Posting, StreamEntry, TimelineMark
from stream_tta.redis_client import RedisPartition, redis_key
from stream_tta.transport.records import Command


def test_snapshots_crowd_out_no_event(redis_client, name):
    def marks(kind, count):
        return [
            TimelineMark(kind=kind, name="", message="", time=n, created=0) for n in range(count)
        ]

    (partition := RedisPartition(redis_client, name, 0)).claim()
    store = RedisFeeds(partition)
    store.post(Posting({"a": b"old"}, marks("event", 1)))
    store.post(Posting({"a": b"new"}, marks("snapshot", 500)))
    kept = marks("event", 1) + marks("snapshot", 500)[-KEPT_MARKS:]
    assert store.posted() == Posting({"a": b"new"}, kept)


@pytest.fixture
def partition(redis_client, name):
    (claimed := RedisPartition(redis_client, name, 0)).claim()
    return claimed


def test_the_stream_takes_only_what_is_new_and_is_capped(partition, redis_client, name):
    feeds, key = RedisFeeds(partition), redis_key(name, 0, "predictions")
    answers = [StreamEntry(offset, number, {"id": "x"}) for offset in (0, 10) for number in (1, 2)]
    feeds.append(answers[:3])
    feeds.append(answers)
    assert [entry for entry, _ in redis_client.xrange(key)] == [b"0-1", b"0-2", b"10-1", b"10-2"]
    feeds.append([StreamEntry(11, number, {"id": "x"}) for number in range(1, 11_000)])
    assert 10_000 <= redis_client.xlen(key) < 10_200


def test_a_pause_just_after_a_restart_has_its_place_on_the_chart(redis_client, name):
    memory = MemoryPipelineOnRedis(redis_client, name)
    memory.play(*(frame(NOISE[n], str(n), 100 * n) for n in range(4)))
    memory.play(Command(action="freeze").pack())
    marks = memory.open_stores(0)[1].posted().marks
    assert [mark.time for mark in marks if mark.name == "freeze"] == [300]
