"""What Kafka and our own bookkeeping cost. Each rate stands beside a bare one from the same run.

They use the test suite's fixtures, and want the machine to themselves.
"""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from harness import Pipeline
from stream_tta import PrepareSettings, prepare
from stream_tta.prediction import Prediction
from stream_tta.transport.log import Topic
from stream_tta.transport.reading import read_topic
from stream_tta.transport.records import Frame, Label
from stream_tta.transport.topics import ensure_topics

HERE = Path(__file__).parent


def bare(program, *arguments):
    """Records a second."""
    command = [sys.executable, HERE / "bare.py", program, *map(str, arguments)]
    return float(subprocess.check_output(command, text=True).split()[-1])


def send_frames(pipeline, count, sensors):
    images = [np.random.default_rng(n).bytes(3072) for n in range(1000)]
    for start in range(0, count, 24_000):
        numbers = range(start, min(count, start + 24_000))
        frames = (Frame(id=str(n), shape=[32, 32, 3], image=images[n % 1000]) for n in numbers)
        keys = (f"cam-{n % sensors}".encode() for n in numbers)
        pipeline.send("frames", *zip(keys, (frame.pack() for frame in frames), strict=True))


def drain(pipeline, count, **settings):
    """Frames a second, from the first transaction's predictions to the last's."""
    worker = pipeline.start("worker", **settings)
    places = [pipeline.cluster.place(Topic.PREDICTIONS, n) for n in range(6)]
    with pipeline.cluster.session(pipeline.cluster.consumer) as consumer:
        pipeline.wait(
            lambda: time.sleep(1) or sum(consumer.end_offsets(places).values()) >= count, 900
        )
    pipeline.stop(worker)
    times = [record.timestamp for record in read_topic(pipeline.cluster, Topic.PREDICTIONS)]
    assert len(times) == count
    return 1000 * (count - times.count(min(times))) / (max(times) - min(times))


@pytest.fixture(autouse=True)
def all_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")


def test_a_backlog_against_one_process(pipeline, cifar10, tmp_path, figure):
    given = {"model": "cifar-resnet20", "weights": cifar10 / "resnet20.pt", "blocks": "7"}
    bundle, count, sensors = prepare(PrepareSettings(**given, out=tmp_path / "bundle")), 9600, 6
    send_frames(pipeline, count, sensors)
    before = bare("in-process", bundle, count // 2, sensors)
    ours = drain(pipeline, count, bundle=bundle)
    alone = (before + bare("in-process", bundle, count // 2, sensors)) / 2
    figure("A backlog through Kafka, frames a second", ours)
    figure("  as a share of the rate in one process", ours / alone, at_least=0.9)
    assert len(pipeline.models()) == sensors


def test_a_trivial_model_against_a_bare_loop(pipeline, tmp_path, monkeypatch, figure):
    monkeypatch.setenv("PYTHONPATH", str(HERE), prepend=":")
    monkeypatch.syspath_prepend(HERE)
    bundle = prepare(PrepareSettings(model="python:networks:trivial", out=tmp_path / "bundle"))
    count = 192_000
    send_frames(pipeline, count, 12)
    with Pipeline(*(pipeline.servers[k] for k in ("kafka", "redis")), "bare", tmp_path) as other:
        ensure_topics(other.cluster, 6)
    loop = (pipeline.servers["kafka"], f"{pipeline.name}.frames", "bare.predictions", count)
    before = bare("loop", *loop)
    ours = drain(pipeline, count, bundle=bundle, method="source")
    alone = max(before, bare("loop", *loop))
    figure("A worker with a trivial model, frames a second", ours)
    figure("  as a share of a bare loop's rate", ours / alone, at_least=0.5)


def test_the_evaluator_against_an_idle_agent(pipeline, figure, manual):
    count = 90_000
    answer = {"time": 0, "label": 1, "confidence": 0.5, "frozen_label": 2, "model_version": 0}
    names = [(f"cam-{n % 12}", str(n)) for n in range(count)]
    labels = ((s.encode(), Label(id=i, truth=1, domain="fog").pack()) for s, i in names)
    pipeline.send("labels", *labels)
    answers = ((s.encode(), Prediction(id=i, sensor=s, **answer).pack()) for s, i in names)
    pipeline.send("predictions", *answers)
    alone = bare("agent", pipeline.servers["kafka"], pipeline.name, 2 * count)

    def taken():
        time.sleep(0.1)
        keys = pipeline.redis.scan_iter(f"stream-tta:{{{pipeline.name}/*:evaluator", 1000)
        return sum(int(pipeline.redis.hget(key, "records")) for key in keys)

    pipeline.start("evaluator")
    first, began = pipeline.wait(taken), time.monotonic()
    pipeline.wait(lambda: taken() == 2 * count, 600)
    ours = (2 * count - first) / (time.monotonic() - began)
    figure("The evaluator, records a second", ours)
    manual("speed", "An evaluator reads", f"{round(ours, -2):,.0f} records a second")
    figure("  as a share of an idle Faust agent's rate", ours / alone, at_least=0.8)
    assert pipeline.status()["frames"] == count
