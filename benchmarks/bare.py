"""The least that each role could do, for test_throughput.py. Each prints its records a second."""

import asyncio
import os
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np


def loop(brokers: str, source: str, target: str, count: str) -> None:
    """Read, and write a small record for each, with the offsets, in one transaction."""
    from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata

    name, done, early, began = uuid.uuid4().hex, 0, 0, 0.0
    producer = KafkaProducer(
        bootstrap_servers=brokers,
        transactional_id=name,
        batch_size=2**18,
        linger_ms=1,
        retry_backoff_ms=2,
        metrics_enabled=False,
    )
    producer.init_transactions()
    consumer = KafkaConsumer(
        source,
        bootstrap_servers=brokers,
        group_id=name,
        isolation_level="read_committed",
        enable_auto_commit=False,
        auto_offset_reset="earliest",
        max_poll_records=2500,
        max_partition_fetch_bytes=8 * 2**20,
        fetch_max_bytes=16 * 2**20,
        metrics_enabled=False,
    )
    while done < int(count):
        if not (fetched := consumer.poll(1000)):
            continue
        producer.begin_transaction()
        for records in fetched.values():
            for record in records:
                producer.send(target, record.value[:160], record.key, partition=record.partition)
            done += len(records)
        ends = {p: OffsetAndMetadata(rs[-1].offset + 1, "", -1) for p, rs in fetched.items()}
        producer.send_offsets_to_transaction(ends, consumer.group_metadata())
        producer.commit_transaction()
        if not early:
            early, began = done, time.monotonic()
    _finish((done - early) / (time.monotonic() - began))


def agent(brokers: str, name: str, count: str) -> None:
    """A Faust agent that only counts, with Faust's own driver."""
    import faust

    async def serve(scratch: str) -> None:
        app = faust.App(
            uuid.uuid4().hex,
            broker=f"kafka://{brokers}",
            datadir=scratch,
            key_serializer="raw",
            value_serializer="raw",
            web_enabled=False,
            topic_disable_leader=True,
            topic_allow_declare=False,
        )

        @app.agent(app.topic(f"{name}.labels", f"{name}.predictions", acks=False))
        async def idle(stream: Any) -> None:
            done, began = 0, 0.0
            async for _ in stream:
                done, began = done + 1, began or time.monotonic()
                if done == int(count):
                    _finish(done / (time.monotonic() - began))

        await app.start()
        await asyncio.Event().wait()

    asyncio.run(serve(tempfile.gettempdir()))


def in_process(bundle: str, count: str, sensors: str) -> None:
    """The worker's models on frames that are at hand: no log, no records and no snapshots."""
    from stream_tta.adaptation.batching import Frame
    from stream_tta.adaptation.factory import SensorFactory
    from stream_tta.settings import ModelSettings

    factory = SensorFactory(ModelSettings(bundle=bundle, mode="batch"))
    size, fleet = factory.settings.batch_size, [factory.new(str(n)) for n in range(int(sensors))]
    pixels = np.random.default_rng(0).integers(0, 256, (size, 32, 32, 3), np.uint8)
    steps, began = int(count) // size, 0.0
    for step in range(-1, steps):  # the first warms up
        began = time.monotonic() if step == 0 else began
        for number, one in enumerate(pixels):
            factory.answer(fleet[step % len(fleet)], Frame(str(number), 0, number, one))
    _finish(steps * size / (time.monotonic() - began))


def _finish(rate: float) -> None:
    print(rate, flush=True)
    os._exit(0)


if __name__ == "__main__":
    programs: dict[str, Callable[..., None]]
    programs = {"loop": loop, "agent": agent, "in-process": in_process}
    programs[sys.argv[1]](*sys.argv[2:])
