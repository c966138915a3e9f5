from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field
from pydantic_settings import NoDecode

from stream_tta.settings.common import Names, Seed
from stream_tta.settings.stream import ExperimentSettings


class CompareSettings(ExperimentSettings):
    methods: Annotated[tuple[str, ...], NoDecode, Names] = Field(min_length=1, max_length=100)
    """The table's rows: methods as for --method, with commas between. all is all of ours."""
    seeds: Annotated[tuple[Seed, ...] | None, NoDecode, Names] = Field(
        default=None, min_length=1, max_length=100
    )
    """One run for each of these, with commas between. By default, one with --seed."""
    out: Path
    """The folder for the tables, the plot and the runs. Runs that it holds are not repeated."""


def compare(
    settings: CompareSettings, watch: Callable[[dict[str, Any]], None] | None = None
) -> dict[str, dict[str, Any]]:
    """Do the runs that the folder lacks, write the tables and the plot, and return the averages."""
    from stream_tta.experiments.comparison import compare_methods

    seeds = list(dict.fromkeys(settings.seeds or [settings.seed]))
    return compare_methods(settings, settings.methods, seeds, settings.out.expanduser(), watch)


def main(settings: CompareSettings) -> None:
    from rich.console import Console

    from stream_tta.reporting.comparison import Row, print_comparison
    from stream_tta.reporting.terminal import TerminalView

    with TerminalView() as view:
        averages = compare(settings, view.results)
    print_comparison([Row(*item) for item in averages.items()], Console())
    print(f"Wrote report.html, the tables, the plot and each method's results to {settings.out}.")
