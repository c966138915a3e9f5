"""A camera's stream as footage. It has no end, waits for nobody, and is reconnected if it drops."""

import logging
import threading
import time
from collections import deque
from collections.abc import Iterator
from urllib.parse import urlsplit

import tenacity

from stream_tta.data.urls import without_secrets
from stream_tta.errors import UsageError
from stream_tta.footage.recording import Recording, Take, digest_of, lost
from stream_tta.footage.video import PATIENCE_SECONDS, Video, decoded, opened

log = logging.getLogger(__name__)

WAITING_FRAMES = 64
"""Of any more that have come and are not played yet, the oldest are dropped."""
_SILENT_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 5


def open_url(url: str) -> Recording:
    """It is a camera, unless the server says how long it is."""
    identity = without_secrets(url), urlsplit(url).path
    with opened(url) as container:
        length = container.duration and (container.duration, container.size)
    return Video(url, digest_of(identity, length)) if length else CameraStream(url, identity)


class CameraStream(Recording):
    endless = True

    def __init__(self, url: str, identity: object) -> None:
        self._url, self.sha256 = url, digest_of(identity)

    def takes(self) -> Iterator[Take | None]:
        receiver = _Receiver(self._url)
        receiver.start()
        try:
            while True:
                yield receiver.next()
        finally:
            receiver.stop.set()
            receiver.join(2 * PATIENCE_SECONDS)


class _Receiver(threading.Thread):
    """Reads at the camera's pace, whatever the model's. A frame's time is that of its arrival."""

    def __init__(self, url: str) -> None:
        super().__init__(name="camera", daemon=True)
        self._url, self.stop, self._arrival = url, threading.Event(), threading.Condition()
        self._waiting: deque[Take] = deque(maxlen=WAITING_FRAMES)
        self._overrun = self._outages = 0
        """Both are yet to be told."""
        self._connected = True

    def next(self) -> Take | None:
        with self._arrival:
            if self._overrun:
                self._overrun -= 1
                return lost("overrun", "frames come faster than they are answered")
            if self._arrival.wait_for(lambda: self._waiting, _SILENT_SECONDS):
                return self._waiting.popleft()
            if self._outages:
                self._outages -= 1
                return lost("outage", "the stream has dropped")
        if not self.is_alive():
            raise RuntimeError("The thread that reads the stream has failed.")
        return None

    def run(self) -> None:
        tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(UsageError),
            wait=tenacity.wait_exponential(0.25, _LONGEST_PAUSE_SECONDS),
            before_sleep=self._note_outage,
            sleep=self._pause,
        )(self._receive)

    def _receive(self) -> None:
        if self.stop.is_set():
            return
        with opened(self._url) as container:
            for take in decoded(container):
                if self.stop.is_set():
                    return
                if not self._connected:
                    log.info("%s is back.", without_secrets(self._url))
                with self._arrival:
                    self._connected = True
                    self._overrun += len(self._waiting) == WAITING_FRAMES
                    self._waiting.append(take._replace(time=time.time_ns() // 10**6))
                    self._arrival.notify()
        raise UsageError("the server has ended it")

    def _note_outage(self, _: tenacity.RetryCallState) -> None:
        with self._arrival:
            self._outages += self._connected
            self._connected = False

    def _pause(self, seconds: float) -> None:
        self.stop.wait(seconds)
