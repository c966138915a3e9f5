"""How fast the DPLOT step is on this machine, and how many sensors a worker would carry."""

from statistics import median
from typing import Any

from stream_tta.errors import UsageError
from stream_tta.progress import Progress, silent
from stream_tta.settings import BenchSettings
from stream_tta.speed.capacity import measure_capacity
from stream_tta.speed.contestants import Contestant, ours, plain
from stream_tta.speed.limit import matrix_rate, operations_per_frame
from stream_tta.worker.engine import Engine

_WARM_UP = 2
_LONGEST_CYCLE = 100_000


def bench(settings: BenchSettings, progress: Progress = silent) -> dict[str, Any]:
    if (settings.batch_size or 200) * settings.adapt_every > _LONGEST_CYCLE:
        raise UsageError(
            f"bench plays whole cycles, of up to {_LONGEST_CYCLE:,} frames. Lower --adapt-every."
        )
    # The step is always the paper's. The other settings are the sensor's.
    paper = {"method": "dplot", "mode": "batch", "window": None}
    step = _compare_steps(settings.model_copy(update=paper), progress)
    progress("Running a sensor", 0, 1)
    capacity = measure_capacity(settings)
    return step | {
        "sensor": settings.model_dump(include={"method", "mode", "adapt_every", "sensor_rate"}),
        "frames_per_second": capacity.frames_per_second,
        "sensors": int(capacity.frames_per_second / settings.sensor_rate),
        "updates": capacity.updates,
        "state_bytes": capacity.state_bytes,
    }


def _compare_steps(settings: BenchSettings, progress: Progress) -> dict[str, Any]:
    """They take turns, so that a change in the machine's speed meets all alike."""
    with Contestant(ours, settings) as fast, Contestant(plain, settings) as slow:
        engine = Engine(settings)
        bundle, rounds, total = engine.bundle, [], _WARM_UP + settings.rounds
        for done in range(total):
            progress("Timing steps", done, total)
            rate = matrix_rate(bundle.model.device, bf16=bundle.bf16)
            rounds.append((fast.step_seconds(), slow.step_seconds(), rate))
        peaks = fast.peak_bytes(), slow.peak_bytes()
    own, baseline, rates = zip(*rounds[_WARM_UP:], strict=True)
    ratios = [b / a for a, b in zip(own, baseline, strict=True)]
    limit = operations_per_frame(bundle) * engine.recipe.batch_size / max(rates)
    return {
        "speedup": median(ratios),
        "speedup_range": [min(ratios), max(ratios)],
        "fraction_of_limit": limit / median(own),
        "step_seconds": median(own),
        "baseline_seconds": median(baseline),
        "limit_seconds": limit,
        "matrix_flops": max(rates),
        "peak_bytes": peaks[0],
        "baseline_peak_bytes": peaks[1],
        "manifest": engine.describe(),
    }
