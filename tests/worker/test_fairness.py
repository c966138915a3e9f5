"""No partition waits for another's backlog or update, and a sensor that is behind can skip."""

import threading
from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adapting import CLEAN, adapter
from harness import TINY
from in_memory import FRAMES, MemoryPipeline, frame
from stream_tta.adaptation.live.trainer import Trainer
from stream_tta.errors import UsageError
from stream_tta.settings.worker import WorkerSettings
from stream_tta.transport.log import Outgoing, Topic
from stream_tta.transport.memory import MemoryLog
from stream_tta.transport.records import Frame
from stream_tta.worker import scheduler, staleness
from stream_tta.worker.sensor_cache import SensorCache

pytestmark = pytest.mark.usefixtures("no_pauses")
LIVE = {"mode": "live", "batch_size": 8}


@pytest.fixture
def short_rounds(monkeypatch):
    """Each takes one record."""
    monkeypatch.setattr(scheduler, "ROUND_SECONDS", 0)
    monkeypatch.setattr(scheduler, "TURN_SECONDS", 0)


def on_each_poll(monkeypatch, act):
    real, polls = MemoryLog.poll, count()
    monkeypatch.setattr(MemoryLog, "poll", lambda log, _: (act(next(polls)), real(log))[1])


def send_to_first(memory, *values):
    memory.topics.append(Outgoing(Topic.FRAMES, b"quiet", value, 0) for value in values)


def answered(memory):
    return [len(memory.topics.read(Topic.PREDICTIONS, number)) for number in range(2)]


def test_a_quiet_partition_is_answered_while_another_drains(tmp_path, monkeypatch, short_rounds):
    def act(poll):
        if poll == 5:
            send_to_first(memory, FRAMES[0])
        seen.append(answered(memory))

    memory, seen = MemoryPipeline(tmp_path, partitions=2), []
    with memory.worker(method="bn", **LIVE) as worker:
        memory.send(*FRAMES)
        on_each_poll(monkeypatch, act)
        worker.step()
    assert min(busy for quiet, busy in seen if quiet) <= 6
    assert answered(memory) == [1, 24]


def test_a_backlog_is_not_fetched_faster_than_it_is_answered(tmp_path, monkeypatch, short_rounds):
    def act(poll):
        if poll < 10:
            memory.send(*FRAMES[:10])
        paused.append(not worker._log._positions)

    memory, paused = MemoryPipeline(tmp_path), []
    with memory.worker(method="source", batch_size=1) as worker:
        on_each_poll(monkeypatch, act)
        worker.step()
    assert paused[:8] == [False, *[True] * 6, False]
    assert [p["id"] for p in memory.read("predictions")] == [f"{n % 10:02}" for n in range(100)]


@pytest.mark.parametrize("idle_timeout", [300, 0], ids=["in memory", "leaving it"])
def test_a_sensor_that_waits_for_its_update_holds_up_no_other_partition(
    idle_timeout, tmp_path, monkeypatch, short_rounds
):
    def act(_):
        seen.append(answered(memory))
        stuck = began.is_set() and seen[-3:] == [seen[-1]] * 3
        if stuck and not memory.topics.ends[Topic.FRAMES, 0]:
            send_to_first(memory, FRAMES[0])
        if seen[-1][0]:
            go_on.set()

    def slow_update(*arguments):
        began.set()
        assert go_on.wait(20)
        return update(*arguments)

    memory, seen, update = MemoryPipeline(tmp_path, partitions=2), [], Trainer.update
    began, go_on = threading.Event(), threading.Event()
    monkeypatch.setattr(Trainer, "update", slow_update)
    with memory.worker(idle_timeout=idle_timeout, **LIVE) as worker:
        memory.send(*map(frame, CLEAN[:60]))
        on_each_poll(monkeypatch, act)
        worker.step()
    assert min(busy for quiet, busy in seen if quiet) < 60
    last = memory.read("predictions")[-1]
    assert (answered(memory), last["state"], last["model_version"] > 0) == (
        [1, 60],
        "adapting",
        True,
    )


def timed(numbers):
    return [frame(CLEAN[n], str(n), 1000 * n) for n in numbers]


def skipped(memory):
    return [id for event in memory.read("events") for id in event.get("ids", ())]


def test_a_sensor_that_is_behind_skips_ahead_and_its_neighbour_does_not(eager, tmp_path, caplog):
    memory = MemoryPipeline(tmp_path)
    memory.send(frame(CLEAN[0], "lone"), key=b"neighbour")
    waited_for = Frame(id="once", time=0, shape=[32, 32, 3], image=CLEAN[0].tobytes(), once=True)
    memory.play(waited_for.pack(), *timed(range(30)), max_staleness=8, **LIVE)
    lone, once, *rest = memory.read("predictions")
    assert (lone["id"], once["id"]) == ("lone", "once")
    assert [p["id"] for p in rest] == [str(n) for n in range(20, 30)]
    assert (memory.events(), skipped(memory)) == (["skipped"], [str(n) for n in range(20)])
    assert "skipped for --max-staleness so far: 20" in caplog.text
    model = adapter(bundle=TINY, batch_size=8)
    wanted = [model.feed(CLEAN[n], str(n), 1000 * n)[0].confidence for n in (0, *range(20, 30))]
    assert [p["confidence"] for p in (once, *rest)] == wanted


def test_a_spilled_sensor_is_not_loaded_for_a_frame_that_is_skipped(tmp_path, monkeypatch):
    memory, load, loads = MemoryPipeline(tmp_path), SensorCache.load, []
    monkeypatch.setattr(SensorCache, "load", lambda *given: (loads.append(1), load(*given)))
    with memory.worker(max_staleness=0, idle_timeout=0, **LIVE) as worker:
        memory.send(*timed([0]))
        memory.catch_up(worker)
        loads.clear()
        monkeypatch.setattr(scheduler, "ROUND_SECONDS", 0)
        memory.send(*timed(range(1, 41)))
        monkeypatch.setattr(scheduler, "TURN_SECONDS", 0)
        memory.catch_up(worker)
    assert len(skipped(memory)) == 38
    assert 0 < len(loads) <= 4


def test_one_frame_from_the_future_makes_none_stale(tmp_path):
    memory = MemoryPipeline(tmp_path)
    memory.play(*timed(range(5)), frame(CLEAN[5], time=10**12), max_staleness=10, **LIVE)
    assert (len(memory.read("predictions")), memory.events()) == (6, [])


def test_a_sensor_that_keeps_up_skips_nothing(tmp_path):
    with (memory := MemoryPipeline(tmp_path)).worker(max_staleness=0, **LIVE) as worker:
        for value in timed(range(5)):
            memory.send(value)
            worker.step()
    assert (len(memory.read("predictions")), memory.events()) == (5, [])


@given(
    bursts=st.lists(st.integers(0, 6), min_size=4, max_size=12), bound=st.sampled_from([None, 0])
)
def test_a_replay_skips_what_the_first_run_did(tmp_path_factory, bursts, bound):
    """Though it sees further, or has another bound."""

    def act(poll):
        for _ in range(bursts[poll] if poll < len(bursts) else 0):
            memory.send(*timed([number := next(numbers)]), key=b"cam%d" % (number % 2))

    memory, numbers = MemoryPipeline(tmp_path_factory.mktemp("skips")), count(8)
    with pytest.MonkeyPatch.context() as patch, memory.worker(max_staleness=2, **LIVE) as worker:
        patch.setattr(scheduler, "ROUND_SECONDS", 0)
        patch.setattr(scheduler, "TURN_SECONDS", 0)
        memory.send(*timed(range(8)), key=b"cam0")
        on_each_poll(patch, act)
        for _ in bursts:
            worker.step()
    ids, models, streamed = skipped(memory), memory.models(), memory.streamed()
    assert ids
    assert sorted(map(int, [*ids, *(p["id"] for p in streamed)])) == [*range(8 + sum(bursts))]
    memory.lose_stores()
    memory.play(max_staleness=bound, **LIVE)
    assert (memory.models(), memory.streamed(), skipped(memory)) == (models, streamed, ids)


def test_a_replay_says_when_it_no_longer_knows_what_was_skipped(tmp_path, monkeypatch):
    monkeypatch.setattr(staleness, "_KEPT", 2)
    with (memory := MemoryPipeline(tmp_path)).worker(max_staleness=0, **LIVE) as worker:
        for start in (0, 3, 6):
            memory.send(*timed(range(start, start + 3)))
            worker.step()
            worker.save_now()
    assert skipped(memory) == ["0", "3", "6"]
    memory.lose_stores()
    memory.play(**LIVE)
    assert memory.events()[-1] == "answers_changed"


def test_nothing_is_skipped_that_a_replay_could_not_skip_too(tmp_path, monkeypatch, fail):
    monkeypatch.setattr(staleness, "_KEPT", 2)
    memory = MemoryPipeline(tmp_path)
    with memory.worker(crash=True, max_staleness=0, **LIVE) as worker:
        fail(type(memory.store), "publish", "before", times=10**6)
        for start in (0, 3, 6):
            memory.send(*timed(range(start, start + 3)))
            worker.step()
    assert skipped(memory) == ["0", "3"]
    monkeypatch.undo()
    memory.play(**LIVE)
    assert (len(memory.streamed()), memory.events()) == (7, ["skipped"] * 2)


def test_batch_mode_cannot_skip():
    with pytest.raises(UsageError, match="--mode live"):
        WorkerSettings(name="a", bundle="sample", mode="batch", max_staleness=1)
