"""What the server has answered, for Prometheus."""

import time

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from stream_tta.serving.desk import Desk

_PREFIX = "stream_tta_server"
_BUCKETS = (0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)


class Counting:
    """A middleware."""

    def __init__(self, app: ASGIApp, desk: Desk, registry: CollectorRegistry) -> None:
        self._app = app
        self._requests = Counter(
            f"{_PREFIX}_requests", "To the sensors' routes.", ["status"], registry=registry
        )
        self._latency = Histogram(
            f"{_PREFIX}_latency_seconds", "Of those answered.", buckets=_BUCKETS, registry=registry
        )
        waiting = Gauge(f"{_PREFIX}_waiting", "Frames with no answer yet.", registry=registry)
        waiting.set_function(desk.__len__)
        ProcessCollector(registry=registry)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began = time.monotonic()

        async def counted(message: Message) -> None:
            if status := message.get("status"):
                self._requests.labels(status).inc()
                if status == 200:
                    self._latency.observe(time.monotonic() - began)
            await send(message)

        await self._app(scope, receive, counted if scope["path"].startswith("/sensors/") else send)
