"""The parts of the page that are words and figures."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich.table import Table

from stream_tta.evaluator.history import History
from stream_tta.evaluator.results import Results
from stream_tta.reporting.cells import protocol

Content = dict[str, Any]


def headline(results: Results, histories: Sequence[History]) -> Content:
    """Whether adaptation is helping, in a sentence and four figures."""
    error, frozen, sensors = results["error"], results["frozen_error"], results["sensors"]
    volume = [("Frames answered", f"{results['answered']:,}"), ("Sensors", f"{len(sensors):,}")]
    intervals = [s for history in histories for own in history.sensors.values() for s in own]
    if error is None:
        compared, changed = (sum(getattr(s, n) for s in intervals) for n in ("compared", "changed"))
        drifts = [row["drift"] for row in sensors if row["drift"] is not None]
        tiles = [
            ("Highest drift", f"{max(drifts):.3f}" if drifts else "-"),
            ("Answers changed by adapting", f"{changed / compared:.1%}" if compared else "-"),
        ]
        verdict = "With no labels the error is unknown. Drift shows which sensors are degrading."
        return {"verdict": verdict, "tone": "unknown", "tiles": tiles + volume}
    tiles = [
        ("Error, adapted", f"{error:.1f}%"),
        ("Error, frozen", "-" if frozen is None else f"{frozen:.1f}%"),
    ]
    gap = f"{abs(round(error, 1) - round(frozen or 0, 1)):.1f}"  # as a reader would subtract
    if frozen is None or any(s.frozen_frames < s.frames for s in intervals):
        tone, verdict = "unknown", "The gain is unknown: the frozen model has not had every frame."
    elif results["error_interval"][1] < results["frozen_error_interval"][0]:
        tone, verdict = "good", f"Adaptation is helping: {gap} points less error."
    elif results["error_interval"][0] > results["frozen_error_interval"][1]:
        tone, verdict = "bad", f"Adaptation is hurting: {gap} points more error."
    else:
        tone, verdict = "unknown", "The labels so far cannot tell adapted from frozen."
    return {"verdict": verdict, "tone": tone, "tiles": tiles + volume}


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
