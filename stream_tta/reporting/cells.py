"""Tables, and what goes into their cells. Users' names go in as text, never as markup."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text


def figure(value: float | None, decimals: int = 1) -> str:
    return "-" if value is None else f"{value:.{decimals}f}"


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
