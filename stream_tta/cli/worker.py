from stream_tta.settings import WorkerSettings


def worker(settings: WorkerSettings) -> None:
    """Answer frames from Kafka with a model for each sensor, until stopped."""
    from stream_tta.pipeline.work import work

    work(settings)
