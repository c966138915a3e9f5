"""Pairs each request's record with what the worker makes of it."""

import hashlib
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager, suppress
from typing import Any, Protocol

from stream_tta.transport.log import Incoming, Outgoing
from stream_tta.transport.records import BadRecordError, unpack_map

TICKET_HEADER = "request"
_ENDINGS = ("retire", "repeated")
"""The events that answer a request. Others only accompany its prediction."""

Outcome = dict[str, Any]
"""The fields of a prediction, a dead letter or an event."""
Listener = Callable[[Callable[[Incoming], None]], None]
"""Gives each output of the workers to a function, until it is stopped."""


class Workers(Protocol):
    def send(self, record: Outgoing) -> None:
        """For any thread."""

    def open(self, stop: threading.Event) -> AbstractContextManager[Listener]:
        """Once it is entered, no output of a record that is sent is missed."""


class BehindError(Exception):
    pass


class Desk:
    def __init__(self, send: Callable[[Outgoing], None], most: int, patience: float) -> None:
        """Records count as waiting even when their clients have given up, so no backlog grows."""
        self._send, self._most, self._lifetime = send, most, 2 * patience
        self._lock = threading.Lock()
        self._waiting: dict[bytes, tuple[float, Future[Outcome]]] = {}

    def submit(self, record: Outgoing, identity: bytes) -> Future[Outcome]:
        """Requests of one identity get the same outcome."""
        ticket = hashlib.sha256(b"%r %b" % (record.key, identity)).hexdigest()[:32].encode()
        with self._lock:
            now = time.monotonic()
            self._waiting = {key: one for key, one in self._waiting.items() if one[0] > now}
            if len(self._waiting) >= self._most and ticket not in self._waiting:
                raise BehindError(f"{self._most} frames are waiting for their answers")
            outcome = self._waiting[ticket][1] if ticket in self._waiting else _uncancellable()
            self._waiting[ticket] = now + self._lifetime, outcome
        try:
            self._send(record._replace(headers=[*record.headers, (TICKET_HEADER, ticket)]))
        except Exception:
            with self._lock:
                self._waiting.pop(ticket, None)
            raise
        return outcome

    def deliver(self, output: Incoming) -> None:
        """Any committed output of a worker."""
        if (ticket := dict(output.headers).get(TICKET_HEADER) or b"") in self._waiting:
            with suppress(BadRecordError, KeyError), self._lock:
                fields = unpack_map(output.value)
                if fields["kind"] != "event" or fields["event"] in _ENDINGS:
                    self._waiting.pop(ticket)[1].set_result(fields)


def _uncancellable() -> Future[Outcome]:
    outcome: Future[Outcome] = Future()
    outcome.set_running_or_notify_cancel()
    return outcome
