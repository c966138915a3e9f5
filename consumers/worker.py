"""Answers frames and adapts. It takes the flags and variables of `stream-tta worker`."""

from stream_tta import WorkerSettings, launch, work


def main(settings: WorkerSettings) -> None:
    """Answer frames from Kafka, until stopped."""
    work(settings)


if __name__ == "__main__":
    launch(main)
