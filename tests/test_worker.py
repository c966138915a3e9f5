"""The commit loop on real servers, in this process, with one thing wrong at a time."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

from harness import answers
from stream_tta import UsageError, WorkerSettings, work
from stream_tta.errors import StoreError
from stream_tta.redis_client import redis_key
from stream_tta.settings import ModelSettings
from stream_tta.snapshots.manifest import SnapshotManifest
from stream_tta.snapshots.redis_store import RedisStore
from stream_tta.transport.kafka_log import KafkaLog
from stream_tta.transport.log import Commit, Incoming, LogError, Outgoing, Topic
from stream_tta.transport.records import Flush, Frame
from stream_tta.worker.engine import Engine
from stream_tta.worker.partition import Partition
from stream_tta.worker.sensor import Sensor

MODEL = {"bundle": "sample", "batch_size": 4}
FRAMES = [
    Frame(id=f"{n:02}", shape=[32, 32, 3], image=np.random.default_rng(n).bytes(3072)).pack()
    for n in range(24)
]


@pytest.fixture(scope="module")
def expected():
    engine = Engine(ModelSettings(**MODEL))
    partition = Partition(
        engine, SnapshotManifest(offset=0, settings=engine.recipe.model_dump()), None
    )
    records = [Incoming(0, n, b"cam", value, 0) for n, value in enumerate(FRAMES)]
    return answers(p.model_dump() for record in records for p in partition.apply(record))


@contextmanager
def worker(line, **changes):
    """A worker that is stopped as by SIGTERM. Yields a wait that fails if the worker does."""
    stop = threading.Event()
    settings = WorkerSettings(**line.servers, **MODEL | {"snapshot_interval": 1000} | changes)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(work, settings, stop)
        try:
            yield lambda condition: line.wait(lambda: running.done() or condition(), 60)
        finally:
            stop.set()
            running.result()


def send(line, start, stop):
    line.send("frames", *((b"cam", value) for value in FRAMES[start:stop]))


def committed(line):
    with line.cluster.session(lambda: line.cluster.consumer("workers")) as consumer:
        return line.cluster.read_commit(consumer, 0, 30).offset


def play(line, start, stop, **changes):
    send(line, start, stop)
    with worker(line, **changes) as wait:
        wait(lambda: committed(line) == stop)


def offsets(line):
    return [manifest.offset for manifest in line.store(0).readable_manifests()]


def events(line):
    return [(event["event"], event["message"]) for event in line.read("events")]


def lose_newest_snapshot(line):
    """As if the worker had been killed before it."""
    line.redis.lpop(redis_key(line.name, 0, "manifests"))


@pytest.mark.parametrize("moment", ["before", "after"])
@pytest.mark.parametrize(
    ("owner", "step", "error"),
    [
        (KafkaLog, "poll", LogError),
        (KafkaLog, "commit", LogError),
        (RedisStore, "append", StoreError),
        (RedisStore, "_put_chunk", StoreError),
        (RedisStore, "_set_manifests", StoreError),
    ],
)
def test_each_step_may_fail(line, expected, monkeypatch, owner, step, error, moment):
    real, armed = getattr(owner, step), []

    def failing(self, *arguments):
        if armed and moment == "before":
            raise armed.pop()
        outcome = real(self, *arguments)
        did_something = outcome.records if step == "poll" else arguments[0]
        if armed and moment == "after" and did_something:
            raise armed.pop()
        return outcome

    monkeypatch.setattr(owner, step, failing)
    with worker(line, snapshot_interval=0) as wait:
        send(line, 0, 6)
        wait(lambda: offsets(line)[:1] == [6])
        armed.append(error("injected"))
        send(line, 6, 24)
        wait(lambda: offsets(line)[:1] == [24])
    assert not armed
    assert answers(line.read("predictions")) == answers(line.streamed(1)) == expected


def test_stopping_snapshots_commits_and_leaves(line, expected):
    send(line, 0, 10)
    process = line.start("worker", **MODEL, snapshot_interval=1000, session_timeout=200)
    line.wait(lambda: line.count_streamed(1) == 8)
    line.stop(process)
    assert offsets(line)[0] == committed(line) == 10
    play(line, 10, 24)  # in time only if the first has left the group
    assert answers(line.read("predictions")) == expected


def test_a_step_longer_than_the_session_evicts_nobody(line, expected, monkeypatch, caplog):
    real = Sensor.answer
    monkeypatch.setattr(Sensor, "answer", lambda *arguments: time.sleep(5) or real(*arguments))
    play(line, 0, 4, session_timeout=2)
    assert answers(line.read("predictions")) == expected[:4]
    assert "Kafka failed" not in caplog.text


@pytest.mark.parametrize("part", ["chunk", "manifest"])
def test_a_corrupt_snapshot_falls_back_to_the_one_before(line, expected, part):
    play(line, 0, 6)
    play(line, 6, 14)
    if part == "chunk":
        line.redis.hset(redis_key(line.name, 0, "chunks"), line.models(1)["cam"][0], b"rot")
    else:
        line.redis.lset(redis_key(line.name, 0, "manifests"), 0, b"rot")
    line.delete_frames(0, before=6)
    play(line, 14, 24)
    assert answers(line.read("predictions")) == answers(line.streamed(1)) == expected
    assert [event for event, _ in events(line)] == ["snapshot_corrupt"]


@pytest.mark.parametrize("redis_kept", [True, False])
def test_other_settings_are_refused_and_starting_afresh_loses_no_frame(line, expected, redis_kept):
    play(line, 0, 5)
    play(line, 5, 11)
    lose_newest_snapshot(line) if redis_kept else line.redis.flushall()
    other = {"method": "tent", "batch_size": 2}
    with pytest.raises(
        UsageError, match=r"--method dplot \(not tent\) and --batch-size 4.*--start-afresh"
    ):
        play(line, 11, 24, **other)
    play(line, 24, 24, **other, start_afresh=True)
    predictions = line.read("predictions")
    assert [p["id"] for p in predictions] == [row[0] for row in expected]
    assert [p["model_version"] for p in predictions[7:11]] == [1, 0, 0, 1]
    assert [event for event, _ in events(line)] == ["started_afresh"]
    assert line.latest_snapshots(1)[0].settings["method"] == "tent"


def test_a_replay_runs_under_the_old_settings_and_the_new_are_saved_first(line, expected):
    play(line, 0, 8)
    lose_newest_snapshot(line)
    line.redis.delete(redis_key(line.name, 0, "predictions"))
    play(line, 8, 12, frozen=False)
    assert [entry["frozen_label"] for entry in line.streamed(1)] == [r[4] for r in expected[:8]] + [
        ""
    ] * 4
    kept = [(m.offset, m.settings["frozen"]) for m in line.store(0).readable_manifests()]
    assert kept == [(12, False), (8, False), (0, True)]


@pytest.mark.parametrize(("earliest", "gone"), [(11, []), (17, ["16"]), (18, ["16", "17"])])
def test_records_lost_to_retention_are_counted_and_nothing_is_answered_twice(
    line, expected, earliest, gone
):
    play(line, 0, 6)
    play(line, 6, 18)
    lose_newest_snapshot(line)
    line.delete_frames(0, before=earliest)
    play(line, 18, 24)
    line.send("frames", (b"cam", Flush().pack()))
    play(line, 25, 25)
    ((event, message),) = events(line)
    assert (event, f"{earliest - 6} offsets" in message) == ("records_lost", True)
    predictions = line.read("predictions")
    assert [p["id"] for p in predictions] == [row[0] for row in expected if row[0] not in gone]
    assert [p["model_version"] for p in predictions[::4]] == [0, 1, 2, 3, 1, 2]


def test_a_fresh_start_is_rebuilt_from_the_log_as_it_happened(line):
    play(line, 0, 7)
    play(line, 7, 20, batch_size=5, start_afresh=True)
    models = line.models(1)
    line.redis.flushall()
    with worker(line, batch_size=5) as wait:
        wait(lambda: line.models(1))
    assert line.models(1) == models


@pytest.mark.parametrize("left", ["nothing", "the first snapshot"])
def test_a_rebuild_repeats_each_stretch_under_its_own_tuning(line, left):
    play(line, 0, 8)
    play(line, 8, 16, learning_rate_scale=3)
    models = line.models(1)
    if left == "nothing":
        line.redis.flushall()
    else:
        line.redis.ltrim(redis_key(line.name, 0, "manifests"), -1, -1)
        assert [m.settings["learning_rate_scale"] for m in line.latest_snapshots(1)] == [1]
    with worker(line, learning_rate_scale=3, snapshot_interval=0) as wait:
        wait(lambda: offsets(line)[:1] == [16])
    assert line.models(1) == models


def test_a_retune_that_cannot_be_saved_is_tried_again(line, expected, monkeypatch):
    play(line, 0, 8)
    real, failures = RedisStore._put_chunk, [StoreError("injected")]

    def failing(*arguments):
        if failures:
            raise failures.pop()
        real(*arguments)

    monkeypatch.setattr(RedisStore, "_put_chunk", failing)
    play(line, 8, 24, frozen=False)
    assert not failures
    assert answers(line.read("predictions")) == expected[:8] + [
        (*r[:4], "None") for r in expected[8:]
    ]


def test_a_snapshot_ahead_of_the_log_is_reported(line, expected):
    store = line.store(0)
    store.claim()
    store.publish(SnapshotManifest(offset=99, settings={}))
    line.redis.xadd(redis_key(line.name, 0, "predictions"), {"id": "stale"}, "98-1")
    with pytest.raises(UsageError, match="offset 99, ahead of Kafka's 0"):
        play(line, 0, 24)
    play(line, 24, 24, start_afresh=True)
    assert answers(line.streamed(1)) == expected


@pytest.mark.parametrize("fault", ["down", "full"])
def test_answering_goes_on_without_redis_and_redis_catches_up(
    line, own_redis, expected, caplog, fault
):
    with worker(line, snapshot_interval=0) as wait:
        send(line, 0, 2)
        wait(lambda: offsets(line)[:1] == [2])
        own_redis.stop(kill=True) if fault == "down" else line.redis.config_set("maxmemory", 1)
        send(line, 2, 24)
        wait(lambda: committed(line) == 24 and "cannot be saved" in caplog.text)
        assert answers(line.read("predictions")) == expected
        own_redis.start() if fault == "down" else line.redis.config_set("maxmemory", 0)
        wait(lambda: offsets(line)[:1] == [24])
    assert answers(line.streamed(1)) == expected


def test_an_idle_worker_writes_everything_again_when_redis_has_lost_it(line):
    line.send("frames", (b"idle", FRAMES[0]), (b"idle", Flush().pack()), (b"cam", FRAMES[1]))
    with worker(line, snapshot_interval=0) as wait:
        wait(lambda: offsets(line)[:1] == [3])
        models = line.models(1)
        line.redis.flushall()
        wait(lambda: line.models(1) == models)
    assert all(list(line.store(0).read_blob(blob)) for blob in models.values())
    assert sorted(models) == ["cam", "idle"]


def test_a_member_that_has_lost_its_partition_cannot_commit(line):
    stale = KafkaLog(line.cluster, session=3)
    try:
        line.wait(lambda: stale.poll().assignment)
        stale._joined.consumer.close(autocommit=False)  # as an eviction, it ends the membership
        play(line, 0, 4)
        with pytest.raises(LogError):
            stale.commit([Outgoing(Topic.PREDICTIONS, b"cam", b"zombie", 0)], {0: Commit(2)})
    finally:
        stale.close()
    assert (len(line.read("predictions")), committed(line)) == (4, 4)
