from stream_tta.settings import WorkerSettings


def worker(settings: WorkerSettings) -> None:
    from stream_tta.pipeline.work import work

    work(settings)
