"""Faults at random moments change nothing. `make chaos` runs these at full length."""

import itertools
import os
import random
import re
import signal
import time
from contextlib import ExitStack
from functools import cache

import numpy as np
import pytest
from kafka.net.manager import KafkaConnectionManager

import servers
from adapting import CLEAN, adapter, corrupted, feed
from harness import ROOT, TINY, Pipeline, answers, assert_same_results, read_csv
from in_memory import MemoryPipeline, frame
from own_methods import poisoned
from pictures import encoded
from stream_tta import RunSettings, run
from stream_tta.adaptation import factory
from stream_tta.adaptation.live.policy import LEARN_AT_ONCE
from stream_tta.producer.records import opening_record, to_records
from stream_tta.redis_client import redis_key
from stream_tta.scenarios.stream import Stream
from stream_tta.snapshots.directory_store import DirectoryStore
from stream_tta.snapshots.store import KEPT_SNAPSHOTS
from stream_tta.transport.log import Outgoing, Topic
from stream_tta.transport.reading import read_topic
from stream_tta.transport.records import Command
from stream_tta.transport.topics import ensure_topics


def pytest_generate_tests(metafunc):
    """At full length every fault meets both modes. The short runs share them out."""
    full = metafunc.config.getoption("--full")
    if "retention" in metafunc.fixturenames:
        short = [("live", "whole log"), ("batch", "trimmed log")]
        cases = [*short, ("batch", "whole log"), ("live", "trimmed log")] if full else short
        metafunc.parametrize(("mode", "retention"), cases)
    elif "mode" in metafunc.fixturenames:
        metafunc.parametrize("mode", ["batch", "live"] if full else ["batch"])


@pytest.fixture(scope="module")
def in_one_process(full, tmp_path_factory):
    @cache
    def play(mode):
        sizes = {"batch": (2, 8), "live": (12, 40)}[mode]
        settings = RunSettings(
            bundle="sample" if full else TINY,
            data="sample",
            mode=mode,
            sensors=12,
            per_segment=20 if full else 3,
            batch_size=sizes[full],
            out=tmp_path_factory.mktemp("run"),
        )
        with pytest.MonkeyPatch.context() as patch:
            # Such short segments prove nothing, so no sensor would learn by the evidence.
            patch.setattr(factory, "POLICY", LEARN_AT_ONCE)
            results = run(settings)
        # A live update is in flight for half of a sensor's frames, and so at nearly every fault.
        assert sum(sensor["model_version"] for sensor in results["sensors"]) >= 6
        return settings, results

    return play


@pytest.fixture
def undisturbed(in_one_process, mode):
    """The settings and the results of the same stream in one process."""
    return in_one_process(mode)


class Chaos:
    """Feeds the stream a slice at a time, so that every fault finds the workers at work."""

    def __init__(self, pipeline, undisturbed, workers, evaluators=1):
        self.pipeline = pipeline
        self.settings, self.expected = undisturbed
        seed = int(os.environ.get("CHAOS_SEED", "0"))
        self.random = random.Random(seed)
        self.workers = [self.new_worker() for _ in range(workers)]
        self.evaluators = [pipeline.start("evaluator") for _ in range(evaluators)]
        self.bad_records = 0

    def new_worker(self):
        model = self.settings.model_dump(include={"bundle", "mode", "batch_size", "method"})
        idle = {"idle_timeout": 0.5} if self.settings.mode == "live" else {}
        return self.pipeline.start("worker", **model, **idle, eager=True, snapshot_interval=2)

    def play(self, faults):
        stream = Stream(self.settings)
        shots = [shot for group in stream.play() for shot in group]
        size = -(-len(shots) // (len(faults) + 1))
        self.pipeline.feed([opening_record(stream)])
        for number, fault in enumerate([*faults, None]):
            before = self.newest_answers()
            bad = Outgoing(Topic.FRAMES, f"sensor-{number % 12}".encode(), b"junk")
            self.pipeline.feed([bad, *to_records(shots[number * size : (number + 1) * size])])
            self.bad_records += 1
            if fault:
                self.pipeline.wait(lambda before=before: self.newest_answers() != before)
                time.sleep(self.random.uniform(0, 1))
                fault()

    def newest_answers(self):
        keys = (redis_key(self.pipeline.name, number, "predictions") for number in range(6))
        return [self.pipeline.redis.xrevrange(key, count=1) for key in keys]

    def replace_one(self, processes, new):
        index = self.random.randrange(len(processes))
        processes[index].kill()
        processes[index] = new()

    def kill_a_worker(self):
        self.replace_one(self.workers, self.new_worker)

    def restart(self, server, kill=True):
        # A role that starts while a server is down takes that for the user's mistake.
        roles = [*self.workers, *self.evaluators]
        self.pipeline.wait(lambda: all("Holding" in role.log.read_text() for role in roles))
        server.stop(kill=kill)
        server.start()

    def kill_an_evaluator(self):
        self.replace_one(self.evaluators, lambda: self.pipeline.start("evaluator"))

    def freeze_a_worker(self):
        def held(worker):
            said = re.findall(r"Holding partitions: (.*)|Kafka failed", worker.log.read_text())
            return re.findall(r"\d", said[-1]) if said else []

        def all_are_members():
            """One that is still waiting for a lost broker names partitions that another has."""
            shares = list(map(held, self.workers))
            return all(shares) and sorted(itertools.chain(*shares)) == list("012345")

        def deals():
            return sum(w.log.read_text().count("Holding") for w in self.workers)

        self.pipeline.wait(all_are_members)
        worker, before = self.random.choice(self.workers), deals()
        worker.send_signal(signal.SIGSTOP)
        self.pipeline.wait(lambda: deals() > before)  # the group has gone on without it
        time.sleep(self.random.uniform(1, 3))
        worker.send_signal(signal.SIGCONT)

    def await_snapshots(self):
        ends = self.pipeline.cluster.end_offsets(Topic.FRAMES, 6)
        self.pipeline.wait(lambda: [m.offset for m in self.pipeline.latest_snapshots()] == ends)

    def delete_what_no_snapshot_needs(self):
        for number in range(6):
            if kept := self.pipeline.store(number).readable_manifests():
                self.pipeline.delete_frames(number, min(snapshot.offset for snapshot in kept))

    def assert_nothing_changed(self, streams_whole=True):
        pipeline, out = self.pipeline, self.settings.out
        (final, *_) = DirectoryStore(out / "stream-tta-snapshots").readable_manifests()
        assert len(final.sensors) == 12
        pipeline.wait_for_scored(self.expected["frames"], seconds=300)
        pipeline.wait(lambda: pipeline.models() == final.sensors, seconds=60)
        rows, streamed = answers(read_csv(out)), answers(pipeline.streamed())
        assert answers(pipeline.read("predictions")) == rows
        assert streamed == (rows if streams_whole else sorted(set(streamed) & set(rows)))
        letters = [
            (letter["partition"], letter["offset"]) for letter in pipeline.read("dead-letters")
        ]
        assert len(letters) == len(set(letters)) == self.bad_records
        events = [(event["event"], event["sensor"]) for event in pipeline.read("events")]
        assert sorted(event for event in events if event[0] != "alert") == [
            ("guard_rollback", sensor["sensor"])
            for sensor in self.expected["sensors"]
            for _ in range(sensor["rollbacks"])
        ]
        status = pipeline.status()
        assert sum(row["count"] for row in status["dead_letters"]) <= self.bad_records
        assert_same_results(status | {"dead_letters": []}, self.expected)
        due = {alert["id"] for alert in self.expected["alerts"]}
        pipeline.wait(
            lambda: due <= {e["alert"]["id"] for e in pipeline.read("events") if "alert" in e}
        )


def test_killed_workers(pipeline, undisturbed, full, retention):
    chaos = Chaos(pipeline, undisturbed, workers=3)

    def fault():
        if retention == "trimmed log":
            chaos.delete_what_no_snapshot_needs()
        chaos.kill_a_worker()

    # The first snapshots are at offset 0. Nothing can be deleted until later ones push them out.
    calm = [chaos.await_snapshots] * KEPT_SNAPSHOTS if retention == "trimmed log" else []
    chaos.play([*calm, *[fault] * (30 if full else 3)])
    chaos.assert_nothing_changed()
    if retention == "trimmed log":
        # The start of every partition was gone, so the snapshots are what carried the state.
        assert min(record.offset for record in read_topic(pipeline.cluster, Topic.FRAMES)) > 0


def test_frozen_workers_killed_evaluators_and_restarted_servers(
    undisturbed, full, on_own_servers, own_broker, own_redis
):
    pipeline, broker = on_own_servers, own_broker
    chaos = Chaos(pipeline, undisturbed, workers=3 if full else 2, evaluators=2)

    faults = [
        chaos.freeze_a_worker,
        lambda: chaos.restart(broker),
        lambda: chaos.restart(own_redis),
        chaos.kill_an_evaluator,
    ]
    if full:
        faults = [*faults, lambda: chaos.restart(broker, kill=False)] * 3
        chaos.random.shuffle(faults)
    chaos.play(faults)
    chaos.assert_nothing_changed(streams_whole=False)


@pytest.mark.full
@pytest.mark.first
def test_200_faults_of_every_kind_in_one_run(
    on_own_servers, own_broker, own_redis, tmp_path, monkeypatch
):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests/support"), prepend=os.pathsep)
    model = {"bundle": "sample", "mode": "live", "batch_size": 40}
    model |= {"method": "python:own_methods:AllergicDplot"}
    settings = RunSettings(**model, data="sample", sensors=12, per_segment=20, out=tmp_path)
    pipeline, broker = on_own_servers, own_broker
    chaos = Chaos(pipeline, (settings, None), workers=2)

    def send_bad_images():
        files = encoded(CLEAN[0])[:-200], encoded(np.zeros((8000, 8000), bool), "PNG")
        pipeline.send("frames", *((b"sensor-0", file) for file in files))
        chaos.bad_records += len(files)

    def make_a_method_fail():
        start = chaos.random.randrange(len(CLEAN) - 100)
        values = [frame(poisoned(image), next(ids)) for image in CLEAN[start : start + 100]]
        pipeline.send("frames", *((b"x", v) for v in (*values, Command(action="reset").pack())))

    ids, faults = map(str, itertools.count()), [chaos.kill_a_worker] * 60
    faults += [chaos.freeze_a_worker, chaos.kill_an_evaluator] * 20
    faults += [lambda: chaos.restart(broker), lambda: chaos.restart(own_redis)] * 20
    faults += [send_bad_images] * 45 + [make_a_method_fail] * 15
    chaos.random.shuffle(faults)
    assert len(faults) == 200
    chaos.play(faults)

    undisturbed = MemoryPipeline(tmp_path / "undisturbed")
    for record in read_topic(pipeline.cluster, Topic.FRAMES):
        undisturbed.send(record.value, key=record.key)
    with undisturbed.worker(**model) as worker:
        worker.step()
    status = pipeline.wait_for_scored(3600, seconds=300)
    pipeline.wait(lambda: pipeline.models() == undisturbed.models())
    for topic, fields in (("predictions", None), ("events", ("sensor", "event", "message"))):
        ours, wanted = (
            sorted(
                repr([one[field] for field in fields or one])
                for one in log.read(topic)
                if "alert" not in one
            )
            for log in (pipeline, undisturbed)
        )
        assert ours == wanted
    assert len(undisturbed.read("predictions")) == 3600 + 1500
    assert undisturbed.events().count("set_aside") >= 5
    assert min(sensor["model_version"] for sensor in status["sensors"]) > 0
    assert len(pipeline.read("dead-letters")) == chaos.bad_records
    pipeline.wait(
        lambda: sum(row["count"] for row in pipeline.status()["dead_letters"]) == chaos.bad_records
    )


def start_with_bad_luck(cluster, dead):
    """Every other request goes to the dead broker, for as long as the cluster lists it."""
    choose, unlucky = KafkaConnectionManager.least_loaded_node, itertools.cycle([False, True])

    def steer(manager):
        listed = dead in [broker.node_id for broker in manager.cluster.brokers()]
        return dead if listed and next(unlucky) else choose(manager)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(KafkaConnectionManager, "least_loaded_node", steer)
        for _ in range(3):
            assert ensure_topics(cluster, 6) == 6


def test_the_loss_of_one_broker_in_three(undisturbed, full, own_redis, name, tmp_path, free_port):
    ports = {node: (free_port(), free_port()) for node in (1, 2, 3)}
    replicated = {
        "controller.quorum.voters": ",".join(f"{n}@127.0.0.1:{p[1]}" for n, p in ports.items()),
        "default.replication.factor": "3",
        "min.insync.replicas": "2",
        "offsets.topic.replication.factor": "3",
        "transaction.state.log.replication.factor": "3",
        "transaction.state.log.min.isr": "2",
        "broker.session.timeout.ms": "6000",
    }
    brokers = [
        servers.kafka_server(tmp_path / f"kafka{node}", *pair, replicated | {"node.id": str(node)})
        for node, pair in ports.items()
    ]
    with ExitStack() as stack:
        for broker in brokers:
            broker.launch()
            stack.callback(broker.stop, kill=True)
        for broker in brokers:
            broker.wait_until_listening()
        kafka = ",".join(f"127.0.0.1:{broker.port}" for broker in brokers)
        pipeline = stack.enter_context(Pipeline(kafka, own_redis.url, name, tmp_path))
        chaos = Chaos(pipeline, undisturbed, workers=3 if full else 1)

        def all_in_sync():
            with pipeline.cluster.session() as admin:
                topics = admin.describe_topics()
            return all(len(p["isr_nodes"]) == 3 for topic in topics for p in topic["partitions"])

        def lose(broker):
            pipeline.wait(lambda: all("Holding" in p.log.read_text() for p in pipeline.processes))
            pipeline.wait(all_in_sync)
            broker.stop(kill=True)
            start_with_bad_luck(pipeline.cluster, dead=brokers.index(broker) + 1)

        # At full length each broker is lost in turn, and so the coordinators are too.
        faults = [f for b in brokers for f in (lambda b=b: lose(b), b.start)]
        chaos.play(faults[: 5 if full else 1])
        chaos.assert_nothing_changed()


def test_a_sensor_changes_its_level_at_the_same_frames_whenever_its_worker_is_killed(pipeline):
    """By the evidence, where the other tests have every sensor learn from its first frame."""
    images = np.concatenate([CLEAN[:100], corrupted(CLEAN[100:400], "brightness"), CLEAN[400:560]])
    model = {"bundle": "sample", "mode": "live", "method": "tent", "batch_size": 40}
    expected = [(p.level, p.label, p.confidence) for p in feed(adapter(**model), images)]
    changes = [n for n in range(1, len(images)) if expected[n][0] != expected[n - 1][0]]
    assert [expected[n][0] for n in changes] == ["tracking", "learning", "frozen"]

    # Each worker is killed just after a change, which its latest snapshot is unlikely to hold.
    for start, stop in itertools.pairwise([0, *(n + 2 for n in changes), len(images)]):
        worker = pipeline.start("worker", **model, snapshot_interval=1)
        values = (frame(images[n], str(n), 100 * n) for n in range(start, stop))
        pipeline.send("frames", *((b"cam", value) for value in values))
        pipeline.wait(lambda stop=stop: pipeline.count_streamed() >= stop)
        worker.kill()
    given = pipeline.read("predictions")
    assert [(p["level"], p["label"], p["confidence"]) for p in given] == expected
