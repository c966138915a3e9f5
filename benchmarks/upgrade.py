"""What an upgrade costs a fogged sensor, warmed and cold.

python benchmarks/upgrade.py --bundle OLD --new NEW --data test.npz --mode live
"""

import copy
import shutil
import tempfile
from pathlib import Path

import numpy as np

from stream_tta import ModelSettings, corrupt, launch
from stream_tta.adaptation.factory import SensorFactory
from stream_tta.feeds.store import FeedStore
from stream_tta.models.threads import using_threads
from stream_tta.prediction import Prediction
from stream_tta.snapshots.directory_store import DirectoryStore
from stream_tta.transport.log import Outgoing, Topic
from stream_tta.transport.memory import MemoryLog, MemoryTopics
from stream_tta.transport.records import Frame, unpack
from stream_tta.worker.generation import Generation
from stream_tta.worker.loop import Worker
from stream_tta.worker.partition_task import Policy

BEFORE, AFTER, SCORED = 2000, 1000, 200


class Settings(ModelSettings):
    new: str
    """The bundle to upgrade to."""
    data: str
    """An .npz file of at least 3,000 clean images of 32 pixels, shuffled, with their labels."""


def answer(settings: Settings, topics: MemoryTopics, store: DirectoryStore, policy: Policy) -> None:
    factory = SensorFactory(settings)
    generation, log = Generation(factory.settings, upgrade=True), MemoryLog(topics)
    worker = Worker(factory, log, lambda _: (store, FeedStore()), policy, generation=generation)
    with using_threads(factory.threads), worker:
        while worker.progress().positions.get(0) != topics.ends[Topic.FRAMES, 0]:
            worker.step()


def main(settings: Settings) -> None:
    """Print the error before the upgrade, and over the frames after it."""
    with np.load(settings.data) as data:
        clean, truths = data["images"][: BEFORE + AFTER], data["labels"][: BEFORE + AFTER]
    frames = [
        Outgoing(Topic.FRAMES, b"cam", Frame(shape=[*one.shape], image=one.tobytes()).pack())
        for one in corrupt(clean, "fog", 5, [[n] for n in range(len(clean))])
    ]
    new, topics = settings.model_copy(update={"bundle": settings.new}), MemoryTopics()
    ways = {"No upgrade": (settings, Policy()), "Warmed": (new, Policy())}
    ways["Cold"] = new, Policy(warm_frames=0)
    with tempfile.TemporaryDirectory() as scratch:
        topics.append(frames[:BEFORE])
        answer(settings, topics, DirectoryStore(first := Path(scratch) / "first"), Policy())
        topics.owner = None
        for name, (given, policy) in ways.items():
            (own := copy.deepcopy(topics)).append(frames[BEFORE:])
            answer(
                given, own, DirectoryStore(shutil.copytree(first, first.with_name(name))), policy
            )
            labels = [unpack(one.value, Prediction).label for one in own.read(Topic.PREDICTIONS)]
            wrong = 100 * (labels != truths)
            print(
                f"{name}: {wrong[BEFORE - SCORED : BEFORE].mean():.1f}% over the {SCORED} before, "
                f"{wrong[BEFORE:][:SCORED].mean():.1f}% over the next {SCORED}, and "
                f"{wrong[BEFORE:].mean():.1f}% over the next {AFTER}.",
                flush=True,
            )


if __name__ == "__main__":
    launch(main)
