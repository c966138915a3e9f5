"""Sends the alerts of a run in this process to the log and the webhook."""

from functools import partial

from stream_tta.evaluator.totals import Totals
from stream_tta.feeds.store import Posting
from stream_tta.monitoring.courier import Courier, to_log
from stream_tta.monitoring.webhook import post_alert
from stream_tta.settings.common import Alerting


class RunAlerts:
    def __init__(self, settings: Alerting, title: str) -> None:
        self.error_limit, self._timeout = settings.error_limit, settings.silence_timeout
        post = partial(post_alert, settings.webhook, title)
        self._couriers = Courier("log", to_log), Courier("webhook", post)

    def send(self, totals: Totals, camera: Posting | None) -> None:
        """`camera` is the worker's news, if the frames come by the clock."""
        if camera and camera.pulse:
            for sensor, own in camera.activity.items():
                totals.alerts.check_silence(sensor, own, camera.pulse, self._timeout)
        for courier in self._couriers:
            courier.exchange({0: (totals.alerts, totals.alerts.count)})

    def close(self) -> None:
        for courier in self._couriers:
            courier.close()
