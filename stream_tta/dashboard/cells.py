"""What goes into a table's cell. Users' names go in as text, never as markup."""

from rich.text import Text


def figure(value: float | None, decimals: int = 1) -> str:
    return "-" if value is None else f"{value:.{decimals}f}"


def text(words: str) -> Text:
    """Control characters would reach the terminal as commands."""
    return Text("".join(c if c.isprintable() else ascii(c)[1:-1] for c in words))
