"""An operator's acts in any order, under load and kills, lose no model and bring none back."""

import itertools
import os
import random

import numpy as np
import pytest

from harness import ROOT, TINY
from in_memory import factory, frame
from stream_tta.commands.sensor import RenameSettings
from stream_tta.producer.by_hand import send_command
from stream_tta.producer.renaming import rename
from stream_tta.transport.topics import ensure_topics

MODEL = {"method": "python:own_methods:RemembersItsFirst", "batch_size": 1}
PARTITIONS = 4


class Fleet:
    def __init__(self, pipeline, chance):
        self.pipeline, self.chance = pipeline, chance
        self.settings = RenameSettings(**pipeline.servers)
        self.names, self.numbers = (f"cam-{n}" for n in itertools.count()), itertools.count(1)
        self.firsts = {next(self.names): None for _ in range(6)}
        """Of each sensor's present model, the number of the first frame."""
        self.expected, self.retired = {}, []
        self.bundle, self.others, self.upgrades = TINY, [], 0
        self.worker = self.start()

    def start(self):
        given = {"bundle": self.bundle, "upgrade": True, "snapshot_interval": 1}
        return self.pipeline.start("worker", **MODEL, **given)

    def load(self):
        records = []
        for name, first in self.firsts.items():
            number = next(self.numbers)
            self.firsts[name] = self.expected[name, str(number)] = first or number
            pixels = np.full((32, 32, 3), (number % 256, number // 256, 0), np.uint8)
            records.append((name.encode(), frame(pixels, str(number))))
        self.pipeline.send("frames", *records)

    def load_until(self, condition):
        turns = itertools.count()
        self.pipeline.wait(lambda: (next(turns) % 5 or self.load(), condition())[1], 240)

    def any_sensor(self):
        return self.chance.choice(sorted(self.firsts))

    def new_name(self):
        """Often one that was retired, whose model must not come back."""
        return self.retired.pop(0) if len(self.retired) > 1 else next(self.names)

    def reset(self):
        send_command(self.settings, [name := self.any_sensor()], "reset")
        self.firsts[name] = None

    def retire(self):
        send_command(self.settings, [name := self.any_sensor()], "retire")
        del self.firsts[name]
        self.firsts[self.new_name()] = None
        self.retired.append(name)

    def rename(self):
        rename(self.settings, old := self.any_sensor(), new := self.new_name(), replace=False)
        self.firsts[new] = self.firsts.pop(old)
        self.retired.append(old)

    def kill(self):
        self.worker.kill()
        self.worker.wait()
        self.worker = self.start()

    def upgrade(self):
        """It begins one, to the other bundle, or ends the one that has begun."""
        if self.others:
            self.load_until(lambda: "Holding partitions" in self.worker.log.read_text())
            self.chance.choice([self.pipeline.stop, lambda one: one.kill()])(self.others.pop())
            self.upgrades += 1
        else:
            wanted = [factory(bundle=self.bundle).settings.bundle] * PARTITIONS
            saved = self.pipeline.latest_snapshots
            self.load_until(lambda: [one.settings["bundle"] for one in saved()] == wanted)
            self.others, self.bundle = [self.worker], "sample" if self.bundle == TINY else TINY
            self.worker = self.start()


@pytest.mark.first
def test_upgrades_renames_retirements_resets_and_kills(pipeline, full, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests/support"), prepend=os.pathsep)
    ensure_topics(pipeline.cluster, PARTITIONS)
    fleet = Fleet(pipeline, chance := random.Random(0))
    for _ in range(16 if full else 4):
        acts = [fleet.reset, fleet.retire, fleet.rename, fleet.rename, fleet.kill]
        for act in (fleet.upgrade, *chance.sample(acts, len(acts) if full else 4)):
            fleet.load()
            act()
    fleet.load()
    pipeline.wait(lambda: len(pipeline.read("predictions")) >= len(fleet.expected))
    pipeline.stop(fleet.worker)

    answers = pipeline.read("predictions")
    assert sorted((one["sensor"], one["id"]) for one in answers) == sorted(fleet.expected)
    firsts = {(one["sensor"], one["id"]): round(1e4 * one["confidence"] - 5000) for one in answers}
    assert firsts == fleet.expected
    assert pipeline.models().keys() == fleet.firsts.keys()
    events = [one["event"] for one in pipeline.read("events")]
    assert events.count("upgraded") >= PARTITIONS * (fleet.upgrades - 1) > 0
    assert not pipeline.read("dead-letters")
