"""What one more live sensor takes, and many sensors within --memory-budget."""

import ctypes
import gc
import re
import time
from pathlib import Path

import numpy as np
import pytest

from adapting import CLEAN, corrupted
from in_memory import MemoryPipeline, frame
from stream_tta import ModelSettings, PrepareSettings, prepare
from stream_tta.adaptation.batching import Frame
from stream_tta.adaptation.factory import SensorFactory
from stream_tta.adaptation.live.memory import Memory
from stream_tta.adaptation.live.policy import LEARN_AT_ONCE
from stream_tta.images import decode, fit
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
        factory.answer(sensor, Frame(str(number), number, number, pixels))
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
    figure("  in a snapshot", stored, at_most=10 if method == "bn" else 5.3 * weights)


def test_two_hundred_sound_resnet_50_sensors(pipeline, tmp_path, monkeypatch, figure, manual):
    """With random weights, and statistics that suit the frames. An odd frame starts tracking."""

    def send(sensors):
        values = [(b"cam-%d" % s, frame(CLEAN[s + 200 * n])) for n in range(2) for s in sensors]
        pipeline.send("frames", *values)
        pipeline.wait(lambda: len(pipeline.models()) == sensors[-1] + 1, 300)
        pipeline.wait(lambda: pipeline.count_streamed() == 2 * (sensors[-1] + 1), 300)
        time.sleep(3)
        return resident_megabytes(worker.pid), pipeline.redis.info()["used_memory"] / 1e6

    monkeypatch.syspath_prepend("benchmarks")
    monkeypatch.setenv("PYTHONPATH", "benchmarks", prepend=":")
    bundle = prepare(PrepareSettings(model="python:networks:resnet50", out=tmp_path / "bundle"))
    worker = pipeline.start("worker", bundle=bundle, mode="live", snapshot_interval=1)
    before, after = send(range(1)), send(range(1, 201))
    levels = [one["level"] for one in pipeline.read("predictions")]
    assert len(levels) == 402
    figure("200 sound ResNet-50 sensors add to the worker, MB", after[0] - before[0], at_most=400)
    figure("  and to Redis", after[1] - before[1], at_most=400)
    figure("  their frames at the level frozen, %", levels.count("frozen") / 4.02, at_least=90)
    manual("speed", "A worker with one sound ResNet-50 camera", f"{before[0] / 1000:.1f} GB")


def resident_megabytes(process, kind="VmRSS"):
    (line,) = re.findall(rf"{kind}:\s+(\d+)", Path(f"/proc/{process}/status").read_text())
    return int(line) * 1024 / 1e6


def test_a_convnext_sensor_that_learns(pipeline, cifar10, tmp_path, figure, manual):
    """Pretrained, at 224 pixels and with default settings, on fogged photographs."""
    photographs = cifar10.parent / "imagenet"
    given = {"source": str(photographs / "source"), "quick": True, "out": tmp_path / "bundle"}
    bundle = prepare(PrepareSettings(model="timm:convnext_atto.d2_in1k", **given))
    files = np.random.default_rng(0).permutation(sorted(photographs.glob("val/*/*")))[:300]
    fogged = corrupted(np.stack([fit(decode(file), 224) for file in files]), "fog")
    worker = pipeline.start("worker", bundle=bundle, mode="live", eager=True)
    pipeline.wait(lambda: "Holding" in worker.log.read_text(), 120)
    pipeline.send("frames", *((b"cam", frame(pixels)) for pixels in fogged))
    pipeline.wait(lambda: pipeline.count_streamed() == len(fogged), 600)
    peak, updates = (
        resident_megabytes(worker.pid, "VmHWM"),
        pipeline.read("predictions")[-1]["model_version"],
    )
    figure("A worker whose ConvNeXt-atto sensor learns: its peak, MB", peak, at_most=3000)
    figure("  its updates", updates, at_least=2)
    what = "A worker's peak while a ConvNeXt-atto camera learns at 224 pixels"
    manual("speed", what, f"{peak / 1000:.1f} GB")


def test_a_thousand_sensors_in_the_room_of_a_hundred(tmp_path, figure):
    model = {"bundle": "sample", "mode": "live", "batch_size": None, "method": "bn"}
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
