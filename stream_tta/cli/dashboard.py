from stream_tta.settings import DashboardSettings


def dashboard(settings: DashboardSettings) -> None:
    from stream_tta.pipeline.dashboard import dashboard

    dashboard(settings)
