"""Results and block scores as tables."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rich.console import Group
from rich.table import Table

from stream_tta.models.manifest import Block
from stream_tta.reporting.cells import (
    adapts,
    error_of,
    estimated,
    figure,
    moment,
    protocol,
    state_of,
    table_of,
    text,
)
from stream_tta.reporting.reliability import batch_warnings, reliability_tables
from stream_tta.snapshots.manifest import describe_dead_letters

_SENSORS_SHOWN = _CLASSES_SHOWN = 20
_CLASSES_NAMED = 5
_LEAST_LABELS = 10
"""Of a domain, for its errors to be shown while some frames have none."""
_OF_ANSWERS = ("error", "degraded")
_SKIPS = {
    "damaged": "Damaged frames skipped",
    "overrun": "Frames skipped to keep up with the camera",
    "outage": "Times that the stream dropped",
}
_ERRORS = ("error", "frozen_error", "rolling_error", "rolling_frozen_error", "estimated_error")


def results_table(results: Mapping[str, Any], last: int | None = None) -> Table:
    """Error by domain, adapted beside frozen. `last` keeps only so many of the latest domains."""

    def cells(row: Mapping[str, Any], errors: Sequence[str]) -> list[str]:
        few = results["frames"] < results["answered"] and row["frames"] < _LEAST_LABELS
        return [f"{row['frames']:,}", *("-" if few else figure(row[key]) for key in errors)]

    kinds = "Error", "Frozen", "Rolling\nerror", "Rolling\nfrozen", "Without\nlabels"
    headers = "Domain", "Severity", "Frames", *(f"{kind}\n%" for kind in kinds)  # in 80 columns
    shown = results["domains"][-last if last else 0 :]
    rows = ([row["domain"], f"{row['severity']:g}", *cells(row, _ERRORS)] for row in shown)
    whole = (error_of(results, model=model).brief for model in ("", "frozen_"))
    footers = ["All", "", f"{results['frames']:,}", *whole]
    return table_of(headers, rows, footers=footers)


def classes_tables(results: Mapping[str, Any], most: int = _CLASSES_SHOWN) -> list[Table]:
    """If they do not all fit, those on which adapting has lost the most frames come first."""
    shown = results["classes"] if len(results["classes"]) <= most else _worst_first(results)
    rows = [
        [one["name"], f"{one['frames']:,}", figure(one["error"]), figure(one["frozen_error"])]
        for one in shown
    ]
    headers = "Class", "Frames", "Error %", "Frozen %"
    return [table_of(headers, rows, title="Error by class", most=most)] if rows else []


def _worst_first(results: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    return sorted(
        results["classes"],
        key=lambda one: (
            not one["harmed"],
            one["frames"] * ((one["frozen_error"] or 0) - one["error"]),
        ),
    )


def harm_lines(results: Mapping[str, Any]) -> list[str]:
    """A sentence, if adapting has clearly made some class worse."""
    harmed = [
        f"{one['name']!r} ({one['error']:.1f}% error, frozen {one['frozen_error']:.1f}%)"
        for one in _worst_first(results)
        if one["harmed"]
    ]
    if (more := len(harmed) - _CLASSES_NAMED) > 0:
        harmed[_CLASSES_NAMED:] = [f"and {more:,} more"]
    return [f"Adaptation is clearly worse on {', '.join(harmed)}."] if harmed else []


def bundles_tables(results: Mapping[str, Any]) -> list[Table]:
    """Only if more than one has answered."""
    rows = [
        [
            *(one["name"] or "-", one["bundle"], f"{one['answered']:,}"),
            *(figure(one["error"]), figure(one["frozen_error"]), estimated(one, "estimated_error")),
        ]
        for one in results["bundles"]
    ]
    headers = "Bundle", "Fingerprint", "Answered", "Error\n%", "Frozen\n%", "Without\nlabels %"
    return [table_of(headers, rows, title="Error by bundle")] if _is_upgraded(results) else []


def _is_upgraded(results: Mapping[str, Any]) -> bool:
    present = results["manifest"].get("bundle_fingerprint")
    return bool(present) and any(one["bundle"] != present for one in results["bundles"])


def results_notes(results: Mapping[str, Any]) -> list[str]:
    """What a reader needs to judge the figures."""
    manifest = results["manifest"]
    lines = []
    if "method" in manifest:
        model = f"{manifest['method']} on {manifest['bundle']}, {protocol(manifest)}"
        pooled = "Other bundles have answered too. Only the table by bundle keeps them apart."
        lines += [f"Now {model}.", pooled] if _is_upgraded(results) else [f"{model}."]
    if manifest.get("shadow"):
        lines.append("Shadow: the frozen answers are published, and the adapted ones only scored.")
    if results["frames"] and results["frames"] == results["answered"]:
        low, high = results["error_interval"]
        lines.append(
            f"On more frames like these, error is {low:.1f} to {high:.1f}%, 19 times in 20."
        )
    elif (own := error_of(results)).value is not None:
        lines.append(f"Estimated error, in per cent: {own}.")
        if results["frames"]:
            lines.append(
                f"{results['coverage']:.1f}% of the predictions have a label, and those stand for "
                f"{results['represented']:.0f}%. Errors by domain and class are of them alone."
            )
        if results["rough"] and own.interval:
            lines.append("Estimates are rough. 'stream-tta prepare --validation' calibrates them.")
    if results["frames"] and results.get("gain_interval") and adapts(manifest):
        low, high = results["gain_interval"]
        lines.append(f"Adapting gains {low:.1f} to {high:.1f} points on frames like these.")
    if unlike := [row["sensor"] for row in results.get("sensors", ()) if row.get("unlike_source")]:
        named = ", ".join(map(repr, unlike[:3])) + (
            f" and {len(unlike) - 3:,} more" * (len(unlike) > 3)
        )
        lines.append(
            f"Unlike the source images, with no new change: {named}. That is no fault by itself, "
            "but look at their frames once."
        )
    for level, scores in results.get("levels", {}).items():
        errors = figure(scores["error"]), figure(scores["frozen_error"])
        lines.append(f"Error at level {level}: {errors[0]}%, frozen {errors[1]}%.")
    if "clean_accuracy" in results:
        lines.append(
            f"Clean accuracy afterwards: {results['clean_accuracy']:.1f}%, "
            f"frozen {results['frozen_clean_accuracy']:.1f}%."
        )
    if {"scenario", "data", "total_frames"} <= manifest.keys():
        scored = f"{results['frames']} of {manifest['total_frames']} frames scored"
        lines.append(f"Scenario {manifest['scenario']} on {manifest['data']}: {scored}.")
    if "footage" in manifest:
        degraded = f"under {manifest['scenario']}" if "scenario" in manifest else "as it is"
        lines.append(f"The footage {manifest['footage']}, {degraded}.")
    if manifest.get("corruptions") == "on the fly":
        lines.append("Corrupted on the fly, with approximated frost: not the official archives.")
    if manifest.get("corruptions") == "simulated":
        lines.append("The faults are plausible, not calibrated. Dropped frames are not scored.")
    if (rate := results["frames_per_second"]) is not None:
        lines.append(f"{rate:,.{0 if rate >= 10 else 2}f} frames a second.")
    counts = {
        "Predictions with no label": results["answered"] - results["frames"],
        "Labels waiting for a prediction": results["waiting_labels"],
        "Labels never matched": results["unmatched_labels"],
        "Labels repeated": results["repeated_labels"],
        "Labels corrected": results["corrected_labels"],
        "Unreadable records": results["bad_records"],
        **{
            what: sum(row["skipped"].get(reason, 0) for row in results["sensors"])
            for reason, what in _SKIPS.items()
        },
    }
    lines += [f"{what}: {count:,}." for what, count in counts.items() if count]
    if aside := [row["sensor"] for row in results["sensors"] if row["state"] == "set_aside"]:
        lines.append(
            f"Sensors set aside to the frozen model, since their method failed: {len(aside)}, "
            f"such as {aside[0]!r}. The log has the error."
        )
    letters = results.get("dead_letters")
    return [*lines, describe_dead_letters(letters)] if letters else lines


def results_warnings(results: Mapping[str, Any]) -> list[str]:
    picked = [repr(row["sensor"]) for row in results["sensors"] if row["picked_labels"]]
    warning = (
        f"The labelled frames of {', '.join(picked[:3])}{' and others' * (len(picked) > 3)} are no "
        "fair sample: the model is plainly more, or less, sure of them than of the rest. They "
        "count only for themselves. Label what 'stream-tta review' draws."
    )
    return [warning] * bool(picked) + batch_warnings(results["manifest"])


def firing_lines(results: Mapping[str, Any]) -> list[str]:
    """How each sensor with an alert is now: first those with no answers, and then the worst."""
    rows, own = {row["sensor"]: row for row in results["sensors"]}, defaultdict(list)
    for alert in results["firing"]:
        own[alert["sensor"]].append(alert)

    def rank(name: str) -> tuple[bool, float]:
        return own[name][-1]["kind"] in _OF_ANSWERS, -(rows[name]["recent_estimated_error"] or 0)

    def line(name: str) -> str:
        if (latest := own[name][-1])["kind"] not in _OF_ANSWERS:
            now = f"{name!r} sends nothing." if latest["kind"] == "silent" else latest["message"]
            return f"Since {moment(latest['time'], results['manifest'])}: {now}"
        row, kinds = rows[name], {one["kind"] for one in own[name]}
        now = f"{error_of(row, 'recent_').brief}% of the latest answers for {name!r} are wrong"
        now += f" (limit {results['error_limit']:g}%)." if "error" in kinds else "."
        now += f" Its frames look {row['diagnosis']}." if row["diagnosis"] else ""
        return f"{now} The alert began at {moment(own[name][0]['time'], results['manifest'])}."

    return list(map(line, sorted(sorted(own.keys() & rows.keys()), key=rank)))


def results_report(results: Mapping[str, Any]) -> Group:
    unknown = "Error is unknown: nothing is scored yet. It takes labels, a worker and an evaluator."
    if results["answered"]:
        unknown = "No frame has a label yet, so errors are estimated, and the gain is unknown."
    head = results_table(results) if results["frames"] else text(unknown)
    sensors = [sensors_table(results)] if results["sensors"] else []
    simulated = (
        reliability_tables(results) if results["frames"] and "reliability" in results else []
    )
    stopped = [one["message"] for one in results["firing"] if one["sensor"] is None]
    firing = [f"ALERT. {line}" for line in (*stopped, *firing_lines(results))]
    if (more := len(firing) - _SENSORS_SHOWN) > 0:
        firing[_SENSORS_SHOWN:] = [f"And {more:,} more alerts."]
    notes = [*results_notes(results), *harm_lines(results), *results_warnings(results), *firing]
    tables = *bundles_tables(results), head, *classes_tables(results), *sensors, *simulated
    return Group(*tables, *map(text, notes))


def sensors_table(results: Mapping[str, Any]) -> Group:
    """The sensors that are doing worst: what is wrong, their errors, and what adapting does."""
    ranked = sorted(
        results["sensors"],
        key=lambda row: (row["state"] != "unreadable", -(row["recent_estimated_error"] or 0)),
    )

    def table(headers: Sequence[str], cells: Callable[[Any], Sequence[object]]) -> Table:
        rows = ([row["sensor"], *cells(row)] for row in ranked)
        return table_of(["Sensor", *headers], rows, most=_SENSORS_SHOWN)

    tables = [
        table(
            ("State", "Looks", "Answered", "Drift", "Health", "Rollbacks"),
            lambda row: [
                *(state_of(row, results), row["diagnosis"] or "-", f"{row['answered']:,}"),
                *(figure(row["drift"], 3), figure(row["health"], 2), row["rollbacks"]),
            ],
        ),
        table(
            ("Labelled %", "Error %", "Recent error %"),
            lambda row: [figure(row["coverage"]), error_of(row), error_of(row, "recent_")],
        ),
    ]
    if any(row["condition"] is not None for row in ranked):
        tables.append(
            table(
                ("Level", "Frozen\nerror %", "Answers\nchanged %", "Frozen\nweight", "Condition"),
                lambda row: [
                    *(
                        row["level"] or "-",
                        error_of(row, model="frozen_").brief,
                        figure(row["changed"]),
                    ),
                    *(figure(row["frozen_weight"], 2), figure(row["condition"], 0)),
                ],
            )
        )
    return Group(*tables)


def blocks_table(blocks: Sequence[Block]) -> Table:
    rows = (
        (one.name, figure(one.similarity, 7), figure(one.score, 2), "yes" if one.selected else "no")
        for one in blocks
    )
    return table_of(("Block", "Similarity", "Score", "Selected"), rows)


def snapshots_table(snapshots: Sequence[Mapping[str, Any]]) -> Table:
    def cells(entry: Mapping[str, Any]) -> Sequence[object]:
        if not entry["complete"]:
            return entry["partition"], entry["offset"] or "-", "damaged"
        facts = entry["created"], len(entry["sensors"]), f"{entry['bytes'] / 1e6:.1f}"
        return entry["partition"], entry["offset"], *facts, entry["settings"]["method"]

    headers = ("Partition", "Offset", "Created", "Sensors", "MB", "Method")
    return table_of(headers, map(cells, snapshots))
