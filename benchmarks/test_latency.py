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

SENSORS, RATE = 8, 5
SETTLING, MEASURED = 60, 100
"""Seconds. Every sensor has begun to learn by the end of the first."""


def png(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


@pytest.mark.parametrize(
    ("changes", "least_updates"),
    [({}, 16), ({"update_interval": 120}, 4), ({"method": "bn"}, 0)],
    ids=["defaults", "rationed", "bn"],
)
def test_latency_of_eight_live_sensors(changes, least_updates, cifar10, pipeline, tmp_path, figure):
    bundle = prepare(
        PrepareSettings(
            model="cifar-resnet20",
            weights=cifar10 / "resnet20.pt",
            source=str(cifar10 / "train.npz"),
            blocks="7",  # those that selection chooses. A warm-up changes no cost
            warmup_samples=0,
            out=tmp_path / "bundle",
        )
    )
    frames = RATE * (SETTLING + MEASURED)
    clean = np.load(cifar10 / "test.npz")["images"][:frames]
    images = [png(pixels) for pixels in corrupt(clean, "fog", 3, [[n] for n in range(frames)])]
    roles = [
        pipeline.start("worker", bundle=bundle, mode="live", **changes),
        pipeline.start("evaluator"),
    ]
    pipeline.wait(lambda: all("Holding" in role.log.read_text() for role in roles))

    # Cameras are not synchronised, so each has a random place in the frame interval.
    phases = np.random.default_rng(0).random(SENSORS)
    plan = sorted(((n + phases[s]) / RATE, s, n) for s in range(SENSORS) for n in range(frames))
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
                )

    with pipeline.cluster.session(lambda: pipeline.cluster.consumer(skip_deleted=True)) as reader:
        reader.assign([pipeline.cluster.place(Topic.PREDICTIONS, number) for number in range(6)])
        reader.poll(500)
        gc.freeze()  # or this process's own collections, of 0.2 s, count as the worker's latency
        threading.Thread(target=send, daemon=True).start()
        deadline = time.monotonic() + 2 * (SETTLING + MEASURED)
        while len(waits) < SENSORS * RATE * MEASURED:
            assert time.monotonic() < deadline
            for record in (record for batch in reader.poll(200).values() for record in batch):
                answer = msgpack.unpackb(record.value)
                if int(answer["id"]) >= RATE * SETTLING:
                    waits.append(1000 * (time.monotonic() - sent[answer["sensor"], answer["id"]]))
                    versions.setdefault(answer["sensor"], set()).add(answer["model_version"])

    gc.unfreeze()
    p50, p99 = np.percentile(waits, [50, 99])
    updates = sum(len(seen) - 1 for seen in versions.values())
    what = f"8 live sensors, {changes or 'defaults'}:"
    figure(f"{what} median wait, ms", p50, at_most=50)
    figure(f"{what} 99th percentile, ms", p99, at_most=250)
    figure(f"{what} updates", updates, at_least=least_updates)
