"""Delivers alerts, in order and at least once, on threads that hold nothing else up."""

import logging
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial

from tenacity import RetryCallState, RetryError, Retrying, stop_when_event_set, wait_exponential

from stream_tta.evaluator.alerts import AlertLog
from stream_tta.transport.records import Alert

log = logging.getLogger(__name__)

_LONGEST_WAIT = 30
_LONGEST_ASKED_WAIT = 3600
_LAST_SECONDS = 3

Send = Callable[[int, Alert], None]
"""Takes an alert's partition too. What it raises is logged, and it is called again."""


class LaterError(ConnectionError):
    def __init__(self, cause: str, seconds: float) -> None:
        """The receiver has asked to be left alone for so long."""
        super().__init__(cause)
        self.seconds = min(seconds, _LONGEST_ASKED_WAIT)


def _wait(tries: RetryCallState) -> float:
    error = tries.outcome and tries.outcome.exception()
    asked = error.seconds if isinstance(error, LaterError) else 0
    return max(asked, wait_exponential(max=_LONGEST_WAIT)(tries))


def to_log(_: int, alert: Alert) -> None:
    log.warning("Alert %s: %s", alert.state, alert.message)


class Courier:
    def __init__(self, channel: str, send: Send) -> None:
        self._channel, self._send = channel, send
        self._due: list[tuple[int, Alert]] = []
        self._sent: set[str] = set()
        """Those of the due alerts, by id."""
        self._changed, self._closed = threading.Condition(), threading.Event()
        threading.Thread(target=self._serve, name=f"alerts-{channel}", daemon=True).start()

    def exchange(self, logs: Mapping[int, tuple[AlertLog, int]]) -> None:
        """Note in each partition's log what has been sent, and take its alerts up to a number."""
        with self._changed:
            self._due = []
            for partition, (alerts, until) in logs.items():
                for number, alert in alerts.since(alerts.told.get(self._channel, 0), until):
                    if alert.id in self._sent:
                        alerts.told[self._channel] = number
                    else:
                        self._due.append((partition, alert))
            self._sent.clear()
            self._changed.notify_all()

    def close(self) -> None:
        """After a last chance for what is due."""
        with self._changed:
            if not self._changed.wait_for(lambda: not self._next(), _LAST_SECONDS):
                log.warning("Some alerts have not reached the %s.", self._channel)
            self._closed.set()
            self._changed.notify_all()

    def _next(self) -> tuple[int, Alert] | None:
        return next((one for one in self._due if one[1].id not in self._sent), None)

    def _serve(self) -> None:
        retrying = partial(
            Retrying,
            wait=_wait,
            stop=stop_when_event_set(self._closed),
            before_sleep=self._complain,
        )
        with suppress(RetryError):
            while True:
                with self._changed:
                    self._changed.wait_for(lambda: self._closed.is_set() or self._next())
                    if self._closed.is_set() or not (due := self._next()):
                        return
                retrying()(self._send, *due)
                with self._changed:
                    self._sent.add(due[1].id)
                    self._changed.notify_all()

    def _complain(self, tries: RetryCallState) -> None:
        if tries.outcome and tries.attempt_number.bit_count() == 1:  # ever more rarely
            message = "An alert has not reached the %s (%s). Trying again."
            log.warning(message, self._channel, tries.outcome.exception())
