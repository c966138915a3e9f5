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
"""Gives the workers' next outputs to a function. It waits only a moment for any."""
DRAIN_SECONDS = 5


class Workers(Protocol):
    def send(self, record: Outgoing) -> None:
        """For any thread."""

    def hindrance(self) -> str | None:
        """For any thread."""

    def open(self) -> AbstractContextManager[Listener]:
        """Once it is entered, no output of a record that is sent is missed."""


class BehindError(Exception):
    pass


class Desk:
    def __init__(self, send: Callable[[Outgoing], None], most: int, patience: float) -> None:
        """Records count as waiting even when their clients have given up, so no backlog grows."""
        self._send, self._most, self._lifetime = send, most, 2 * patience
        self._lock = threading.Lock()
        self._waiting: dict[bytes, tuple[float, Future[Outcome]]] = {}
        self._closed: str | None = None
        self._answered = time.monotonic()

    def __len__(self) -> int:
        with self._lock:
            now = time.monotonic()
            return sum(expiry > now for expiry, _ in self._waiting.values())

    def hindrance(self) -> str | None:
        with self._lock:
            now, patience = time.monotonic(), self._lifetime / 2
            overdue = any(0 < expiry - now < patience for expiry, _ in self._waiting.values())
        stalled = overdue and now - self._answered > patience
        return self._closed or ("no worker answers" if stalled else None)

    def work(self, listen: Listener, stop: threading.Event) -> None:
        """Until it is stopped, and those who wait have their answers. Any left are turned away."""
        try:
            while not stop.is_set():
                listen(self._deliver)
            self._closed, deadline = "the server is stopping", time.monotonic() + DRAIN_SECONDS
            while len(self) and time.monotonic() < deadline:
                listen(self._deliver)
        finally:
            with self._lock:
                self._closed = self._closed or "the server has failed"
                while self._waiting:
                    self._waiting.popitem()[1][1].set_exception(BehindError(self._closed))

    def submit(self, record: Outgoing, identity: bytes) -> Future[Outcome]:
        """Requests of one identity get the same outcome."""
        ticket = hashlib.sha256(b"%r %b" % (record.key, identity)).hexdigest()[:32].encode()
        with self._lock:
            if self._closed:
                raise BehindError(self._closed)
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

    def _deliver(self, output: Incoming) -> None:
        """Any committed output of a worker."""
        if (ticket := dict(output.headers).get(TICKET_HEADER) or b"") in self._waiting:
            with suppress(BadRecordError, KeyError), self._lock:
                fields = unpack_map(output.value)
                if fields["kind"] != "event" or fields["event"] in _ENDINGS:
                    self._waiting.pop(ticket)[1].set_result(fields)
                    self._answered = time.monotonic()


def _uncancellable() -> Future[Outcome]:
    outcome: Future[Outcome] = Future()
    outcome.set_running_or_notify_cancel()
    return outcome
