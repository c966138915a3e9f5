"""Idle sensors stay out of memory, and come back unchanged."""

import resource
from contextlib import contextmanager
from itertools import product

import pytest

from in_memory import FRAMES, MemoryPipeline
from stream_tta import spill_store
from stream_tta.adaptation.batch_mode import BatchMode
from stream_tta.adaptation.sensor import Sensor
from stream_tta.transport.log import Outgoing, Topic
from stream_tta.transport.records import Flush

pytestmark = pytest.mark.usefixtures("no_pauses")
NAMES = [f"cam{number}".encode() for number in range(8)]


@pytest.fixture
def census(monkeypatch):
    """How many models were in memory as each was made."""
    alive, counts, make, close = set(), [], BatchMode.__init__, BatchMode.abandon
    monkeypatch.setattr(
        BatchMode,
        "__init__",
        lambda m, *a: make(m, *a) or alive.add(m) or counts.append(len(alive)),
    )
    monkeypatch.setattr(BatchMode, "abandon", lambda mode: close(mode) or alive.discard(mode))
    return counts


def send_each(memory, *values):
    for name in NAMES:
        memory.send(*values, key=name)


def until_all_idle(memory, **model):
    with memory.worker(idle_timeout=0, **model) as worker:
        for _ in range(2 * len(NAMES)):
            worker.step()
        memory.send(Flush().pack(), key=b"absent")
        memory.catch_up(worker)
    assert len(memory.store.readable_manifests()[0].idle) == len(NAMES)


def test_a_fresh_start_makes_no_model_for_them_and_loses_no_frame(tmp_path, census):
    send_each(memory := MemoryPipeline(tmp_path), *FRAMES[:5])
    until_all_idle(memory)
    census.clear()
    memory.play(method="tent", start_afresh=True)
    assert (census, len(memory.store.readable_manifests()[0].idle)) == ([], len(NAMES))
    send_each(memory, Flush().pack())
    memory.play(method="tent")
    assert len(memory.read("predictions")) == 5 * len(NAMES)


def test_they_leave_memory_in_a_replay_by_the_logs_own_time(tmp_path, census):
    send_each(memory := MemoryPipeline(tmp_path), *FRAMES[:4])
    memory.play()
    models, records = memory.models(), memory.topics._records[Topic.FRAMES, 0]
    records[:] = [one._replace(timestamp=10**12 + one.offset // 4 * 3_600_000) for one in records]
    memory.lose_stores()
    census.clear()
    memory.play(idle_timeout=300)
    assert (census, memory.models()) == ([1] * len(NAMES), models)


@contextmanager
def no_room_beyond(size, monkeypatch):
    """For the spill file alone."""
    put, usual = spill_store.SpillStore.put, resource.getrlimit(resource.RLIMIT_FSIZE)

    def limited(store, chunk):
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
        try:
            return put(store, chunk)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, usual)

    with monkeypatch.context() as patch:
        patch.setattr(spill_store.SpillStore, "put", limited)
        yield


def test_a_full_temporary_folder_costs_only_memory(tmp_path, monkeypatch, caplog):
    def play(memory):
        for start in (0, 5):  # and so through a restart
            send_each(memory, *FRAMES[start : start + 5])
            until_all_idle(memory)
        return memory.read("predictions"), memory.models()

    with no_room_beyond(2 * spill_store.CHUNK_BYTES + 100, monkeypatch):
        cramped = play(MemoryPipeline(tmp_path / "cramped"))
    assert caplog.text.count("TMPDIR") == 2
    assert cramped == play(MemoryPipeline(tmp_path / "roomy"))


@pytest.mark.parametrize("mode", [pytest.param("batch", marks=pytest.mark.full), "live"])
def test_a_budget_holds_over_all_partitions_and_changes_no_answer(mode, tmp_path, monkeypatch):
    def weigh(sensor):
        alive.add(sensor)
        most.append(len(alive))
        return 10**6

    def play(folder, budget):
        memory = MemoryPipeline(folder, partitions=2)
        for start in (0, 12):  # and so through a restart
            for value, (n, name) in product(FRAMES[start : start + 12], enumerate(NAMES[:4])):
                memory.topics.append([Outgoing(Topic.FRAMES, name, value, n % 2)])
            memory.play(mode=mode, memory_budget=budget)
        return [r.value for n in (0, 1) for r in memory.topics.read(Topic.PREDICTIONS, n)]

    alive, most, close = set(), [], Sensor.close
    monkeypatch.setattr(Sensor, "bytes_in_memory", weigh)
    monkeypatch.setattr(Sensor, "close", lambda sensor: close(sensor) or alive.discard(sensor))
    cramped = play(tmp_path / "cramped", 1)
    assert (len(cramped), max(most)) == (96, 2)  # the one that fits, and its successor
    assert (play(tmp_path / "roomy", 100), max(most)) == (cramped, 4)
