"""Results and block scores as tables."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from stream_tta.dashboard.cells import figure, protocol, text
from stream_tta.dashboard.reliability import reliability_tables
from stream_tta.models.manifest import Block

_SENSORS_SHOWN = 20
_ERRORS = ("error", "frozen_error", "rolling_error", "rolling_frozen_error")


def results_table(results: Mapping[str, Any], last: int | None = None) -> Table:
    """Error by domain, adapted beside frozen. `last` keeps only so many of the latest domains."""
    table = Table(box=box.SIMPLE, show_footer=True, pad_edge=False, collapse_padding=True)
    table.add_column("Domain", "All", overflow="fold")
    footers = [
        "",
        f"{results['frames']:,}",
        *(figure(results[key]) for key in _ERRORS[:2]),
        "",
        "",
    ]
    headers = ("Severity", "Frames", "Error %", "Frozen %", "Rolling\nerror %", "Rolling\nfrozen %")
    for header, footer in zip(headers, footers, strict=True):
        table.add_column(header, footer, justify="right")
    for row in results["domains"][-last if last else 0 :]:
        figures = (figure(row[key]) for key in _ERRORS)
        table.add_row(text(row["domain"]), f"{row['severity']:g}", f"{row['frames']:,}", *figures)
    return table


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
    }
    return lines + [f"{what}: {count:,}." for what, count in counts.items() if count]


def results_report(results: Mapping[str, Any]) -> Group:
    head = (
        results_table(results)
        if results["frames"]
        else Text(
            "Error is unknown: nothing is scored yet. That takes labels, a worker and an evaluator."
        )
    )
    sensors = [sensors_table(results["sensors"])] if results["sensors"] else []
    simulated = (
        reliability_tables(results) if results["frames"] and "reliability" in results else []
    )
    return Group(head, *sensors, *simulated, *map(text, results_notes(results)))


def sensors_table(sensors: Sequence[Mapping[str, Any]]) -> Table:
    """The sensors that have drifted furthest."""
    shown = sorted(sensors, key=lambda sensor: -(sensor["drift"] or 0))[:_SENSORS_SHOWN]
    more = f"and {len(sensors) - len(shown)} more" if len(sensors) > len(shown) else None
    table = Table(box=box.SIMPLE, pad_edge=False, collapse_padding=True, caption=more)
    table.add_column("Sensor", overflow="fold")
    for header in ("State", "Answered", "Labelled %", "Error %", "Drift", "Health", "Rollbacks"):
        table.add_column(header, justify="right")
    for row in shown:
        table.add_row(
            text(row["sensor"]),
            text(row["state"]),
            f"{row['answered']:,}",
            figure(row["coverage"]),
            "unknown" if row["error"] is None else figure(row["error"]),
            figure(row["drift"], 3),
            figure(row["health"], 2),
            str(row["rollbacks"]),
        )
    return table


def blocks_table(blocks: Sequence[Block]) -> Table:
    table = Table("Block", "Similarity", "Score", "Selected", box=box.SIMPLE, pad_edge=False)
    for block in blocks:
        figures = figure(block.similarity, 7), figure(block.score, 2)
        table.add_row(text(block.name), *figures, "yes" if block.selected else "no")
    return table


def snapshots_table(snapshots: Sequence[Mapping[str, Any]]) -> Table:
    headers = ("Partition", "Offset", "Created", "Sensors", "MB", "Method")
    table = Table(*headers, box=box.SIMPLE, pad_edge=False)
    for entry in snapshots:
        if entry["complete"]:
            facts = entry["created"], len(entry["sensors"]), f"{entry['bytes'] / 1e6:.1f}"
            cells = [entry["offset"], *facts, entry["settings"]["method"]]
        else:
            cells = [entry["offset"] or "-", "damaged"]
        table.add_row(*(text(str(cell)) for cell in (entry["partition"], *cells)))
    return table
