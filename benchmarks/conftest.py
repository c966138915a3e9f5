"""Gathers what the benchmarks measure, and prints each figure beside its target.

A missed target fails nothing, since it depends on the machine. A wrong answer does.
With --write-tables, a run in which all have passed writes the manual's tables.
"""

import math
from collections import defaultdict
from collections.abc import Callable

import pytest

from manual_tables import markdown, measured_on, write_table

_HEADERS = {
    "cameras": ["200 cameras at a frame a second", "Level", "Cores", "GB of RAM", "GB in Redis"],
    "speed": ["Measurement", "Result"],
}
_rows: list[str] = []
_tables: defaultdict[str, list[list[str]]] = defaultdict(list)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--write-tables", action="store_true", help="Write the manual's tables.")


@pytest.fixture(scope="session", autouse=True)
def _brief_preparations() -> None:
    """Overrides the tests' shortcut, so that bundles are prepared as a user's are."""


@pytest.fixture
def manual() -> Callable[..., None]:
    """Adds a row to one of the manual's tables."""
    return lambda table, *cells: _tables[table].append(list(cells))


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
    lacking = terminalreporter.stats.keys() & {"failed", "error", "skipped"}
    if terminalreporter.config.getoption("--write-tables") and not lacking:
        for name, rows in _tables.items():
            write_table(name, markdown(_HEADERS[name], rows))
        write_table("bench-machine", measured_on())
