"""A comparison as a report: a curve for each method."""

from collections.abc import Mapping, Sequence
from math import sqrt
from pathlib import Path

from stream_tta.evaluator.estimates import Z
from stream_tta.reporting.cells import subject
from stream_tta.reporting.comparison import Row, comparison_notes, comparison_text, fastest
from stream_tta.reporting.curves import Curves, count_disagreements
from stream_tta.reporting.page.html import write_page
from stream_tta.reporting.page.summary import model_of


def write_comparison(
    rows: Sequence[Row],
    curves: Curves,
    tables: Mapping[str, Sequence[Path]],
    command: str,
    target: Path,
) -> None:
    results, plotted = rows[0].results, [{"name": n, "y": y} for n, y in curves.errors.items()]
    ranked = sorted(rows, key=lambda row: row.results["error"]) if curves.labelled else []
    manifest, frozen = results["manifest"], results["frozen_error"]
    headers, *lines = comparison_text(rows)
    tiles = [(f"Error, {row.method}", f"{row.results['error']:.1f}%") for row in ranked[:3]]
    title = "Error by method" if ranked else "Answers changed by method"
    chart = {
        "axis": "Frames of each sensor",
        "range": curves.span,
        "x": curves.middles,
        "error": plotted if curves.labelled else [],
        "drift": [],
        "changed": [] if curves.labelled else plotted,
        "bands": [{"name": name, "from": start, "to": end} for name, start, end in curves.domains],
        "marks": [],
    }
    manifests = {row.method: row.results["manifest"] for row in rows}
    content = {
        "title": f"Methods compared on {subject(manifest).replace('.toml', '')}",
        "about": f"{manifest['architecture']} on {manifest.get('data') or manifest['footage']}",
        "blocks": max((model_of(one)["blocks"] for one in manifests.values()), key=len),
        "manifest": manifests,
        "command": command,
        "sensor": None,
        "verdict": f"{_verdict(ranked, tables)} {fastest(rows)}",
        "tone": "unknown",
        "tiles": tiles + ([] if frozen is None else [("Error, frozen", f"{frozen:.1f}%")]),
        "notes": comparison_notes(rows),
        "tables": [{"title": title, "headers": headers, "rows": lines}],
        "chart": chart,
        **{name: [] for name in ("troubles", "firing", "warnings", "sensors", "scopes", "sights")},
    }
    write_page(content, target)


def _verdict(ranked: Sequence[Row], tables: Mapping[str, Sequence[Path]]) -> str:
    """By McNemar's test, since all have had the same frames. Chance is that of a single seed."""
    if not ranked:
        return "With no labels, it is unknown which method is best."
    best, level = ranked[0], [ranked[0].method]
    for method, results in ranked[1:]:
        gap = (results["error"] - best.results["error"]) / 100 * results["frames"]
        if gap <= Z * sqrt(1 + count_disagreements(tables[best.method][0], tables[method][0])):
            level.append(method)
    if len(level) > 1:
        return f"{', '.join(level[:-1])} and {level[-1]} tie, as far as these frames can tell."
    return f"{level[0]} has the lowest error."
