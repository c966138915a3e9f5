from stream_tta.cli.run import run
from stream_tta.settings import DemoSettings


def demo(settings: DemoSettings) -> None:
    run(settings)
