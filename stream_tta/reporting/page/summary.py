"""The parts of the page that are words and figures."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich.table import Table

from stream_tta.evaluator.history import Interval
from stream_tta.evaluator.results import Results
from stream_tta.reporting.cells import adapts, figure, is_measured, protocol
from stream_tta.reporting.tables import harm_lines

Content = dict[str, Any]


def headline(results: Results, intervals: Sequence[Interval]) -> Content:
    """Whether adaptation is helping, in a sentence and a few figures."""
    compared, changed = (sum(getattr(s, n) for s in intervals) for n in ("compared", "changed"))
    drifts = [row["drift"] for row in results["sensors"] if row["drift"] is not None]
    tiles = [
        _error_tile(results, "adapted", "error"),
        _error_tile(results, "frozen", "frozen_error"),
        ("Highest drift" if len(drifts) > 1 else "Drift", figure(max(drifts, default=None), 3)),
        ("Answers changed", f"{changed / compared:.1%}" if compared else "-"),
        ("Frames answered", f"{results['answered']:,}", f"{results['frames']:,} labelled"),
        ("Sensors", f"{len(results['sensors']):,}"),
    ]
    tone, verdict = _verdict(results)
    if harm := harm_lines(results):
        tone, verdict = tone.replace("good", "unknown"), " ".join([verdict, *harm])
    return {"verdict": verdict, "tone": tone, "tiles": tiles}


def _error_tile(results: Results, model: str, key: str) -> tuple[str, ...]:
    if is_measured(results) and results[key] is not None:
        return f"Error, {model}", f"{results[key]:.1f}%"
    if (estimate := results[f"estimated_{key}"]) is None:
        return f"Error, {model}", "-"
    low, high = results[f"estimated_{key}_interval"]
    rough = ", rough" if results["rough"] else ""
    return f"Estimated error, {model}", f"≈ {estimate:.0f}%", f"{low:.0f} to {high:.0f}%{rough}"


def _verdict(results: Results) -> tuple[str, str]:
    """Only labels can say: in an estimate, the adapted model is its own judge."""
    if not adapts(results["manifest"]):
        return "unknown", "The method source adapts nothing: these are the frozen model's answers."
    if not results["frames"]:
        return "unknown", "With no labels, it is unknown whether adapting helps."
    if results["unfair_labels"]:
        return "unknown", "These labels cannot show whether adapting helps."
    if results["gain_interval"] is None:
        return "unknown", "The gain is unknown: the frozen model has not had every frame."
    low, high = results["gain_interval"]
    gap = abs(round(results["error"], 1) - round(results["frozen_error"], 1))  # as a reader would
    if low > 0:
        return "good", f"Adaptation is helping: {gap:.1f} points less error."
    if high < 0:
        return "bad", f"Adaptation is hurting: {gap:.1f} points more error."
    return "unknown", "The labels so far cannot tell adapted from frozen."


def model_of(manifest: Mapping[str, Any]) -> Content:
    known = {"method", "architecture", "mode", "batch_size"} <= manifest.keys()
    selected = manifest.get("selected_blocks", ())
    return {
        "about": f"{manifest['method']} on {manifest['architecture']}, {protocol(manifest)}"
        if known
        else "",
        "blocks": [
            {"name": name, "score": score, "selected": name in selected}
            for name, score in manifest.get("block_scores", {}).items()
            if manifest.get("method", "").partition("+")[0] == "dplot"
        ],
        "manifest": manifest,
    }


def as_plain(table: Table, title: str | None = None) -> Content:
    """One of the terminal's tables, as text."""
    columns = table.columns
    return {
        "title": title or str(table.title),
        "caption": table.caption,
        "headers": [str(column.header).replace("\n", " ") for column in columns],
        "rows": list(zip(*(map(str, column.cells) for column in columns), strict=True)),
        "footer": [str(column.footer) for column in columns] if table.show_footer else None,
    }
