"""Checks the GPU against the CPU, measures it, and ends in one table.

    python -m benchmarks.gpu_check [--device cuda] [--part agreement|step|fleet] [--small]

It needs no servers, no network and no installation. The status is 1 if a check fails. A missed
target of speed fails it only on an H100, for which they are set.
"""

import argparse
import logging
import math
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from threading import Barrier
from typing import Any, NamedTuple

import numpy as np
import torch
from rich.console import Console

from stream_tta import ModelSettings, PrepareSettings, UsageError, corrupt, prepare
from stream_tta.adaptation.batching import Frame
from stream_tta.adaptation.factory import SensorFactory
from stream_tta.adaptation.reporter import AnsweredBatch
from stream_tta.adaptation.sensor import Sensor
from stream_tta.data import open_clean_data
from stream_tta.models.devices import find_device, memory_of
from stream_tta.progress import silent
from stream_tta.reporting.cells import table_of
from stream_tta.settings.worker import FLEET_STEP_SIZE
from stream_tta.snapshots.blobs import from_chunks, to_chunks
from stream_tta.speed.contestants import compare_steps
from stream_tta.speed.fleet import Fleet
from stream_tta.speed.workload import Workload

SAMPLE = open_clean_data("sample")
FAULTS = ("fog", "impulse_noise", "brightness", "defocus_blur")
POINTS = {"batch": 0.5, "live": 1.5}
"""Of error, from the CPU's. Rounding changes which frames live mode learns from."""


class Figure(NamedTuple):
    what: str
    found: float
    least: float = -math.inf
    most: float = math.inf
    is_speed: bool = False


class Given(NamedTuple):
    device: str
    scratch: Path
    small: bool

    @property
    def as_a_worker(self) -> dict[str, Any]:
        return {"device": self.device, "step_size": FLEET_STEP_SIZE}

    def bundle(self, network: str) -> str:
        """With random weights."""
        out = self.scratch / network
        if not out.exists():
            # Source images would cost the large networks minutes, and change no speed.
            source = "sample" if network == "small_vit" else None
            given = {"model": f"python:benchmarks.networks:{network}", "source": source, "out": out}
            prepare(PrepareSettings.model_validate(given | {"device": self.device, "quick": True}))
        return str(out)


def _frames(sensor: int, count: int) -> tuple[list[Frame], Any]:
    """On clean ones, a live sensor would neither track nor learn."""
    chosen = np.random.default_rng(sensor).permutation(len(SAMPLE))[:count]
    clean = np.stack([SAMPLE.read(index) for index in chosen])
    faulty = corrupt(clean, FAULTS[sensor % len(FAULTS)], 4, [[n] for n in range(count)])
    return [Frame("", n, n, one) for n, one in enumerate(faulty)], SAMPLE.labels.values[chosen]


def _play(
    factory: SensorFactory, sensors: int, count: int, *, disturbed: bool
) -> tuple[Any, float]:
    """The probabilities, and the error. If disturbed, the steps differ, and all are reloaded."""
    streams = [_frames(sensor, count) for sensor in range(sensors)]
    fleet: list[Sensor] = [factory.new(str(sensor)) for sensor in range(sensors)]
    step, rng = factory.new_step(), np.random.default_rng(0)
    answers = [list[AnsweredBatch]() for _ in fleet]
    for number in range(count):
        if disturbed and number == count * 2 // 3:
            fleet = [factory.new(one.name, from_chunks(to_chunks(one.capture()))) for one in fleet]
        for place in rng.permutation(sensors) if disturbed else range(sensors):
            sensor = fleet[place]
            for batch in sensor.batcher.batches(streams[place][0][number], sensor.batcher.size):
                step.add(sensor, batch, factory.settings.tuning, answers[place].append)
            if disturbed and rng.random() < 0.3:
                step.run()
        step.run()
    if failure := next((one.status.failure for one in fleet if one.status.failure), None):
        raise RuntimeError(failure)
    found = np.array([np.concatenate([batch.probabilities for batch in own]) for own in answers])
    return found, 100 * float(np.mean(found.argmax(2) != [truths for _, truths in streams]))


def agreement(given: Given) -> Iterator[Figure]:
    sensors, count = (2, 100) if given.small else (8, 400)
    vit = given.bundle("small_vit")
    for name, bundle, frames in (("The sample", "sample", count), ("A transformer", vit, 100)):
        for mode, points in POINTS.items():
            settings: dict[str, Any] = {"bundle": bundle, "mode": mode, "batch_size": 50}
            factory = SensorFactory(ModelSettings(**settings, **given.as_a_worker))
            first, error = _play(factory, sensors, frames, disturbed=False)
            again, _ = _play(factory, sensors, frames, disturbed=True)
            what = f"{name}, {mode}:"
            yield Figure(
                f"{what} answers that a replay changes", (first != again).any(2).sum(), most=0
            )
            if bundle == "sample":
                plain = ModelSettings(**settings, device="cpu", engine="torch", threads=1)
                _, wanted = _play(SensorFactory(plain), sensors, frames, disturbed=False)
                yield Figure(
                    f"{what} points from the CPU's error", abs(error - wanted), most=points
                )


def step(given: Given) -> Iterator[Figure]:
    for network, size in (
        [("small_vit", 8)] if given.small else [("wrn_28_10", 200), ("resnet50", 64)]
    ):
        bundle = given.bundle(network)
        settings = ModelSettings(bundle=bundle, mode="batch", device=given.device, batch_size=size)
        found = compare_steps(Workload(settings, "sample", None), 5, silent)
        yield Figure(f"{network}: a step, ms", 1000 * found["step_seconds"])
        yield Figure(f"{network}: times the authors' speed", found["speedup"], 2, is_speed=True)


def _work(settings: ModelSettings, level: str, sensors: int, start: Barrier) -> dict[str, Any]:
    try:
        fleet = Fleet(Workload(settings, "sample", None), level, sensors, 5)
    except BaseException:
        start.abort()
        raise
    start.wait()
    return fleet.throughput()


def fleet(given: Given) -> Iterator[Figure]:
    """Several workers share the device, since the host is each one's limit."""
    workers, spawn = min(8, max(1, (os.cpu_count() or 1) // 2)), get_context("spawn")
    network = "small_vit" if given.small else "resnet50"
    budget = 2 / 3 * memory_of(torch.device(given.device)) / workers / 1e6
    settings = ModelSettings(
        bundle=given.bundle(network), **given.as_a_worker, threads=1, memory_budget=budget
    )
    for level, sensors, target in (
        ("frozen", 32, 4300),
        ("tracking", 32, -math.inf),
        ("learning", 3, 1000),
    ):
        with spawn.Manager() as manager, ProcessPoolExecutor(workers, spawn) as pool:
            work = partial(_work, settings, level, sensors, manager.Barrier(workers))
            found = [job.result() for job in [pool.submit(work) for _ in range(workers)]]
        rate, what = sum(one["frames_per_second"] for one in found), f"{network}, {level}:"
        yield Figure(f"{what} frames a second, {workers} workers", rate, target, is_speed=True)
        if level == "learning":
            yield Figure(f"{what} updates meanwhile", sum(one["updates"] for one in found), 1)


PARTS: dict[str, Callable[[Given], Iterator[Figure]]] = {
    "agreement": agreement,
    "step": step,
    "fleet": fleet,
}


def _figures(given: Given, parts: list[str]) -> Iterator[Figure]:
    began = time.monotonic()
    for part in parts:
        try:
            yield from PARTS[part](given)
        except Exception:  # the other parts are still of use
            logging.exception("The part %s has failed.", part)
            yield Figure(f"Failures of the part {part}", 1, most=0)
    yield Figure("Minutes in all", (time.monotonic() - began) / 60, most=8, is_speed=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--part", choices=PARTS)
    parser.add_argument("--small", action="store_true", help="small networks, as for a CPU")
    given = parser.parse_args()
    try:
        device = find_device(given.device)
    except UsageError:
        sys.exit(f"PyTorch sees no {given.device}. Without a GPU, use --device cpu --small.")
    card = torch.cuda.get_device_name(device) if device.type == "cuda" else "the CPU"
    rows, failed = [], False
    with tempfile.TemporaryDirectory() as scratch:
        parts = [given.part] if given.part else list(PARTS)
        for one in _figures(Given(given.device, Path(scratch), given.small), parts):
            met = one.least <= one.found <= one.most
            failed |= not met and (not one.is_speed or "H100" in card)
            bounds = (("at least", one.least), ("at most", one.most))
            target = " ".join(f"{words} {b:g}" for words, b in bounds if math.isfinite(b))
            verdict = target and ("met" if met else "MISSED")
            rows.append((one.what, f"{one.found:,.2f}", target, verdict))
            print(*rows[-1], file=sys.stderr)
    Console(width=120).print(table_of((f"On {card}", "Found", "Target", ""), rows))
    sys.exit(failed)


if __name__ == "__main__":
    main()
