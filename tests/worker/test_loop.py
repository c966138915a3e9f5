"""The commit loop, with one thing wrong at a time."""

import threading

import pytest
import redis

from adapting import CLEAN, adapter, feed
from harness import TINY, answers
from in_memory import FRAMES, MemoryPipeline, MemoryPipelineOnRedis, frame
from stream_tta.transport.log import LogError
from stream_tta.transport.memory import MemoryLog
from stream_tta.transport.records import Flush
from stream_tta.worker import advice, scheduler


@pytest.mark.parametrize("moment", ["before", "after"])
@pytest.mark.parametrize("step", ["poll", "commit", "append", "write_blob", "publish"])
def test_each_step_may_fail(memory, expected, fail, step, moment):
    owner = next(c for c in (MemoryLog, *map(type, memory.open_stores(0))) if hasattr(c, step))
    with memory.worker(snapshot_interval=0) as worker:
        memory.send(*FRAMES[:6])
        memory.until(worker, lambda: memory.offsets()[:1] == [6])
        failures = fail(owner, step, moment)
        memory.send(*FRAMES[6:])
        memory.until(worker, lambda: memory.offsets()[:1] == [24])
    assert failures.count == 1
    assert answers(memory.read("predictions")) == answers(memory.streamed()) == expected


def test_stopping_saves_the_frames_that_wait(memory, expected):
    memory.play(*FRAMES[:10])
    assert (memory.offsets()[0], memory.topics.commits[0].offset) == (10, 10)
    assert len(memory.streamed()) == 8
    memory.play(*FRAMES[10:])
    assert answers(memory.read("predictions")) == expected


def test_aborted_frames_are_passed_over_in_a_replay_too(memory, expected):
    for start in (0, 6, 12):
        memory.send(*FRAMES[:3], abort=True)
        memory.send(*FRAMES[start : start + 6])
        memory.send(*FRAMES[:2], abort=True)
        memory.play(crash=True)
    memory.play(*FRAMES[18:])
    assert answers(memory.read("predictions")) == answers(memory.streamed()) == expected


def test_a_worker_whose_partition_has_been_taken_adds_nothing(memory, expected):
    with memory.worker(crash=True) as former:
        memory.send(*FRAMES[:6])
        memory.catch_up(former)
        with memory.worker() as heir:
            memory.send(*FRAMES[6:])
            former.step()
            assert (former.progress().blocked is None, len(memory.read("predictions"))) == (
                False,
                4,
            )
            memory.catch_up(heir)
    assert answers(memory.read("predictions")) == expected


@pytest.mark.parametrize("failing", [None, 0, 1, 2, 3])
def test_commits_beside_the_step_are_in_order_and_end_at_a_failure(
    failing, no_pauses, tmp_path, monkeypatch
):
    def commit(log, records, offsets):
        if records:
            threads.append(threading.current_thread())
            if len(threads) - 1 == failing:
                raise LogError("injected")
        real(log, records, offsets)

    threads, real, memory = [], MemoryLog.commit, MemoryPipeline(tmp_path)
    monkeypatch.setattr(MemoryLog, "commit", commit)
    monkeypatch.setattr(scheduler, "COMMIT_RECORDS", 4)
    monkeypatch.setattr(scheduler, "ROUND_SECONDS", 1000)
    with memory.worker(method="source", batch_size=2, snapshot_interval=0) as worker:
        memory.send(*FRAMES[:16])
        worker.step()
    ids = [f"{n:02}" for n in range(16 if failing is None else 4 * failing)]
    assert [p["id"] for p in memory.read("predictions")] == ids
    assert {p["id"] for p in memory.streamed()} <= set(ids)
    assert memory.topics.commits[0].offset == len(ids)
    assert memory.offsets()[0] == (16 if failing is None else 0)
    assert threads[0] is not threading.current_thread()
    memory.play(method="source", batch_size=2)
    assert len(memory.read("predictions")) == len(memory.streamed()) == 16


def test_a_partition_that_cannot_be_claimed_keeps_no_other_waiting(no_pauses, tmp_path, expected):
    memory = MemoryPipeline(tmp_path, partitions=2)
    (tmp_path / "snapshots").mkdir()
    (tmp_path / "snapshots/0").write_text("where a folder should be")
    memory.play(*FRAMES)
    assert answers(memory.read("predictions")) == expected


def test_a_worker_that_cannot_keep_up_says_what_to_do(tmp_path, monkeypatch, caplog):
    def poll(log, patient):
        polled = real(log)
        memory.send(*[Flush().pack()] * 2 * len(polled.records))  # twice as many come meanwhile
        return polled

    real, memory = MemoryLog.poll, MemoryPipeline(tmp_path)
    monkeypatch.setattr(MemoryLog, "poll", poll)
    monkeypatch.setattr(scheduler, "ROUND_SECONDS", 1000)
    monkeypatch.setattr(advice, "LAG_SECONDS", 0)
    monkeypatch.setattr(advice, "LAG_RISES", 2)
    with memory.worker(method="source") as worker:
        memory.send(*FRAMES)
        for _ in range(6):
            worker.step()
    assert caplog.text.count("lag keeps growing") == caplog.text.count("--update-interval") == 1


@pytest.fixture
def on_redis(own_redis, no_pauses, name):
    with redis.Redis.from_url(own_redis.url, retry=None) as client:
        yield MemoryPipelineOnRedis(client, name)


@pytest.mark.parametrize("fault", ["down", "full"])
def test_answering_goes_on_without_redis_and_redis_catches_up(
    on_redis, own_redis, expected, caplog, fault
):
    memory, client = on_redis, on_redis.redis
    with memory.worker(snapshot_interval=0) as worker:
        memory.send(*FRAMES[:2])
        memory.until(worker, lambda: memory.offsets()[:1] == [2])
        own_redis.stop(kill=True) if fault == "down" else client.config_set("maxmemory", 1)
        memory.send(*FRAMES[2:])
        memory.until(worker, lambda: worker.progress().impaired == "Snapshots cannot be saved")
        assert "cannot be saved" in caplog.text
        assert answers(memory.read("predictions")) == expected
        own_redis.start() if fault == "down" else client.config_set("maxmemory", 0)
        memory.until(worker, lambda: memory.offsets()[:1] == [24])
    assert answers(memory.streamed()) == expected


def test_an_idle_worker_writes_everything_again_when_redis_has_lost_it(on_redis, eager):
    memory = on_redis
    memory.send(FRAMES[0], Flush().pack(), key=b"idle")
    memory.send(FRAMES[1])
    with memory.worker(snapshot_interval=0) as worker:
        memory.until(worker, lambda: memory.offsets()[:1] == [3])
        models = memory.models()
        memory.lose_stores()
        memory.until(worker, lambda: memory.models() == models)
    assert all(list(memory.store.read_blob(blob)) for blob in models.values())
    assert sorted(models) == ["cam", "idle"]


def test_an_idle_sensor_comes_back_unchanged_even_if_redis_has_lost_it(on_redis, eager):
    memory, frames = on_redis, [frame(image) for image in CLEAN[:40]]
    expected = [p.confidence for p in feed(adapter(bundle=TINY, batch_size=8), CLEAN[:40])]
    memory.send(*frames[:20])
    with memory.worker(mode="live", batch_size=8, snapshot_interval=0, idle_timeout=0) as worker:
        memory.until(worker, lambda: memory.offsets()[:1] == [20])
        worker.save_now()
        worker.step()  # in which the sensor leaves memory
        models = memory.models()
        memory.lose_stores()
        memory.until(worker, lambda: memory.models() == models)
        assert memory.store.readable_manifests()[0].idle == ["cam"]
        memory.send(*frames[20:])
        memory.catch_up(worker)
    assert [p["confidence"] for p in memory.read("predictions")] == expected
