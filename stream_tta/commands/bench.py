import json
from contextlib import closing
from typing import Any

from pydantic import Field

from stream_tta.commands import AsJson
from stream_tta.errors import UsageError
from stream_tta.progress import OnProgress, silent
from stream_tta.reporting.speed import fleet_report, speed_report
from stream_tta.reporting.terminal import TerminalView, show
from stream_tta.settings import ModelSettings
from stream_tta.settings.worker import FLEET_STEP_SIZE

_LONGEST_CYCLE = 100_000


class BenchSettings(ModelSettings):
    data: str = "sample"
    """Clean images for the frames. Only live mode's speed depends on what they show."""
    rounds: int = Field(default=7, ge=1, le=1000)
    """Timed steps of each kind, after two to warm up."""
    sensor_rate: float = Field(default=5, gt=0)
    """Frames a second from one sensor."""
    sensors: int | None = Field(default=None, ge=1, le=10_000)
    """Measure so many live sensors at each level, in place of the step and one sensor."""


def bench(settings: BenchSettings, progress: OnProgress = silent) -> dict[str, Any]:
    from stream_tta.speed.contestants import compare_steps
    from stream_tta.speed.fleet import LEVELS, Fleet, measure_level
    from stream_tta.speed.frozen import frozen_rate
    from stream_tta.speed.workload import Workload

    if (settings.batch_size or 200) * settings.adapt_every > _LONGEST_CYCLE:
        raise UsageError(
            f"bench plays whole cycles, of up to {_LONGEST_CYCLE:,} frames. Lower --adapt-every."
        )
    work = Workload(settings, settings.data, settings.cache)
    if count := settings.sensors:
        if settings.mode != "live":
            raise UsageError("--sensors measures live mode's levels. Add --mode live.")
        if "step_size" not in settings.model_fields_set:  # as a worker's
            work = work._replace(
                settings=settings.model_copy(update={"step_size": FLEET_STEP_SIZE})
            )
        levels = [measure_level(work, one, count, settings.sensor_rate, progress) for one in LEVELS]
        progress("Running the frozen model", 0, 1)
        rows = min(count, work.settings.step_size)
        return {
            **settings.model_dump(include={"sensors", "sensor_rate", "method"}),
            "levels": levels,
            "frozen_batch_size": rows,
            "frozen_frames_per_second": frozen_rate(work, rows, decoding=True),
        }
    # The step is always the paper's. The other settings are the sensor's.
    paper = {"method": "dplot", "mode": "batch", "window": None}
    papers = work._replace(settings=settings.model_copy(update=paper))
    found = compare_steps(papers, settings.rounds, progress)
    progress("Running a sensor", 0, 1)
    sensor = settings.model_dump(include={"method", "mode", "adapt_every", "sensor_rate"})
    with closing(Fleet(work, "learning", 1, settings.sensor_rate)) as alone:
        found |= {"sensor": sensor} | alone.throughput()
    found["sensors"] = int(found["frames_per_second"] / settings.sensor_rate)
    if settings.mode == "live":
        progress("Running the frozen model", 0, 1)
        found["live_frames_per_second"] = found["frames_per_second"]
        found["frozen_frames_per_second"] = frozen_rate(work)
    return found


def main(settings: BenchSettings, *, as_json: AsJson = False) -> None:
    with TerminalView() as view:
        measured = bench(settings, view.progress)
    report = fleet_report if settings.sensors else speed_report
    show(json.dumps(measured, indent=2) if as_json else report(measured))
