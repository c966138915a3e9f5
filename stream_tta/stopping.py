"""How a role that runs for ever is asked to stop."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def stop_event(given: threading.Event | None) -> Iterator[threading.Event]:
    """The caller's event, or else one that SIGINT and SIGTERM set. A second signal is not held."""
    if given is not None or threading.current_thread() is not threading.main_thread():
        yield given or threading.Event()
        return
    stop = threading.Event()
    previous = {number: signal.getsignal(number) for number in _SIGNALS}

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler)

    def handle(*_: object) -> None:
        restore()
        # Not from here: the interrupted code may hold the event's lock.
        threading.Thread(target=stop.set).start()

    for number in _SIGNALS:
        signal.signal(number, handle)
    try:
        yield stop
    finally:
        restore()
