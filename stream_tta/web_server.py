"""Serves a web app from a thread, for as long as a block runs."""

import asyncio
import ipaddress
import resource
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.routing import BaseRoute
from uvicorn.protocols.http.h11_impl import H11Protocol

from stream_tta.errors import UsageError, brief
from stream_tta.settings.servers import Hosted

HEAD_SECONDS = 10
"""For a request's headers, from the connection's start or from their first byte."""
KEEP_ALIVE_SECONDS = 650
"""Longer than proxies keep a connection, so that none is closed as they use it."""
_MOST_FILES = 2**15


def _files_allowed() -> int:
    allowed = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return allowed if 0 < allowed < _MOST_FILES else _MOST_FILES


class _Connection(H11Protocol):
    """uvicorn would wait for ever for a request, and take connections until no file can open."""

    _timer: asyncio.TimerHandle | None = None
    _heading = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._used = self.loop.time()
        self._watch()
        if len(self.connections) > _files_allowed() // 2:
            idle = (one for one in self.connections if isinstance(one, _Connection) and one._idle)
            oldest = min(idle, key=lambda one: one._used)
            self.connections.discard(oldest)
            oldest.transport.abort()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        self._used = self.loop.time()
        self._watch()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        if self._timer:
            self._timer.cancel()

    @property
    def _idle(self) -> bool:
        return not self.cycle or self.cycle.response_complete

    def _watch(self) -> None:
        """What comes after an early refusal is the rest of a body, and no new request."""
        heading = self._idle and (not self.cycle or bool(self.conn.trailing_data[0]))
        if not (heading and self._heading):
            if self._timer:
                self._timer.cancel()
            seconds = HEAD_SECONDS if heading else KEEP_ALIVE_SECONDS
            self._timer = (
                self.loop.call_later(seconds, self.transport.close) if self._idle else None
            )
        self._heading = heading


@contextmanager
def serving(routes: Sequence[BaseRoute], settings: Hosted, port: int, flag: str) -> Iterator[str]:
    """Yields the URL. `flag` is the one that sets the port."""
    host = settings.host
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError, UnicodeError) as error:
        raise UsageError(
            f"Cannot serve on port {port} of {host}: {brief(error)}. Give another {flag} or --host."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    address, port = listener.getsockname()[:2]
    shown = f"[{host}]" if ":" in host else host
    # Through a name that it points at loopback, any web site could otherwise read the page.
    local = ipaddress.ip_address(address).is_loopback
    names = settings.allowed_hosts or (f"{shown},localhost,127.0.0.1,[::1]" if local else "*")
    middleware = [Middleware(TrustedHostMiddleware, names.replace(",", " ").split())]
    middleware += [] if local else [Middleware(GZipMiddleware)]
    config = uvicorn.Config(
        Starlette(routes=routes, middleware=middleware),
        log_config=None,
        access_log=False,
        lifespan="off",
        loop="asyncio",
        ws="none",
        http=_Connection,
        backlog=_files_allowed() // 16,  # several backlogs are taken before any makes room
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=2,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name="http", daemon=True)
    with listener:
        thread.start()
        try:
            yield f"http://{shown}:{port}/"
        finally:
            server.should_exit = True
            thread.join(5)
