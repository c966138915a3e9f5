"""What the roles cost on real servers: large snapshots, and memory.

They use the test suite's fixtures, and want the machine to themselves.
"""

import subprocess
import sys
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch

from harness import Pipeline
from stream_tta.methods import METHODS
from stream_tta.methods.source import Source
from stream_tta.transport.kafka_log import KafkaLog
from stream_tta.transport.log import Topic
from stream_tta.transport.records import Frame, Label
from stream_tta.transport.topics import ensure_topics

PING = """
import redis, select, sys, time
client, worst = redis.Redis.from_url(sys.argv[1]), 0
client.ping()
print(flush=True)
while not select.select([sys.stdin], [], [], 0.002)[0]:
    began = time.monotonic()
    client.ping()
    worst = max(worst, time.monotonic() - began)
print(worst)
"""


def frame(number):
    image = np.random.default_rng(number).bytes(3072)
    return b"cam", Frame(id=str(number), shape=[32, 32, 3], image=image).pack()


class Ballast(Source):
    """Answers at once, and has 604 MB of state, in tensors as large as WRN-28-10's largest."""

    latest = None

    def start(self):
        self.weights = torch.nn.ParameterList(torch.zeros(640, 640, 3, 3) for _ in range(41))
        Ballast.latest = self
        return {"ballast": self.weights}


def test_a_600_mb_state(kafka, own_redis, name, tmp_path, monkeypatch, figure):
    monkeypatch.setitem(METHODS, "ballast", Ballast)
    commits, commit = [], KafkaLog.commit
    monkeypatch.setattr(
        KafkaLog, "commit", lambda *a: commit(*a) or commits.append(time.monotonic())
    )
    settings = {"method": "ballast", "batch_size": 1, "snapshot_interval": 20}
    pinger = subprocess.Popen(
        [sys.executable, "-c", PING, own_redis.url], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    with pinger, Pipeline(kafka, own_redis.url, name, tmp_path) as pipeline:
        ensure_topics(pipeline.cluster, 1)
        pinger.stdout.readline()
        with pipeline.working(bundle="sample", **settings):
            producer = pipeline.start("producer", data="sample", rate=20)
            pipeline.wait(lambda: pipeline.count_streamed(1))
            for tensor in Ballast.latest.weights:
                tensor.data.normal_()
            saved, since = Ballast.latest, len(commits)
            assert not pipeline.models(1)
            pipeline.wait(lambda: pipeline.models(1))
            time.sleep(1)
            stall = max(b - a for a, b in pairwise(commits[since:]))
            producer.kill()
        began = time.monotonic()
        with pipeline.working(bundle="sample", **settings):
            since = len(commits)
            pipeline.wait(lambda: len(commits) > since)
            restore = time.monotonic() - began
        used = pipeline.redis.info("memory")["used_memory"]
        worst_ping = float(pinger.communicate(b"\n")[0])
    figure("A state of 600 MB: longest pause in answers, s", stall, at_most=1)
    figure("  Redis's slowest answer to another client, ms", 1000 * worst_ping, at_most=50)
    figure("  restart and restore, s", restore)
    assert Ballast.latest is not saved
    assert all(map(torch.equal, Ballast.latest.weights, saved.weights))
    assert used > 600e6


def test_redis_memory_over_1000_snapshots(kafka, own_redis, name, tmp_path, figure):
    with Pipeline(kafka, own_redis.url, name, tmp_path) as pipeline:
        ensure_topics(pipeline.cluster, 1)
        store, used = pipeline.store(0), []

        def published():
            return [manifest.offset for manifest in store.readable_manifests()[:1]]

        with (
            pipeline.working(bundle="sample", batch_size=1, snapshot_interval=0),
            pipeline.producer() as producer,
        ):
            for number in range(1010):
                key, value = frame(number)
                producer.send(pipeline.cluster.named(Topic.FRAMES), value, key)
                deadline = time.monotonic() + 60
                while published() < [number + 1]:
                    assert time.monotonic() < deadline
                    time.sleep(0.005)
                if number % 100 == 9:
                    time.sleep(1)
                    used.append(pipeline.redis.info("memory")["used_memory_dataset"] / 1e6)
    one_snapshot = 1.8
    figure("Redis over 1,000 snapshots: range, MB", max(used) - min(used), at_most=one_snapshot)


def peak_megabytes(process):
    fields = dict(
        line.split(":") for line in Path(f"/proc/{process.pid}/status").read_text().splitlines()
    )
    return int(fields["VmHWM"].split()[0]) / 1000


def test_memory_with_ten_times_the_backlog(kafka, redis_url, name, tmp_path, figure):
    peaks = []
    for count in (20_000, 200_000):
        with Pipeline(kafka, redis_url, f"{name}-{count}", tmp_path) as pipeline:
            for start in range(0, count, 20_000):
                numbers = range(start, start + 20_000)
                pipeline.send("frames", *map(frame, numbers))
                pipeline.send(
                    "labels", *((b"cam", Label(id=str(n), truth=0).pack()) for n in numbers)
                )
            # The worker drains its backlog first, so that the evaluator has a whole one too.
            worker = pipeline.start(
                "worker", bundle="sample", method="source", frozen=False, batch_size=50
            )
            pipeline.wait(
                lambda n=count: any(m.offset == n for m in pipeline.latest_snapshots()), 600
            )
            evaluator = pipeline.start("evaluator", horizon=20_000)  # which both backlogs fill
            pipeline.wait_for_scored(count, 600)
            peaks.append([peak_megabytes(worker), peak_megabytes(evaluator)])
    for role, small, large in zip(("worker", "evaluator"), *peaks, strict=True):
        figure(f"The {role}'s peak memory under a backlog, MB", small)
        figure("  under ten times the backlog, as a multiple", large / small, at_most=1.1)
