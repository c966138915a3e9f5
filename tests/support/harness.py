"""Runs the roles as the processes that users deploy, and reads what they wrote."""

import csv
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import msgpack
import redis
from kafka import KafkaProducer

import processes
import stream_tta
from stream_tta import StatusSettings
from stream_tta.redis_client import RedisPartition, redis_key
from stream_tta.settings import flag
from stream_tta.snapshots.redis_store import RedisStore
from stream_tta.transport.cluster import Cluster
from stream_tta.transport.log import Topic
from stream_tta.transport.reading import read_topic
from stream_tta.transport.topics import ensure_topics

ROOT = Path(__file__).parents[2]
TINY = str(ROOT / "tests/fixtures/tiny-bundle")
"""For tests in which the model's accuracy plays no part. scripts/make_test_bundle.py made it."""
PROGRAMS = {
    "producer": "producers/replay.py",
    "worker": "consumers/worker.py",
    "evaluator": "consumers/evaluator.py",
}


def arguments(settings):
    return [
        part
        for key, value in settings.items()
        for part in (
            [flag(key if value else f"no_{key}")]
            if isinstance(value, bool)
            else [flag(key), str(value)]
        )
    ]


def in_batches(settings):
    """Unless a test names a mode, or leaves it to the worker with None."""
    return {name: v for name, v in ({"mode": "batch"} | settings).items() if v is not None}


def cli(*words, cwd=None, **settings):
    command = [sys.executable, "-m", "stream_tta", *map(str, words), *arguments(settings)]
    with tempfile.TemporaryDirectory() as folder:
        out, err = Path(folder, "out"), Path(folder, "err")
        process = processes.start(command, out, err, cwd)
        try:
            status = process.wait(90)
        finally:
            process.kill()
        return subprocess.CompletedProcess(command, status, out.read_text(), err.read_text())


def assert_refused(result, *phrases):
    """Exit status 2, and one line that has these phrases."""
    assert result.returncode == 2, result.stderr
    (line,) = result.stderr.splitlines()
    for phrase in phrases:
        assert phrase in line


def read_csv(folder):
    with (folder / "predictions.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def answers(predictions):
    """Predictions from a topic, a stream or a CSV file, in one comparable form. Repeats stay."""
    return sorted(
        (p["id"], p["sensor"], int(p["label"]), float(p["confidence"]), str(p["frozen_label"]))
        for p in predictions
    )


def assert_same_results(status, results):
    """But for the alerts of stopped roles, which a run has none of."""
    assert status.keys() == results.keys()
    status = status | {k: [one for one in status[k] if one["sensor"]] for k in ("alerts", "firing")}
    for key in results.keys() - {"frames_per_second"}:
        assert status[key] == results[key], key


class Pipeline:
    def __init__(self, kafka, redis_url, name, folder, **security):
        self.name, self.folder = name, folder
        self.on_kafka = {"kafka": kafka, "name": name, **security}
        self.servers = {**self.on_kafka, "redis": redis_url}
        self.cluster = Cluster(StatusSettings(**self.servers))
        self.redis = redis.Redis.from_url(redis_url)
        self.processes = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()
            process.wait()
        self.redis.close()
        print(self.logs())  # pytest shows it when the test has failed

    def start(self, role, *, eager=False, **settings):
        places = self.on_kafka if role == "producer" else self.servers
        if role != "producer":
            settings = {"session_timeout": 3} | settings
        if role == "worker":
            settings = in_batches(settings)
        program = "tests/support/eager.py" if eager else PROGRAMS[role]
        command = [sys.executable, ROOT / program, *arguments(places | settings)]
        return self.launch(role, command)

    def launch(self, role, command, cwd=None):
        path = self.folder / f"{len(self.processes):02}-{role}.log"
        process = processes.start(command, path, path, cwd)
        process.log = path
        self.processes.append(process)
        return process

    @contextmanager
    def working(self, **settings):
        """A worker in this process, stopped as by SIGTERM. Yields a wait that fails if it does."""
        given = stream_tta.WorkerSettings(**self.servers, **in_batches(settings))
        stop = threading.Event()
        with ThreadPoolExecutor() as pool:
            running = pool.submit(stream_tta.work, given, stop)
            try:
                yield lambda condition: self.wait(lambda: running.done() or condition(), 60)
            finally:
                stop.set()
                running.result()

    def committed(self, partition=0):
        with self.cluster.session(lambda: self.cluster.consumer("workers")) as consumer:
            return (self.cluster.read_commit(consumer, partition, 30) or [0])[0]

    def abort(self, topic, key, value):
        options = self.cluster.client_options()
        with closing(KafkaProducer(**options, transactional_id=self.name)) as producer:
            producer.init_transactions()
            producer.begin_transaction()
            producer.send(self.cluster.named(topic), value, key).get(30)
            producer.abort_transaction()

    def produce(self, **settings):
        assert self.start("producer", **settings).wait(600) == 0

    def stop(self, process):
        process.terminate()
        assert process.wait(60) == 0

    def logs(self):
        return "".join(f"--- {p.log.name}\n{p.log.read_text()}" for p in self.processes)

    def wait(self, condition, seconds=120):
        """Until the condition holds. A role that fails ends the wait."""
        deadline = time.monotonic() + seconds
        while not (outcome := condition()):
            assert all((process.poll() or 0) <= 0 for process in self.processes), "a role failed"
            assert time.monotonic() < deadline, "timed out"
            time.sleep(0.1)
        return outcome

    def status(self):
        return stream_tta.status(StatusSettings(**self.servers))

    def wait_for_scored(self, frames, seconds=120):
        ensure_topics(self.cluster, 6)
        return self.wait(lambda: (s := self.status())["frames"] >= frames and s, seconds)

    def producer(self):
        return closing(KafkaProducer(**self.cluster.client_options(), batch_size=2**18))

    def send(self, topic, *records, partition=None):
        """Each record is a key, a value and, if it likes, headers."""
        ensure_topics(self.cluster, 6)
        with self.producer() as producer:
            named = self.cluster.named(topic)
            sent = [
                producer.send(named, value, key, *headers, partition=partition)
                for key, value, *headers in records
            ]
            return [future.get(30) for future in sent]

    def feed(self, records):
        """Send a replay's own records. Labels go first, since an alert goes by those it has."""
        for topic in sorted({record.topic for record in records}, key=Topic.LABELS.__ne__):
            self.send(topic, *((r.key, r.value) for r in records if r.topic == topic))

    def delete_frames(self, partition, before):
        with self.cluster.session() as admin:
            admin.delete_records({self.cluster.place(Topic.FRAMES, partition): before})

    def read(self, topic):
        """Every committed record of a topic, unpacked."""
        return [msgpack.unpackb(record.value) for record in read_topic(self.cluster, Topic(topic))]

    def streamed(self, partitions=6):
        """Every entry of the Redis prediction streams."""
        return [
            {key.decode(): value.decode() for key, value in fields.items()}
            for number in range(partitions)
            for _, fields in self.redis.xrange(redis_key(self.name, number, "predictions"))
        ]

    def count_streamed(self, partitions=6):
        return sum(
            self.redis.xlen(redis_key(self.name, n, "predictions")) for n in range(partitions)
        )

    def store(self, partition):
        return RedisStore(RedisPartition(self.redis, self.name, partition))

    def latest_snapshots(self, partitions=6):
        return [m for n in range(partitions) for m in self.store(n).readable_manifests()[:1]]

    def models(self, partitions=6):
        """The checksums of each sensor's whole state, in the latest snapshots."""
        return {s: blob for m in self.latest_snapshots(partitions) for s, blob in m.sensors.items()}
