"""The results of one method's runs, averaged over their seeds."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean, mean, stdev
from typing import Any

from stream_tta.evaluator.results import VERSION, Results

_MEASURES = ("error", "frozen_error", "clean_accuracy", "frozen_clean_accuracy")


def average_runs(runs: Sequence[Results]) -> Results:
    """`frames` are one run's. A `spread` is a sample's standard deviation, and None for one run."""
    first = runs[0]
    by_domain = defaultdict(list)  # a simulation's seeds need not all reach the same ones
    for domain in (domain for run in runs for domain in run["domains"]):
        by_domain[domain["domain"], domain["severity"]].append(domain)
    levels = {
        level: _averages([run["levels"][level] for run in runs])
        for level in first.get("levels", ())
    }
    return {
        "version": VERSION,
        **_averages(runs),
        "frames_per_second": mean(run["frames_per_second"] for run in runs),
        "domains": [
            {"domain": domain, "severity": severity, **_averages(scores)}
            for (domain, severity), scores in by_domain.items()
        ],
        **({"levels": levels} if levels else {}),
        "classes": _average_classes(runs),
        **(_without_labels(runs) if "footage" in first["manifest"] else {}),
        "seeds": [run["manifest"]["seed"] for run in runs],
        "manifest": first["manifest"],
    }


def _average_classes(runs: Sequence[Results]) -> list[dict[str, Any]]:
    """One is `harmed` if it is in most runs. Those of earlier releases have no classes."""
    by_label = defaultdict(list)
    for one in (one for run in runs for one in run.get("classes", ())):
        by_label[one["label"]].append(one)
    return [
        own[0] | _averages(own) | {"harmed": 2 * sum(one["harmed"] for one in own) > len(own)}
        for _, own in sorted(by_label.items())
    ]


def _without_labels(runs: Sequence[Results]) -> dict[str, float | None]:
    """The share of answers changed, and the latest drift, over sensors weighed by their frames."""
    sensors, found = [sensor for run in runs for sensor in run["sensors"]], {}
    for name in ("changed", "drift"):
        known = [(one[name], one["answered"]) for one in sensors if one[name] is not None]
        found[name] = fmean(*zip(*known, strict=True)) if known else None
    return found


def _averages(scores: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    errors = [score["error"] for score in scores]
    return {
        "frames": scores[0]["frames"],
        **{
            name: None if scores[0][name] is None else mean(score[name] for score in scores)
            for name in _MEASURES
            if name in scores[0]
        },
        "spread": stdev(errors) if len(errors) > 1 and None not in errors else None,
    }
