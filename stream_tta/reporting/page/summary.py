"""The parts of the page that are words and figures."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich.table import Table

from stream_tta.evaluator.history import Interval
from stream_tta.evaluator.results import Results
from stream_tta.reporting.cells import adapts, error_of, figure, protocol
from stream_tta.reporting.tables import harm_lines

Content = dict[str, Any]


def headline(results: Results, intervals: Sequence[Interval]) -> Content:
    """Whether adaptation is helping, in a sentence and a few figures."""
    compared, changed = (sum(getattr(s, n) for s in intervals) for n in ("compared", "changed"))
    drifts = [row["drift"] for row in results["sensors"] if row["drift"] is not None]
    means = [one.drift / one.drift_frames for one in intervals if one.drift_frames]
    now, highest = (figure(max(own, default=None), 3) for own in (drifts, [*drifts, *means]))
    drift = ("Highest drift", highest, f"now {now}"), ("Drift", now, f"highest {highest}")
    tiles = [
        _error_tile(results, "adapted", ""),
        _error_tile(results, "frozen", "frozen_"),
        drift[len(drifts) < 2] if drifts else ("Drift", "-"),
        ("Answers changed", f"{changed / compared:.1%}" if compared else "-"),
        ("Frames answered", f"{results['answered']:,}", f"{results['frames']:,} labelled"),
        ("Sensors", f"{len(results['sensors']):,}"),
    ]
    tone, verdict = _verdict(results)
    if harm := harm_lines(results):
        tone, verdict = tone.replace("good", "unknown"), " ".join([verdict, *harm])
    return {"verdict": verdict, "tone": tone, "tiles": tiles}


def _error_tile(results: Results, name: str, model: str) -> tuple[str, ...]:
    if (own := error_of(results, model=model)).value is None:
        return f"Error, {name}", "-", *["it takes labels"] * bool(results["answered"])
    if not own.interval:
        return f"Error, {name}", f"{own.brief}%"
    aside = ", ".join([f"{own.span}%"] * bool(own.span) + ["rough"] * results["rough"])
    return f"Estimated error, {name}", f"{own.brief}%", aside


def _verdict(results: Results) -> tuple[str, str]:
    """Only labels can say: in an estimate, the adapted model is its own judge."""
    if not adapts(results["manifest"]):
        return "unknown", "The method source adapts nothing: these are the frozen model's answers."
    if not results["frames"]:
        return "unknown", "With no labels, it is unknown whether adapting helps."
    if results["gain_interval"] is None:
        return "unknown", "The gain is unknown: the frozen model has not had every frame."
    (low, high), ours, theirs = (
        results["gain_interval"],
        *(error_of(results, "", m) for m in ("", "frozen_")),
    )
    gap = f"{abs(results['gain']):.1f}"
    if ours.value is not None and theirs.value is not None:
        if not (ours.interval or theirs.interval):  # as a reader would subtract the tiles
            gap = f"{abs(round(ours.value, 1) - round(theirs.value, 1)):.1f}"
        elif not results["gain_is_exact"]:
            gap = f"about {abs(results['gain']):.0f}"
    if low > 0:
        return "good", f"Adaptation is helping: {gap} points less error."
    if high < 0:
        return "bad", f"Adaptation is hurting: {gap} points more error."
    verdict = "The labels so far cannot tell adapted from frozen."
    if results["gain_is_exact"]:
        return "unknown", f"{verdict} That takes more frames."
    return "unknown", f"{verdict} More of them, on frames where the two differ, would."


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
