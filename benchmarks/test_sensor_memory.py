"""What one more live sensor takes, and many sensors within --memory-budget."""

import ctypes
import gc
import time

import numpy as np
import pytest

from adapting import CLEAN
from in_memory import MemoryPipeline, frame
from stream_tta import ModelSettings, PrepareSettings, prepare
from stream_tta.adaptation.batching import Frame
from stream_tta.adaptation.factory import SensorFactory
from stream_tta.adaptation.live.memory import Memory
from stream_tta.adaptation.live.policy import LEARN_AT_ONCE
from stream_tta.snapshots.blobs import to_chunks

SENSORS, FITTING = 1000, 100


class Heap(ctypes.Structure):
    _fields_ = [(f"field{number}", ctypes.c_size_t) for number in range(10)]


def megabytes_in_use():
    """By glibc. The resident size would count what it keeps for the next step."""
    gc.collect()
    (ask := ctypes.CDLL(None).mallinfo2).restype = Heap
    return ((heap := ask()).field4 + heap.field7) / 1e6


def played(factory, name, frames):
    sensor = factory.new(name)
    for number, pixels in enumerate(frames):
        sensor.take(Frame(str(number), number, number, pixels), factory.settings.tuning)
    sensor.capture()  # which waits for the tracking
    return sensor


@pytest.mark.parametrize("method", ["bn", "dplot"])
def test_one_more_resnet_50(method, tmp_path, monkeypatch, policy, figure):
    """With random weights, whose small updates are let through as if they were sound."""
    monkeypatch.setattr(Memory, "balanced", True)
    policy(**vars(LEARN_AT_ONCE) | {"least_health": -np.inf, "good_health": -np.inf})
    monkeypatch.syspath_prepend("benchmarks")
    bundle = prepare(PrepareSettings(model="python:networks:resnet50", out=tmp_path / "bundle"))
    given = {"batch_size": 4, "adapt_every": 3} if method == "dplot" else {}
    factory = SensorFactory(ModelSettings(bundle=str(bundle), mode="live", method=method, **given))
    frames = CLEAN[: 39 if method == "bn" else 23]
    sensors = [played(factory, "cam-0", frames)]
    before = megabytes_in_use()
    sensors += [played(factory, f"cam-{number}", frames) for number in (1, 2, 3)]
    added, last = (megabytes_in_use() - before) / 3, sensors[-1]
    stored = sum(map(len, to_chunks(last.capture()))) / 1e6
    weights = sum(one.nbytes for one in factory.bundle.model.parameters()) / 1e6
    assert (last.status.failure, last.status.model_version > 1) == (None, method == "dplot")
    most = 10 if method == "bn" else 4 * weights
    figure(f"A live {method} sensor of ResNet-50 ({weights:.0f} MB), MB", added, at_most=most)
    figure("  as the budget counts it", last.bytes_in_memory() / 1e6)
    figure("  in a snapshot", stored, at_most=10 if method == "bn" else np.inf)


def test_a_thousand_sensors_in_the_room_of_a_hundred(tmp_path, figure):
    model = {"bundle": "sample", "mode": "live", "batch_size": None}
    one = played(SensorFactory(ModelSettings(**model)), "cam", CLEAN[:1]).bytes_in_memory()
    memory, budget = MemoryPipeline(tmp_path), FITTING * one / 1e6
    with memory.worker(memory_budget=budget, thumbnails=False, **model) as worker:
        memory.send(frame(CLEAN[0]), key=b"cam-0")
        worker.step()
        before, began = megabytes_in_use(), time.monotonic()
        for image in CLEAN[:3]:
            for number in range(SENSORS):
                memory.send(frame(image), key=b"cam-%d" % number)
            worker.step()
        added, seconds = megabytes_in_use() - before, time.monotonic() - began
        worker.save_now()
    assert len(memory.read("predictions")) == 1 + 3 * SENSORS
    figure(f"1,000 sample sensors in a budget of {budget:.0f} MB add, MB", added)
    idle = len(memory.store.readable_manifests()[0].idle)
    figure("  those in memory", SENSORS - idle, at_most=FITTING)
    figure("  frames a second", 3 * SENSORS / seconds)
