import logging
import threading

from stream_tta.settings import ModelSettings, Settings, flag
from stream_tta.settings.serving import ServeSettings as ServeSettings
from stream_tta.stopping import stop_event

log = logging.getLogger(__name__)


def serve(settings: ServeSettings, stop: threading.Event | None = None) -> None:
    """Answer posted images until `stop` is set, or without it until SIGINT or SIGTERM."""
    from starlette.routing import Mount

    from stream_tta.serving.desk import Desk, Workers
    from stream_tta.serving.routes import make_app
    from stream_tta.web_server import serving

    workers: Workers
    if settings.state:
        from stream_tta.serving.alone import OwnWorker

        workers = OwnWorker(settings, settings.state)
    else:
        from stream_tta.serving.in_front import PipelineWorkers

        own = ModelSettings.model_fields.keys() - Settings.model_fields.keys()
        if idle := ", ".join(map(flag, sorted(own & settings.model_fields_set))):
            log.warning("The pipeline's workers choose the model, so this ignores %s.", idle)
        workers = PipelineWorkers(settings)
    desk = Desk(workers.send, settings.max_waiting, settings.answer_timeout)
    routes = [Mount("", make_app(desk, workers, settings))]
    with (
        stop_event(stop) as stopping,
        workers.open() as listen,
        serving(routes, settings, settings.port, "--port") as url,
    ):
        log.info("Post images to %ssensors/SENSOR/frames", url)
        desk.work(listen, stopping)


main = serve
