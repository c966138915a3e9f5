"""An evaluator's metrics: what it has saved in Redis, of the partitions that it holds."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from stream_tta.errors import StoreError
from stream_tta.evaluator.results import summarise
from stream_tta.evaluator.store import TotalsStore
from stream_tta.evaluator.totals import Totals
from stream_tta.monitoring.health import gauge

_PREFIX = "stream_tta_evaluator"
_COUNTS: dict[str, tuple[str, Callable[[Totals], int]]] = {
    "predictions": ("Predictions read.", lambda t: sum(t.answered.values())),
    "scored_frames": ("Frames scored.", lambda t: sum(s.cumulative.frames for s in t.series)),
    "unmatched_labels": ("Labels that met no prediction.", lambda t: t.unmatched_labels),
    "bad_records": ("Records that could not be read.", lambda t: t.bad_records),
}
_MODELS = {"adapted": "error", "frozen": "frozen_error"}


class EvaluatorMetrics:
    def __init__(self, store: TotalsStore, held: Callable[[], Iterable[int]]) -> None:
        self._store, self._held = store, held

    def collect(self) -> Iterator[Metric]:
        try:
            partitions = {number: self._store.totals(number) for number in self._held()}
        except StoreError:  # readiness says so
            return
        for name, (about, count) in _COUNTS.items():
            counter = CounterMetricFamily(f"{_PREFIX}_{name}", about, None, ["partition"])
            for number, totals in partitions.items():
                counter.add_metric([str(number)], count(totals))
            yield counter
        results = summarise(list(partitions.values()), {})
        yield _errors("error", "Over all scored frames.", [results], [])
        latest = "Over each sensor's latest frames in a domain."
        yield _errors("rolling_error", latest, results["domains"], ["domain", "severity"])
        for key in ("drift", "health", "frozen_weight", "condition"):
            values = {row["sensor"]: row[key] for row in results["sensors"]}
            yield gauge(f"{_PREFIX}_sensor_{key}", "The latest.", "sensor", values)
        yield _errors(
            "sensor_estimated_error", "Over recent frames.", results["sensors"], ["sensor"]
        )
        firing = GaugeMetricFamily(
            f"{_PREFIX}_alert", "1 while it fires.", None, ["kind", "sensor"]
        )
        for alert in results["firing"]:
            firing.add_metric([alert["kind"], alert["sensor"] or ""], 1)
        yield firing


def _errors(name: str, about: str, rows: Iterable[Mapping[str, Any]], labels: list[str]) -> Metric:
    family = GaugeMetricFamily(f"{_PREFIX}_{name}_ratio", about, None, [*labels, "model"])
    for row in rows:
        for model, key in _MODELS.items():
            if (
                per_cent := row[name.replace("sensor", "recent").replace("error", key)]
            ) is not None:
                family.add_metric([*(str(row[label]) for label in labels), model], per_cent / 100)
    return family
