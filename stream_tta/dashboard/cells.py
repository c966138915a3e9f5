"""What goes into a table's cells and notes. Users' names go in as text, never as markup."""

from collections.abc import Mapping
from typing import Any

from rich.text import Text


def figure(value: float | None, decimals: int = 1) -> str:
    return "-" if value is None else f"{value:.{decimals}f}"


def protocol(manifest: Mapping[str, Any]) -> str:
    if window := manifest.get("window"):
        return f"in a sliding window of {window}"
    return "live" if manifest["mode"] == "live" else f"in batches of {manifest['batch_size']}"


def text(words: str) -> Text:
    """Control characters would reach the terminal as commands."""
    return Text("".join(c if c.isprintable() else ascii(c)[1:-1] for c in words))


def for_spreadsheet(words: str) -> str:
    """A spreadsheet would run a cell that begins like a formula."""
    return f"'{words}" if words.lstrip().startswith(("=", "+", "-", "@")) else words
