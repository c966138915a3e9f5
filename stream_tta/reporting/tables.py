"""Results and block scores as tables."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich.console import Group
from rich.table import Table

from stream_tta.models.manifest import Block
from stream_tta.reporting.cells import figure, protocol, table_of, text
from stream_tta.reporting.reliability import batch_warnings, reliability_tables
from stream_tta.snapshots.manifest import describe_dead_letters

_SENSORS_SHOWN = 20
_SKIPS = {
    "damaged": "Damaged frames skipped",
    "overrun": "Frames skipped to keep up with the camera",
    "outage": "Times that the stream dropped",
}
_ERRORS = ("error", "frozen_error", "rolling_error", "rolling_frozen_error")


def results_table(results: Mapping[str, Any], last: int | None = None) -> Table:
    """Error by domain, adapted beside frozen. `last` keeps only so many of the latest domains."""

    def cells(row: Mapping[str, Any], errors: Sequence[str]) -> list[str]:
        return [f"{row['frames']:,}", *(figure(row[key]) for key in errors)]

    headers = ("Severity", "Frames", "Error %", "Frozen %", "Rolling\nerror %", "Rolling\nfrozen %")
    shown = results["domains"][-last if last else 0 :]
    rows = ([row["domain"], f"{row['severity']:g}", *cells(row, _ERRORS)] for row in shown)
    return table_of(["Domain", *headers], rows, footers=["All", "", *cells(results, _ERRORS[:2])])


def results_notes(results: Mapping[str, Any]) -> list[str]:
    """What a reader needs to judge the figures."""
    manifest = results["manifest"]
    lines = []
    if "method" in manifest:
        lines.append(f"{manifest['method']} on {manifest['bundle']}, {protocol(manifest)}.")
    if manifest.get("shadow"):
        lines.append("Shadow: the frozen answers are published, and the adapted ones only scored.")
    if results["frames"]:
        low, high = results["error_interval"]
        lines.append(
            f"Error is {low:.1f} to {high:.1f}% with 95% confidence. "
            f"{results['coverage']:.1f}% of the predictions have a label."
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
    if results["frames_per_second"] is not None:
        lines.append(f"{results['frames_per_second']:,.0f} frames a second.")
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


def results_report(results: Mapping[str, Any]) -> Group:
    unknown = "Error is unknown: nothing is scored yet. It takes labels, a worker and an evaluator."
    if results["answered"]:
        unknown = "Error is unknown, since no frame has a label yet. Drift needs none."
    head = results_table(results) if results["frames"] else text(unknown)
    sensors = [sensors_table(results["sensors"])] if results["sensors"] else []
    simulated = (
        reliability_tables(results) if results["frames"] and "reliability" in results else []
    )
    notes = [*results_notes(results), *batch_warnings(results["manifest"])]
    return Group(head, *sensors, *simulated, *map(text, notes))


def sensors_table(sensors: Sequence[Mapping[str, Any]]) -> Group:
    """The sensors that have drifted furthest: their scores, and what adapting does to them."""
    ranked = sorted(sensors, key=lambda sensor: -(sensor["drift"] or 0))
    headers = ("State", "Answered", "Labelled %", "Error %", "Drift", "Health", "Rollbacks")
    rows = (
        [
            *(row["sensor"], row["state"].replace("frozen", "paused"), f"{row['answered']:,}"),
            *(figure(row["coverage"]), "unknown" if row["error"] is None else figure(row["error"])),
            *(figure(row["drift"], 3), figure(row["health"], 2), row["rollbacks"]),
        ]
        for row in ranked
    )
    tables = [table_of(["Sensor", *headers], rows, most=_SENSORS_SHOWN)]
    if live := [row for row in ranked if row["condition"] is not None]:
        columns = ("Sensor", "Frozen error %", "Answers changed %", "Frozen weight", "Condition")
        rows = (
            [
                *(row["sensor"], figure(row["frozen_error"]), figure(row["changed"])),
                *(figure(row["frozen_weight"], 2), row["condition"]),
            ]
            for row in live
        )
        tables.append(table_of(columns, rows, most=_SENSORS_SHOWN))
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
