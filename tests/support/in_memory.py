"""A worker on the in-process log, a step at a time, with its stores in a folder or in Redis."""

import shutil
import time
from contextlib import contextmanager, suppress
from functools import cache

import msgpack
import numpy as np

from harness import TINY
from pictures import encoded
from stream_tta import ModelSettings
from stream_tta.adaptation.factory import SensorFactory
from stream_tta.adaptation.live.policy import LEARN_AT_ONCE
from stream_tta.evaluator.join import Join
from stream_tta.feeds.redis_store import RedisFeeds
from stream_tta.feeds.store import NONE_OFFERED, FeedStore
from stream_tta.redis_client import RedisPartition, redis_key
from stream_tta.snapshots.directory_store import DirectoryStore
from stream_tta.snapshots.redis_store import RedisStore
from stream_tta.transport.log import Outgoing, Topic
from stream_tta.transport.memory import MemoryLog, MemoryTopics
from stream_tta.transport.records import Frame
from stream_tta.worker.generation import Generation
from stream_tta.worker.loop import Worker
from stream_tta.worker.partition_task import Policy
from stream_tta.worker.settings_history import SettingsHistory

MODEL = {"bundle": TINY, "mode": "batch", "batch_size": 4}
NOISE = [np.random.default_rng(n).integers(0, 256, (32, 32, 3), np.uint8) for n in range(24)]


def frame(pixels, id=None, time=0):
    return Frame(id=id, time=time, shape=[*pixels.shape], image=pixels.tobytes()).pack()


def png(pixels):
    return encoded(pixels, "PNG")


FRAMES = [frame(pixels, f"{n:02}") for n, pixels in enumerate(NOISE)]


@cache
def factory(**settings):
    return SensorFactory(ModelSettings(**MODEL | settings), policy=LEARN_AT_ONCE)


class CrashError(Exception):
    pass


class ListedFeeds(FeedStore):
    """It keeps the predictions that it is offered, each under its place in the log."""

    def __init__(self):
        self.offered = {}

    def append(self, entries):
        self.offered |= {entry[:2]: entry.fields for entry in entries}

    def last_offered(self):
        return max(self.offered, default=NONE_OFFERED)

    def clear(self):
        self.offered = {}


class MemoryPipeline:
    """Its last partition is the one in use. With nothing aborted, record n has offset n."""

    def __init__(self, folder, partitions=1):
        self.topics, self.number = MemoryTopics(partitions), partitions - 1
        self._folder, self._feeds = folder / "snapshots", ListedFeeds()

    def open_stores(self, number):
        return DirectoryStore(self._folder / str(number)), self._feeds

    def streamed(self):
        return [fields for _, fields in sorted(self._feeds.offered.items())]

    def lose_streamed(self):
        self._feeds.clear()

    def lose_stores(self):
        shutil.rmtree(self._folder)
        self.lose_streamed()

    def spoil_newest(self, part):
        if part == "chunk":
            (self._folder / "0/chunks" / self.models()["cam"][0]).write_bytes(b"rot")
        else:
            manifests = [b"rot", *self.store.manifests()[1:]]
            (self._folder / "0/manifests").write_bytes(msgpack.packb(manifests))

    @property
    def store(self):
        return self.open_stores(self.number)[0]

    def send(self, *values, key=b"cam", abort=False, headers=()):
        records = [Outgoing(Topic.FRAMES, key, value, self.number, headers) for value in values]
        self.topics.append(records, abort=abort)

    @contextmanager
    def worker(self, crash=False, **given):
        """It has taken up its partitions. At the end it stops as by SIGTERM or, if told, a kill."""
        policy = Policy(**{key: given.pop(key) for key in Policy._fields if key in given})
        upgrade, own = given.pop("upgrade", False), factory(**given)
        saved = self.store.readable_manifests()[:1] if upgrade else []
        histories = [SettingsHistory(**one.settings) for one in saved]
        generation = Generation(own.settings, histories, upgrade=upgrade)
        worker = Worker(
            own, MemoryLog(self.topics), self.open_stores, policy, generation=generation
        )
        with suppress(CrashError), worker:
            worker.step()
            worker.save_now()
            yield worker
            if crash:
                raise CrashError

    def until(self, worker, condition):
        deadline = time.monotonic() + 60
        while worker.step() or not condition():
            assert time.monotonic() < deadline, "timed out"
            time.sleep(0.001)

    def catch_up(self, worker):
        end = self.topics.ends[Topic.FRAMES, self.number]
        self.until(worker, lambda: worker.progress().positions.get(self.number) == end)

    def play(self, *values, **given):
        """Send these, and run a worker until it has answered them."""
        self.send(*values)
        with self.worker(**given) as worker:
            self.catch_up(worker)

    def read(self, topic):
        return [msgpack.unpackb(r.value) for r in self.topics.read(Topic(topic), self.number)]

    def evaluated(self, order=("events", "predictions")):
        join = Join(1000)
        for topic in map(Topic, order):
            for record in self.topics.read(topic, self.number):
                join.feed(topic, record)
        return join

    def events(self):
        return [event["event"] for event in self.read("events")]

    def offsets(self):
        return [manifest.offset for manifest in self.store.readable_manifests()]

    def models(self):
        """The checksums of each sensor's whole state, in the latest snapshot."""
        return next((manifest.sensors for manifest in self.store.readable_manifests()), {})


class MemoryPipelineOnRedis(MemoryPipeline):
    def __init__(self, client, name):
        self.topics, self.number = MemoryTopics(), 0
        self.redis, self._name = client, name

    def open_stores(self, number):
        partition = RedisPartition(self.redis, self._name, number)
        return RedisStore(partition), RedisFeeds(partition)

    def _key(self, part):
        return redis_key(self._name, 0, part)

    def streamed(self):
        return [
            {key.decode(): value.decode() or None for key, value in fields.items()}
            for _, fields in self.redis.xrange(self._key("predictions"))
        ]

    def lose_streamed(self):
        self.redis.delete(self._key("predictions"))

    def lose_stores(self):
        self.redis.delete(*self.redis.keys(self._key("*")))

    def spoil_newest(self, part):
        if part == "chunk":
            self.redis.hset(self._key("chunks"), self.models()["cam"][0], b"rot")
        else:
            self.redis.lset(self._key("manifests"), 0, b"rot")
