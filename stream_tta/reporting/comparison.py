"""A comparison of methods, laid out like the paper's tables: in a terminal, Markdown and CSV."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from rich.console import Console

from stream_tta.corruptions import BENCHMARK
from stream_tta.durations import show_duration
from stream_tta.reporting.cells import for_spreadsheet, protocol, subject, table_of, text
from stream_tta.reporting.reliability import batch_warnings
from stream_tta.reporting.tables import harm_lines

_SHORT = {"gaussian_noise": "gauss", "brightness": "bright", "pixelate": "pixel"}
_PAPER = " (paper)"
_PAPER_COLUMNS = {"as captioned": "levels 1-5"}
_OWN_COLUMNS = ("method", "mean", "spread", "clean accuracy", "changed", "frames/s")

Cells = dict[str, float | None]


class Row(NamedTuple):
    method: str
    results: Mapping[str, Any]
    """Averaged over the seeds."""


def _cells(results: Mapping[str, Any]) -> Cells:
    cells: Cells = {}
    if "levels" in results:
        for heading, level in (("levels 1-5", "1-5"), ("level 5", "5")):
            scores = results["levels"][level]
            cells |= {heading: scores["error"], f"{heading} spread": scores["spread"]}
    elif results["error"] is not None:
        # A simulation has a domain at several severities.
        domains = defaultdict(list)
        for domain in results["domains"]:
            domains[domain["domain"]].append((domain["error"], domain["frames"]))
        for name in sorted(domains, key=[*BENCHMARK, *domains].index):
            errors, frames = zip(*domains[name], strict=True)
            column = f"domain {name}" if name in _OWN_COLUMNS else name
            cells[column] = fmean(errors, frames) if len(errors) > 1 else errors[0]
        cells |= {"mean": results["error"], "spread": results["spread"]}
    if "changed" in results:
        cells["changed"] = results["changed"]
    if "clean_accuracy" in results:
        cells["clean accuracy"] = results["clean_accuracy"]
    return cells | {"frames/s": results["frames_per_second"]}


def _grid(rows: Iterable[Row]) -> tuple[list[str], dict[str, Cells]]:
    """The columns, and each line's cells. The paper's line follows ours."""
    lines: dict[str, Cells] = {}
    for method, results in rows:
        lines[method] = _cells(results)
        if published := results["published"]:
            lines[method + _PAPER] = {_PAPER_COLUMNS.get(k, k): v for k, v in published.items()}
    return list(next(iter(lines.values()))), lines


def _heading(column: str) -> str:
    if column in BENCHMARK:
        return _SHORT.get(column, column.partition("_")[0])
    return "±" if column.endswith("spread") else column


def _figure(value: float | None) -> str:
    return "" if value is None else f"{value:.1f}"


def fastest(rows: Sequence[Row]) -> str:
    method, results = max(rows, key=lambda row: row.results["frames_per_second"])
    return f"{method} is the fastest, at {results['frames_per_second']:,.1f} frames a second."


def comparison_notes(rows: Sequence[Row]) -> list[str]:
    results, manifest = rows[0].results, rows[0].results["manifest"]
    seeds = ", ".join(map(str, results["seeds"]))
    size = (
        "" if "simulation" in manifest else f"{manifest.get('per_segment', 0):,} images a segment, "
    )
    if "footage" in manifest:
        size = f"{results['frames']:,} labelled frames, "
    start = f" from {show_duration(manifest['from'])}" if "from" in manifest else ""
    notes = [
        f"{'Error in' if results['frames'] else 'In'} per cent: {subject(manifest)}{start}, "
        f"{size}{protocol(manifest)}, "
        + (
            f"the mean and standard deviation (±) over seeds {seeds}."
            if len(results["seeds"]) > 1
            else f"seed {seeds}. A spread (±) needs several --seeds."
        ),
        "Frames a second include making the frames"
        + (" and the frozen model's answers." if manifest["frozen"] else "."),
    ]
    notes += [fastest(rows)] * (len(rows) > 1)
    if results.get("changed") is not None:
        notes.append("Changed is the share of all answers that are not the frozen model's.")
    if results.get("drift") is not None:
        notes.append(f"The drift at the end is {results['drift']:.3f}, whatever the method.")
    if "simulation" in manifest:
        notes.append("The mean is over all frames, of which the columns have unequal shares.")
    if "clean" in manifest:
        notes.append(f"Clean accuracy is on {manifest['clean']}, after the stream.")
    notes += [f"{method}: {line}" for method, own in rows for line in harm_lines(own)]
    notes += batch_warnings(manifest)
    for reason in dict.fromkeys(row.results["departure"] for row in rows if "data" in manifest):
        methods = [row.method for row in rows if row.results["departure"] == reason]
        whose = "" if len(methods) == len(rows) else f" for {', '.join(methods)}"
        notes += [f"No published figure is shown{whose}: {reason}."] if reason else []
    if any(row.results["published"] for row in rows):
        notes.append(
            "RobustBench publishes no checksums: the cache's weights are taken as its own."
        )
    if any("as captioned" in row.results["published"] for row in rows):
        notes.append("The paper captions its figures levels 1-5, but its source row is level 5's.")
    return notes


def comparison_text(rows: Sequence[Row]) -> list[list[str]]:
    """The headers, and then each line's cells."""
    columns, lines = _grid(rows)
    body = ([m, *(_figure(cells.get(c)) for c in columns)] for m, cells in lines.items())
    return [["Method", *map(_heading, columns)], *body]


def write_tables(rows: Sequence[Row], folder: Path) -> None:
    columns, lines = _grid(rows)
    with (folder / "table.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["method", *map(for_spreadsheet, columns)])
        writer.writerows([method, *map(cells.get, columns)] for method, cells in lines.items())
    headers, *body = comparison_text(rows)
    headers = [re.sub(r"([\\`*<\[|])", r"\\\1", text(header).plain) for header in headers]
    marked = [headers, ["---", *["--:"] * len(columns)], *([f"`{m}`", *rest] for m, *rest in body)]
    table = "".join(f"| {' | '.join(line)} |\n" for line in marked)
    (folder / "table.md").write_text(f"{table}\n{' '.join(comparison_notes(rows))}\n", "utf-8")


def print_comparison(rows: Sequence[Row], console: Console) -> None:
    """A table too wide for the terminal goes on beneath itself, so that no figure is cut."""
    methods, *columns = zip(*comparison_text(rows), strict=True)
    used = names = min(max(map(len, methods)), console.width // 2)
    parts = [[methods]]
    for column in columns:
        width = 2 + max(map(len, column))
        if len(parts[-1]) > 1 and used + width > console.width - 2:
            parts, used = [*parts, [methods]], names
        parts[-1].append(column)
        used += width
    for part in parts:
        headers, *body = zip(*part, strict=True)
        table = table_of(headers, body)
        table.columns[0].width = names
        console.print(table)
    console.print(*map(text, comparison_notes(rows)), sep="\n")
