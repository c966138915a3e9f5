"""Sensors that go, or change their names."""

import gc
import weakref

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adapting import CLEAN, adapter, corrupted, feed
from harness import TINY, assert_refused, cli
from in_memory import FRAMES, MemoryPipeline, MemoryPipelineOnRedis, frame
from joining import answered, results
from stream_tta import UsageError
from stream_tta.adaptation.guard import Guard
from stream_tta.commands.sensor import RenameSettings
from stream_tta.errors import StoreError
from stream_tta.evaluator.join import Join
from stream_tta.evaluator.store import TotalsStore
from stream_tta.producer import renaming
from stream_tta.snapshots.redis_store import RedisStore
from stream_tta.transport.cluster import default_partition
from stream_tta.transport.log import Incoming, Topic
from stream_tta.transport.records import Adoption, Command, Label, RetireEvent
from stream_tta.worker import dispatcher, partition_task

RETIRE = Command(action="retire").pack()


def test_retiring_answers_what_waits_and_frees_the_place_and_the_state(memory, monkeypatch):
    monkeypatch.setattr(dispatcher, "MAX_SENSORS", 1)
    memory.send(*FRAMES[:6], b"junk", key=b"old")
    memory.play()
    memory.send(RETIRE, key=b"old")
    memory.play(*FRAMES[:4], crash=True)
    memory.play()
    assert [one["sensor"] for one in memory.read("predictions")] == ["old"] * 6 + ["cam"] * 4
    kept = memory.store.readable_manifests()
    assert {name for one in kept for name in one.sensors} == {"cam"}
    assert (kept[0].dead_letters, memory.events()) == ({}, ["retire"])
    assert "old" not in memory.open_stores(0)[1].activity()
    for order in (("events", "predictions"), ("predictions", "events")):
        found = results(join := memory.evaluated(order))
        assert (found["answered"], [one["sensor"] for one in found["sensors"]]) == (10, ["cam"])
        assert "old" not in str(TotalsStore.pack(join))


@pytest.mark.parametrize("mode", ["batch", "live"])
def test_a_retired_model_is_freed_without_waiting_for_the_collector(
    mode, tmp_path, monkeypatch, request
):
    alive, make, memory = weakref.WeakSet(), Guard.__init__, MemoryPipeline(tmp_path)
    monkeypatch.setattr(Guard, "__init__", lambda guard, *a: alive.add(guard) or make(guard, *a))
    request.addfinalizer(gc.enable)
    with memory.worker(mode=mode) as worker:
        gc.disable()
        for values, models in ((FRAMES[:8], 1), ([RETIRE], 0)):
            memory.send(*values)
            memory.catch_up(worker)
            assert len(alive) == models


def test_a_command_for_an_unknown_sensor_creates_nothing(memory):
    memory.send(FRAMES[0])
    memory.send(Command(action="freeze").pack(), RETIRE, key=b"Cam1")
    memory.play()
    assert ["'cam'" in one["reason"] for one in memory.read("dead-letters")] == [True, True]
    (saved, *_) = memory.store.readable_manifests()
    assert (list(saved.sensors), saved.dead_letters, memory.events()) == (["cam"], {}, [])


@given(st.lists(st.tuples(st.sampled_from("ab"), st.booleans()), max_size=30), st.randoms())
def test_however_early_a_retirement_is_read_the_counts_are_the_same(steps, random):
    """Each step is a sensor's labelled answer, or its retirement."""
    records, alive, last = [], {}, -1
    for offset, (sensor, retires) in enumerate(steps):
        if retires:
            place = {"partition": 0, "offset": offset, "last_answer": last}
            event = RetireEvent(event="retire", sensor=sensor, message="", **place)
            records.append((offset - random.randint(0, 30), offset, Topic.EVENTS, sensor, event))
            alive.pop(sensor, None)
        else:
            records.append((offset, offset, Topic.LABELS, sensor, Label(id=str(offset), truth=0)))
            records.append((offset, offset, Topic.PREDICTIONS, sensor, answered(offset, sensor)))
            alive[sensor], last = alive.get(sensor, 0) + 1, offset
    events = iter([one for one in records if one[2] is Topic.EVENTS])
    join = Join(1000)
    for one in sorted(records, key=lambda one: one[0]):
        _, offset, topic, sensor, record = next(events) if one[2] is Topic.EVENTS else one
        headers = [("frame-offset", b"%d" % offset)]
        join.feed(topic, Incoming(0, offset, sensor.encode(), record.pack(), 0, headers))
    found = results(join)
    assert {one["sensor"]: one["frames"] for one in found["sensors"]} == alive
    assert found["frames"] == found["answered"] == sum(not retires for _, retires in steps)


def test_an_adoption_waits_for_redis_and_says_if_the_model_is_gone(
    redis_client, name, no_pauses, monkeypatch
):
    memory, failures = MemoryPipelineOnRedis(redis_client, name), [StoreError("down")] * 3

    def fetch(*_):
        if failures:
            raise failures.pop()

    monkeypatch.setattr(partition_task, "_HELD_SECONDS", 0)
    monkeypatch.setattr(RedisStore, "_get_handed_over", fetch)
    memory.play(*FRAMES[:2])
    settings = memory.store.readable_manifests()[0].settings
    memory.play(Adoption(former_name="a", settings=settings, chunks=["0"]).pack(), *FRAMES[2:4])
    assert (failures, memory.events(), len(memory.read("predictions"))) == ([], ["model_lost"], 4)


def test_a_renamed_sensor_keeps_its_model_in_another_partition(pipeline):
    assert default_partition(b"gate-1", 6) != default_partition(b"north-1", 6)
    fog, model = corrupted(CLEAN[:90], "fog"), {"bundle": "sample", "method": "bn", "mode": "live"}
    frames = [frame(pixels, str(n), 100 * n) for n, pixels in enumerate(fog)]
    pipeline.send("frames", *[(b"gate-1", one) for one in frames[:60]], (b"dock", frames[0]))
    for place in (pipeline.servers, pipeline.on_kafka | {"redis": "redis://127.0.0.1:1"}):
        assert_refused(cli("sensor", "freeze", "gate1", **place), "'gate-1'")
    worker = pipeline.start("worker", **model, snapshot_interval=3600)
    pipeline.start("evaluator")
    assert_refused(cli("sensor", "rename", "gate-1", "dock", **pipeline.servers), "--replace")
    assert cli("sensor", "rename", "gate-1", "north-1", **pipeline.servers).returncode == 0
    pipeline.send("frames", *[(b"north-1", one) for one in frames[60:75]])
    pipeline.wait(lambda: pipeline.count_streamed() == 76)
    worker.kill()
    pipeline.send("frames", *[(b"north-1", one) for one in frames[75:]])
    pipeline.start("worker", **model)
    assert cli("sensor", "retire", "dock", **pipeline.servers).returncode == 0
    pipeline.wait(
        lambda: (
            [(s["sensor"], s["answered"]) for s in pipeline.status()["sensors"]]
            == [("north-1", 30)]
        )
    )
    ours = [one["confidence"] for one in pipeline.read("predictions") if one["sensor"] == "north-1"]
    assert ours == pytest.approx(
        [p.confidence for p in feed(adapter("gate-1", method="bn"), fog)[60:]], abs=0
    )
    assert_refused(cli("sensor", "reset", "gate-1", **pipeline.servers), "is retired")


def test_a_rename_into_a_full_partition_is_refused_or_if_it_fills_meanwhile_kept(
    pipeline, monkeypatch
):
    for module in (dispatcher, renaming):
        monkeypatch.setattr(module, "MAX_SENSORS", 1)
    pipeline.send("frames", *[(b"gate", one) for one in FRAMES[:4]], partition=0)
    pipeline.send("frames", (b"dock", FRAMES[0]), partition=1)
    settings = RenameSettings(**pipeline.servers, partition=1)
    with pipeline.working(bundle=TINY, snapshot_interval=0.1) as wait:
        wait(lambda: len(pipeline.models()) == 2)
        with pytest.raises(UsageError, match="no room"):
            renaming.rename(settings, "gate", "north", replace=False)
        monkeypatch.setattr(renaming, "_check_room", lambda *_: None)
        renaming.rename(settings, "gate", "north", replace=False)
        wait(lambda: pipeline.models().keys() == {"dock", "north"})
    assert sorted(one["event"] for one in pipeline.read("events")) == ["rename", "retire"]
