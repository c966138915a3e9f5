from stream_tta.settings import ReportSettings


def report(settings: ReportSettings) -> None:
    from stream_tta.pipeline.dashboard import report

    print(f"Wrote {report(settings)}.")
