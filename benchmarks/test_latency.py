"""How long a live frame waits for its answer, through Kafka, with updates under way.

It wants the machine to itself: the broker, Redis, a worker, an evaluator and this sender share it.
"""

import gc
import io
import threading
import time

import msgpack
import numpy as np
import pytest
from PIL import Image

from stream_tta import PrepareSettings, corrupt, prepare
from stream_tta.transport.log import Topic

SENSORS, RATE, BACKLOG = 8, 5, 80_000
SETTLING, MEASURED = 60, 100
"""Seconds. Every sensor has begun to learn by the end of the first."""


def png(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


@pytest.fixture(scope="module")
def resnet20(cifar10, tmp_path_factory):
    return prepare(
        PrepareSettings(
            model="cifar-resnet20",
            weights=cifar10 / "resnet20.pt",
            source=str(cifar10 / "train.npz"),
            blocks="7",  # those that selection chooses. A warm-up changes no cost
            warmup_samples=0,
            out=tmp_path_factory.mktemp("latency") / "bundle",
        )
    )


@pytest.fixture(scope="module")
def images(cifar10):
    clean = np.load(cifar10 / "test.npz")["images"]
    return [png(one) for one in corrupt(clean, "fog", 3, [[n] for n in range(len(clean))])]


def start(pipeline, bundle, **changes):
    roles = [
        pipeline.start("worker", bundle=bundle, mode="live", **changes),
        pipeline.start("evaluator"),
    ]
    pipeline.wait(lambda: all("Holding" in role.log.read_text() for role in roles))
    pipeline.wait(lambda: len(pipeline.latest_snapshots()) == 6)


def waits_of(pipeline, images, sensors, settling, measured, partition=None):
    """The milliseconds that each frame has waited, and the updates meanwhile."""
    # Cameras are not synchronised, so each has a random place in the frame interval.
    phases, frames = np.random.default_rng(0).random(sensors), RATE * (settling + measured)
    plan = sorted(((n + phases[s]) / RATE, s, n) for s in range(sensors) for n in range(frames))
    sent, waits, versions = {}, [], {}

    def send():
        with pipeline.producer() as producer:
            began = time.monotonic()
            for due, sensor, number in plan:
                time.sleep(max(0, began + due - time.monotonic()))
                sent[f"cam-{sensor}", str(number)] = time.monotonic()
                producer.send(
                    pipeline.cluster.named(Topic.FRAMES),
                    images[number],
                    f"cam-{sensor}".encode(),
                    [("id", str(number).encode())],
                    partition,
                )

    with pipeline.cluster.session(lambda: pipeline.cluster.consumer(skip_deleted=True)) as reader:
        numbers = range(6) if partition is None else [partition]
        reader.assign([pipeline.cluster.place(Topic.PREDICTIONS, number) for number in numbers])
        reader.poll(500)
        gc.freeze()  # or this process's own collections, of 0.2 s, count as the worker's latency
        threading.Thread(target=send, daemon=True).start()
        deadline = time.monotonic() + 2 * (settling + measured)
        while len(waits) < sensors * RATE * measured:
            assert time.monotonic() < deadline
            for record in (record for batch in reader.poll(200).values() for record in batch):
                answer = msgpack.unpackb(record.value)
                if int(answer["id"]) >= RATE * settling:
                    waits.append(1000 * (time.monotonic() - sent[answer["sensor"], answer["id"]]))
                    versions.setdefault(answer["sensor"], set()).add(answer["model_version"])
    gc.unfreeze()
    return waits, sum(len(seen) - 1 for seen in versions.values())


@pytest.mark.parametrize(
    ("changes", "least_updates"), [({}, 16), ({"method": "bn"}, 0)], ids=["defaults", "bn"]
)
def test_latency_of_eight_live_sensors(
    changes, least_updates, resnet20, images, pipeline, figure, manual
):
    start(pipeline, resnet20, eager=True, **changes)  # so that all of them learn
    waits, updates = waits_of(pipeline, images, SENSORS, SETTLING, MEASURED)
    what = f"8 live sensors, {changes or 'defaults'}:"
    figure(f"{what} median wait, ms", np.percentile(waits, 50), at_most=50)
    figure(f"{what} 99th percentile, ms", np.percentile(waits, 99), at_most=250)
    figure(f"{what} updates", updates, at_least=least_updates)
    if not changes:
        what = "An answer through Kafka, with 8 learning ResNet-20 cameras at 5 frames a second"
        median, worst = np.percentile(waits, [50, 99])
        manual("speed", what, f"{median:.0f} ms (99th percentile {worst:.0f})")


def test_a_quiet_sensor_beside_a_backlog(resnet20, images, pipeline, figure):
    start(pipeline, resnet20, eager=True)
    backlog = [(b"busy-%d" % (n % 2), images[n // 2 % len(images)]) for n in range(BACKLOG)]
    pipeline.send("frames", *backlog, partition=0)
    before, began = pipeline.committed(0), time.monotonic()
    waits, updates = waits_of(pipeline, images, 1, 0, MEASURED, partition=1)
    minutes = BACKLOG / (pipeline.committed(0) - before) * (time.monotonic() - began) / 60
    figure("A quiet sensor beside a backlog: median wait, ms", np.percentile(waits, 50))
    figure("  99th percentile, ms", np.percentile(waits, 99), at_most=2000)
    figure("  its updates", updates, at_least=1)
    figure("  the backlog, in minutes of work", minutes, at_least=10)
