"""Checks the GPU against the CPU, and resuming there, and then benchmarks two large networks.

    python benchmarks/gpu_check.py [--device cuda] [--part agreement|live|speed] [--per-segment N]

It needs no servers and no network. With --device cpu it checks what can be checked there.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from stream_tta import (
    Adapter,
    ModelSettings,
    PrepareSettings,
    RunSettings,
    UsageError,
    corrupt,
    prepare,
    run,
)
from stream_tta.adaptation.factory import SensorFactory
from stream_tta.commands.bench import BenchSettings, bench
from stream_tta.data import open_clean_data
from stream_tta.models.devices import find_device
from stream_tta.speed.capacity import measure_capacity
from stream_tta.speed.workload import Workload

WAYS: dict[str, dict[str, Any]] = {
    "float32": {},
    "bf16, pinned": {"precision": "bf16", "pinned": True},
    "bf16, pinned, compiled": {"precision": "bf16", "pinned": True, "compile": True},
}
LIVE_WAYS: dict[str, dict[str, Any]] = {
    "live": {},
    "live, training stream": {"training_stream": True},
    "live, training stream, graphs": {"training_stream": True, "engine": "cuda-graphs"},
}
POINTS = 0.3
LIVE_POINTS = 1
"""Rounding changes which frames live mode learns from."""
CONFIDENCE = 1e-3
"""How far a resumed sensor's confidence may be from an uninterrupted one's."""
SPEEDUP = 3
_SAMPLE = open_clean_data("sample")

Verdicts = Iterator[tuple[bool, str]]


def agreement(device: str, per_segment: int, scratch: Path) -> Verdicts:
    def error(**given: Any) -> float:
        given |= {"data": "sample", "per_segment": per_segment, "out": scratch / "run"}
        return float(run(RunSettings(bundle="sample", **given))["error"])

    wanted = error(device="cpu")
    for name, way in WAYS.items():
        found = error(device=device, **way)
        yield abs(found - wanted) <= POINTS, f"{name}: error {found:.2f}, on the CPU {wanted:.2f}"
        for mode in ["batch"] if "compile" in way else ["batch", "live"]:
            settings = ModelSettings(bundle="sample", device=device, mode=mode, **way)
            gap = _resume_gap(settings, scratch / f"{name} {mode}")
            yield gap <= CONFIDENCE, f"{name}: {mode} mode resumes to within {gap:.1g}"
        if device != "cpu":
            wait = _wait_in_step(ModelSettings(bundle="sample", mode="batch", device=device, **way))
            yield not wait, f"{name}: the step {wait or 'never waits for the GPU'}"


def live(device: str, per_segment: int, scratch: Path) -> Verdicts:
    """The sample, and a small transformer with random weights."""
    given: dict[str, Any] = {"source": "sample", "quick": True, "out": scratch / "vit"}
    vit = str(prepare(PrepareSettings(model="python:networks:small_vit", device=device, **given)))

    def error(**given: Any) -> float:
        given |= {"data": "sample", "per_segment": per_segment, "out": scratch / "run"}
        return float(run(RunSettings(bundle="sample", mode="live", **given))["error"])

    wanted = error(device="cpu")
    on_cpu = _confidences(ModelSettings(bundle=vit, device="cpu", mode="live"))
    for name, way in list(LIVE_WAYS.items())[: 1 if device == "cpu" else None]:
        found = error(device=device, **way)
        words = f"{name}: error {found:.2f}, on the CPU {wanted:.2f}"
        yield abs(found - wanted) <= LIVE_POINTS, words
        gap = abs(
            _confidences(ModelSettings(bundle=vit, device=device, mode="live", **way)) - on_cpu
        )
        yield gap.max() <= CONFIDENCE, f"{name}: a transformer is within {gap.max():.1g} of the CPU"
        for kind, bundle in (("the sample", "sample"), ("a transformer", vit)):
            settings = ModelSettings(bundle=bundle, device=device, mode="live", **way)
            gap = _resume_gap(settings, scratch / f"{name} {kind}")
            yield gap <= CONFIDENCE, f"{name}: {kind} resumes to within {gap:.1g}"
            rate = measure_capacity(Workload(settings, "sample", None), 5)["frames_per_second"]
            print(f"        {name}, {kind}: {rate:,.0f} frames a second", flush=True)
    gap = _resume_gap(ModelSettings(bundle=vit, mode="batch", device=device), scratch / "vit batch")
    yield gap <= CONFIDENCE, f"batch mode: a transformer resumes to within {gap:.1g}"


def _noisy(number: int) -> NDArray[Any]:
    """On clean frames, a live sensor would neither track nor learn."""
    return np.asarray(corrupt(_SAMPLE.read(number)[None], "impulse_noise", 5, [[number]])[0])


def _confidences(settings: ModelSettings) -> NDArray[Any]:
    one = Adapter(settings)
    return np.array([p.confidence for n in range(100) for p in one.feed(_noisy(n), time=n)])


def _resume_gap(settings: ModelSettings, folder: Path) -> float:
    first, second = Adapter(settings), Adapter(settings)
    for number in range(450):
        first.feed(_noisy(number), time=number)
    first.save(folder)
    second.restore(folder)
    answers = [
        [(p.label, p.confidence) for n in range(450, 1000) for p in one.feed(_noisy(n), time=n)]
        for one in (first, second)
    ]
    return float(np.ptp(np.array(answers), axis=0).max())


def _wait_in_step(settings: ModelSettings) -> str | None:
    factory = SensorFactory(settings)
    method, blank = factory.new_method(), np.zeros((32, 32, 3), np.uint8)
    images = factory.transfers.to_device([blank] * factory.settings.batch_size)
    method.step(images)
    torch.cuda.set_sync_debug_mode("error")
    try:
        method.step(images)
    except RuntimeError as error:
        return f"waits: {error}"
    finally:
        torch.cuda.set_sync_debug_mode("default")
    return None


def speed(device: str, scratch: Path) -> Verdicts:
    for network, size in (("wrn_28_10", 200), ("resnet50", 64)):
        model = f"python:networks:{network}"
        bundle = prepare(PrepareSettings(model=model, device="cpu", out=scratch / network))
        best = 0.0
        for name, way in WAYS.items():
            given = BenchSettings(
                bundle=str(bundle), mode="batch", device=device, batch_size=size, **way
            )
            found = bench(given)
            best = max(best, found["speedup"])
            print(
                f"        {network}, {name}: {1000 * found['step_seconds']:.0f} ms, "
                f"{found['speedup']:.2f} times the baseline, "
                f"{found['fraction_of_limit']:.0%} of the limit, "
                f"{found['peak_bytes'] / 1e9:.1f} GB against "
                f"{found['baseline_peak_bytes'] / 1e9:.1f}",
                flush=True,
            )
        if network == "wrn_28_10" and device != "cpu":
            card = torch.cuda.get_device_name(device)
            if "H100" in card:
                yield best >= SPEEDUP, f"{best:.2f} times the baseline on {card}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--part", choices=["agreement", "live", "speed"])
    parser.add_argument("--per-segment", type=int, default=1000)
    given, failed = parser.parse_args(), False
    try:
        find_device(given.device)
    except UsageError:
        sys.exit(f"PyTorch sees no {given.device}. Without a GPU, use --device cpu.")
    with tempfile.TemporaryDirectory() as scratch:
        parts = {
            "agreement": agreement(given.device, given.per_segment, Path(scratch)),
            "live": live(given.device, given.per_segment, Path(scratch)),
            "speed": speed(given.device, Path(scratch)),
        }
        for part in [given.part] if given.part else parts:
            for sound, words in parts[part]:
                print(f"{'ok' if sound else 'FAILED':8}{words}", flush=True)
                failed |= not sound
    sys.exit(failed)


if __name__ == "__main__":
    main()
