"""Serves a web app from a thread, for as long as a block runs."""

import ipaddress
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

from stream_tta.errors import UsageError, brief
from stream_tta.settings.servers import Hosted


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
