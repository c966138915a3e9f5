from stream_tta.settings import CompareSettings


def compare(settings: CompareSettings) -> None:
    from rich.console import Console

    from stream_tta.dashboard.comparison import Row, print_comparison
    from stream_tta.dashboard.terminal import TerminalView
    from stream_tta.pipeline.compare import compare

    with TerminalView() as view:
        averages = compare(settings, view.results)
    print_comparison([Row(*item) for item in averages.items()], Console())
    print(f"Wrote report.html, the tables, the plot and each method's results to {settings.out}.")
