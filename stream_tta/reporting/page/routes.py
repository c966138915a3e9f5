"""The live page's routes. All of them only read."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from stream_tta.errors import StoreError, UsageError
from stream_tta.reporting.page.html import as_json, live_page, scripts, whole_of
from stream_tta.reporting.page.view import View
from stream_tta.settings.servers import PageSettings
from stream_tta.web_server import serving

log = logging.getLogger(__name__)

_MOST_PREVIEWS = 50


@contextmanager
def serving_page(read: Callable[[], View], settings: PageSettings) -> Iterator[None]:
    page = live_page()
    routes = [
        Route("/", lambda _: HTMLResponse(page)),
        Route("/state", partial(_state, read)),
        *(Route(f"/{name}", partial(_script, name, text)) for name, text in scripts().items()),
    ]
    with serving(routes, settings, settings.port, "--port") as url:
        log.info("The dashboard is at %s", url)
        yield


def _script(name: str, text: str, _: Request) -> Response:
    """A browser that may keep the library keeps its compiled form too."""
    kept = "max-age=86400" if name == "plotly.js" else "no-cache"
    return Response(text, 200, {"Cache-Control": kept}, "text/javascript")


def _state(read: Callable[[], View], request: Request) -> Response:
    asked = request.query_params
    try:
        view = read()
    except (StoreError, UsageError) as error:
        return JSONResponse({"fault": str(error)}, 503)
    if view.finished:
        content = whole_of(view)
    else:
        known = (row["sensor"] for row in view.results["sensors"])
        sensor = asked.get("sensor") if asked.get("sensor") in known else None
        content = view.overview() | view.scope(sensor, recent="recent" in asked)
        content["sights"] = view.previews(asked.getlist("sight")[:_MOST_PREVIEWS])
    return Response(as_json(content), 200, {"Cache-Control": "no-store"}, "application/json")
