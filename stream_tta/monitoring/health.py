"""Whether a role is making progress, and the routes that say so."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4 as METRICS
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from stream_tta.settings.servers import MemberSettings
from stream_tta.transport.cluster import Cluster
from stream_tta.transport.log import Progress, Topic
from stream_tta.transport.offsets import Offsets, OffsetWatch

log = logging.getLogger(__name__)


def gauge(name: str, about: str, label: str, values: Mapping[Any, float | None]) -> Metric:
    family = GaugeMetricFamily(name, about, None, [label])
    for key, value in values.items():
        if value is not None:
            family.add_metric([str(key)], value)
    return family


class HealthCheck:
    """A role makes progress when it gets further than ever in a partition, or has nothing to do."""

    def __init__(self, role: str, progress: Callable[[], Progress], stall_timeout: float) -> None:
        self._role, self._progress, self._stall_timeout = role, progress, stall_timeout
        self._furthest: dict[int, int] = {}
        self._lags: dict[int, int] | None = None
        self._progressed = time.monotonic()

    def observe(self, offsets: Offsets | None) -> None:
        positions, blocked, _ = self._progress()
        further = {n: at for n, at in positions.items() if at > self._furthest.get(n, -1)}
        self._furthest |= further
        self._lags = offsets and {
            number: max(0, offsets.ends.get(number, 0) - at) for number, at in positions.items()
        }
        if further or (self._lags is not None and not any(self._lags.values()) and not blocked):
            self._progressed = time.monotonic()

    def _hindrance(self) -> str | None:
        _, blocked, impaired = self._progress()
        return "Kafka does not answer" if self._lags is None else blocked or impaired

    def unhealthy(self) -> str | None:
        if (stalled := time.monotonic() - self._progressed) <= self._stall_timeout:
            return None
        return f"No progress for {stalled:.0f} s: {self._hindrance() or 'records are waiting'}"

    def unready(self) -> str | None:
        return self.unhealthy() or self._hindrance()

    def collect(self) -> Iterator[Metric]:
        prefix = f"stream_tta_{self._role}"
        yield gauge(f"{prefix}_lag_records", "Offsets not yet done.", "partition", self._lags or {})
        stalled = time.monotonic() - self._progressed
        yield GaugeMetricFamily(f"{prefix}_stalled_seconds", "Since the last progress.", stalled)
        yield GaugeMetricFamily(f"{prefix}_ready", "1 while /readyz passes.", not self.unready())


@contextmanager
def monitored(
    settings: MemberSettings, topic: Topic, check: HealthCheck, *collectors: Collector
) -> Iterator[None]:
    """Serve /metrics, /healthz and /readyz, if the settings ask. `topic` is the role's input."""
    if settings.metrics_port is None:
        yield
        return
    from starlette.responses import PlainTextResponse, Response
    from starlette.routing import Route

    from stream_tta.web_server import serving

    def verdict(fault: str | None) -> Response:
        return PlainTextResponse(f"{fault}.\n", 503) if fault else PlainTextResponse("ok\n")

    registry = CollectorRegistry()
    for collector in (check, *collectors):
        registry.register(collector)
    ProcessCollector(registry=registry)
    routes = [
        Route("/metrics", lambda _: Response(generate_latest(registry), media_type=METRICS)),
        Route("/healthz", lambda _: verdict(check.unhealthy())),
        Route("/readyz", lambda _: verdict(check.unready())),
    ]
    with (
        serving(routes, settings, settings.metrics_port, "--metrics-port") as url,
        OffsetWatch(Cluster(settings), topic, told=check.observe),
    ):
        log.info("Metrics are at %smetrics", url)
        yield
