"""Gathers what the benchmarks measure, and prints each figure beside its target.

A missed target fails nothing, since it depends on the machine. A wrong answer does.
"""

import math
from collections.abc import Callable

import pytest

_rows: list[str] = []


@pytest.fixture
def figure() -> Callable[..., None]:
    def note(
        what: str, value: float, at_least: float = -math.inf, at_most: float = math.inf
    ) -> None:
        bounds = (("at least", at_least), ("at most", at_most))
        target = " ".join(f"{words} {bound:g}" for words, bound in bounds if math.isfinite(bound))
        verdict = "met" if at_least <= value <= at_most else "MISSED"
        _rows.append(f"{what:68}{value:12,.2f}  {target:16}{target and verdict}")

    return note


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    terminalreporter.section("figures and targets")
    terminalreporter.line("\n".join(_rows))
