"""How long work reports its progress, without knowing who is watching."""

from collections.abc import Callable

OnProgress = Callable[[str, int, int], None]
"""Called with the name of a stage, the steps done and the steps in all, or 0 if unknown."""


def silent(stage: str, done: int, total: int) -> None:
    """Report to nobody."""
