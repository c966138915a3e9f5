"""Several methods and seeds on identical frames."""

import json
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from stream_tta import paper
from stream_tta.adaptation.state import SET_ASIDE
from stream_tta.errors import UsageError, brief
from stream_tta.evaluator.results import Results
from stream_tta.experiments.averaging import average_runs
from stream_tta.experiments.trial import RESULTS, Trial, write_results
from stream_tta.experiments.unfinished import PREDICTIONS
from stream_tta.files import staged_folder
from stream_tta.methods.choice import expand, find_method
from stream_tta.reporting.cells import subject
from stream_tta.reporting.comparison import Row, write_tables
from stream_tta.reporting.curves import plot_errors, read_curves
from stream_tta.reporting.page.comparison import write_comparison
from stream_tta.reporting.page.html import REPORT
from stream_tta.settings import flag
from stream_tta.settings.base import as_command
from stream_tta.settings.stream import ExperimentSettings, TrialSettings

log = logging.getLogger(__name__)

_INCIDENTAL = {
    "bundle",
    "data",
    "footage",
    "labels",
    "clean",
    "device",
    "threads",
    "torch",
    "stream_tta",
}
"""What may differ between the runs of one comparison."""


class _Run(NamedTuple):
    settings: TrialSettings
    out: Path


def compare_methods(
    settings: ExperimentSettings,
    methods: Sequence[str],
    seeds: Sequence[int],
    out: Path,
    watch: Callable[[Results], None] | None,
) -> dict[str, Results]:
    common = settings.model_dump(
        include=set(ExperimentSettings.model_fields) - {"seed"}, exclude_unset=True
    )
    plan = {
        method: [
            _Run(TrialSettings(**common, method=method, seed=seed), _folder(out, method, seed))
            for seed in seeds
        ]
        for method in dict.fromkeys(find_method(name).name for name in expand(methods))
    }
    # A method that cannot run is named now, and not after hours of the others.
    departures = {method: _check(runs) for method, runs in plan.items()}

    # Seed by seed, so that what is finished at any time can be compared.
    pending = [run for runs in zip(*plan.values(), strict=True) for run in runs if not _read(run)]
    for number, (given, folder) in enumerate(pending, start=1):
        log.info("Run %d of %d: %s, seed %d.", number, len(pending), given.method, given.seed)
        if _has_failed(Trial(given).play(folder, watch)):
            raise UsageError(
                f"The method {given.method} has failed, as logged above, so its answers are the "
                "frozen model's. Mend it, or leave it out. The finished runs are kept."
            )

    averages: dict[str, Results] = {}
    for method, runs in plan.items():
        average = average_runs([results for run in runs if (results := _read(run))])
        if average["error"] is None and settings.labels:
            raise UsageError(f"No row of {settings.labels} belongs to a frame. Correct them.")
        published = {} if departures[method] else paper.figures_for(average["manifest"])
        averages[method] = average | {"published": published, "departure": departures[method]}
        with staged_folder(runs[0].out.parent) as scratch:
            write_results(averages[method], scratch)
    with staged_folder(out) as scratch:
        rows = [Row(*item) for item in averages.items()]
        write_tables(rows, scratch)
        tables = {method: [run.out / PREDICTIONS for run in runs] for method, runs in plan.items()}
        curves = read_curves(tables, about := rows[0].results["manifest"])
        plot_errors(curves, f"{subject(about)}, {about['architecture']}", scratch / "error.png")
        write_comparison(
            rows,
            curves,
            tables,
            as_command("compare", settings, out=f"{out}-again"),
            scratch / REPORT,
        )
    return averages


def _folder(out: Path, method: str, seed: int) -> Path:
    return out / method.replace(":", "-") / f"seed-{seed}"


def _check(runs: Sequence[_Run]) -> str | None:
    """Refuse to mix one method's runs with others. Returns how they depart from the paper's."""
    trial = Trial(runs[0].settings)
    if trial.stream.endless:
        raise UsageError("Each method needs the same frames. Record the stream, and give the file.")
    if not (trial.stream.labelled or trial.factory.settings.frozen):
        raise UsageError("There is nothing to compare by. Give --labels, or leave out --no-frozen.")
    wanted: dict[str, Any] = json.loads(json.dumps(trial.describe()))
    keys = (wanted.keys() | {"clean_sha256", "from"}) - _INCIDENTAL - {"seed", "method_seed"}
    if wanted["mode"] == "batch":
        keys -= {"class_prior"}  # which decides nothing there
    for run in runs:
        if results := _read(run):
            made = results["manifest"]
            if key := next((k for k in sorted(keys) if made.get(k) != wanted.get(k)), None):
                what = flag(key) if key in TrialSettings.model_fields else key
                raise UsageError(
                    f"{run.out} holds a run whose {what} is {made.get(key)}, "
                    f"not {wanted.get(key)}. Use the same settings, or give --out another folder."
                )
    return paper.departure(wanted, trial.factory.bundle.manifest)


def _read(run: _Run) -> Results | None:
    """The results of a run that is finished."""
    if not all((run.out / name).is_file() for name in (RESULTS, PREDICTIONS)):
        return None
    try:
        results: Results = json.loads((run.out / RESULTS).read_bytes())
        if not (isinstance(results, dict) and {"manifest", "domains", "error"} <= results.keys()):
            raise ValueError("it holds no results")
    except (OSError, ValueError) as error:
        raise UsageError(
            f"Cannot read {run.out / RESULTS}: {brief(error)}. Delete it, to repeat that run."
        ) from error
    return None if _has_failed(results) else results


def _has_failed(results: Results) -> bool:
    return any(sensor.get("state") == SET_ASIDE for sensor in results.get("sensors", ()))
