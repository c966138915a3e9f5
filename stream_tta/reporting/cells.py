"""Tables, and what goes into their cells. Users' names go in as text, never as markup."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from rich import box
from rich.table import Table
from rich.text import Text

from stream_tta.durations import show_duration
from stream_tta.evaluator.results import MOST_FRAMES, TELLING_LABELS
from stream_tta.scenarios.catalogue import FRAME_INTERVAL

_NARROW = 6
"""Points: the widest interval of an error that is shown as measured."""


def figure(value: float | None, decimals: int = 1) -> str:
    return "-" if value is None else f"{value:.{decimals}f}"


def estimated(row: Mapping[str, Any], key: str) -> str:
    """With its interval."""
    if row[key] is None:
        return "-"
    return str(ErrorFigure(row[key], row[f"{key}_interval"])).removeprefix("≈ ")


class ErrorFigure(NamedTuple):
    """An error in per cent, as every tile, row and banner shows it."""

    value: float | None
    interval: Sequence[float] | None = None
    """None if it is measured."""

    @property
    def brief(self) -> str:
        return f"≈ {self.value:.0f}" if self.interval else figure(self.value)

    @property
    def span(self) -> str:
        low, high = map(round, self.interval or (0, 0))
        return f"{low} to {high}" if low < high else ""

    def __str__(self) -> str:
        return f"{self.brief} ({self.span})" if self.span else self.brief


def error_of(row: Mapping[str, Any], when: str = "", model: str = "") -> ErrorFigure:
    """`when` may be recent_, and `model` frozen_. That one is known only from labels."""
    key, labels = f"{when}estimated_{model}error", row[f"{when}frames"]
    if labels and (row[key] is None or row["frames"] == row["answered"]):
        return ErrorFigure(row[f"{when}{model}error"])
    labelled = labels >= TELLING_LABELS and row["represented"] >= 100 * MOST_FRAMES
    if row[key] is None or (model and not (labelled or row["gain_is_exact"])):
        return ErrorFigure(None)
    low, high = interval = row[f"{key}_interval"]
    narrow = high - low < (_NARROW if labelled else 0.1 * bool(labels))
    return ErrorFigure(row[key], None if narrow else interval)


def adapts(manifest: Mapping[str, Any]) -> bool:
    return manifest.get("method") != "source"


def state_of(row: Mapping[str, Any], results: Mapping[str, Any]) -> str:
    """A sensor's, in a reader's word."""
    if any((one["kind"], one["sensor"]) == ("silent", row["sensor"]) for one in results["firing"]):
        return "silent"
    idle = "adapting" if adapts(results["manifest"]) else "answering"
    words = {"frozen": "paused", "set_aside": "set aside", "adapting": idle}
    return words.get(state := str(row["state"]), state)


def is_clock(time: float) -> bool:
    """Whether it is taken for milliseconds since 1970: from 1973 on."""
    return 1e11 < time < 1e14


def counts_frames(manifest: Mapping[str, Any]) -> bool:
    """Whether its times only stand for the frames' numbers."""
    return "scenario" in manifest and "simulation" not in manifest


def moment(time: int, manifest: Mapping[str, Any]) -> str:
    if is_clock(time):
        return f"{datetime.fromtimestamp(time / 1000, UTC):%Y-%m-%d %H:%M:%S} UTC"
    return f"frame {time // FRAME_INTERVAL:,}" if counts_frames(manifest) else show_duration(time)


def protocol(manifest: Mapping[str, Any]) -> str:
    if window := manifest.get("window"):
        return f"in a sliding window of {window}"
    return "live" if manifest["mode"] == "live" else f"in batches of {manifest['batch_size']}"


def subject(manifest: Mapping[str, Any]) -> str:
    """What was played: the scenario, the footage, or the one on the other."""
    played = (manifest.get("scenario"), manifest.get("footage"))
    return " on ".join(Path(name).name or name for name in played if name)


def text(words: str) -> Text:
    """Control characters would reach the terminal as commands."""
    return Text("".join(c if c.isprintable() else ascii(c)[1:-1] for c in words))


def table_of(
    headers: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    title: str | None = None,
    footers: Sequence[str] = (),
    most: int | None = None,
) -> Table:
    """Names in the first column, and figures in the others. Rows past `most` are only counted."""
    lines = list(rows)
    more = f"and {len(lines) - most} more" if most and len(lines) > most else None
    table = Table(title=title, caption=more, box=box.SIMPLE, pad_edge=False, collapse_padding=True)
    for header, footer in zip_longest(headers, footers, fillvalue=""):
        table.add_column(header, footer, justify="right" if table.columns else "left")
    table.columns[0].overflow, table.show_footer = "fold", bool(footers)
    for line in lines[:most]:
        table.add_row(*(text(str(cell)) for cell in line))
    return table


def for_spreadsheet(words: str) -> str:
    """A spreadsheet would run a cell that begins like a formula."""
    return f"'{words}" if words.lstrip().startswith(("=", "+", "-", "@")) else words
