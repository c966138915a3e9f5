from stream_tta.settings import ProduceSettings


def produce(settings: ProduceSettings) -> None:
    from stream_tta.dashboard.terminal import TerminalView
    from stream_tta.pipeline.produce import produce

    with TerminalView() as view:
        frames = produce(settings, view.progress)
    print(f"Sent {frames:,} frames to {settings.name}.frames.")
