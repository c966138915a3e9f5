"""A camera's stream as footage. It has no end, waits for nobody, and is reconnected if it drops."""

import logging
import threading
import time
from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple
from urllib.parse import urlsplit

import tenacity

from stream_tta.data.urls import choices_in, without_secrets
from stream_tta.errors import UsageError
from stream_tta.footage.recording import Recording, Take, digest_of, lost
from stream_tta.footage.video import PATIENCE_SECONDS, Video, decoded, opened

log = logging.getLogger(__name__)

WAITING_FRAMES = 64
"""Of any more that have come and are not played yet, the oldest are dropped."""
SNAPSHOTS_A_SECOND = 1
_SILENT_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 5


class _Polling(NamedTuple):
    """Of a URL that gives one picture."""

    form: str
    """FFmpeg's name for a reader that needs no length."""
    seconds: float


def open_url(url: str, bit_depth: int | None = None, fps: float | None = None) -> Recording:
    """It is a camera, unless the server says how long it is."""
    identity = without_secrets(url), urlsplit(url).path
    with opened(url) as container:
        length = container.duration and (container.duration, container.size)
        still = container.format.name.endswith(("image2", "_pipe"))
        codec = container.streams.video[0].codec_context.name
    recording: Recording
    if length and not still:
        recording = Video(url, digest_of(identity, length), bit_depth)
    else:
        polling = _Polling(f"{codec.removeprefix('m')}_pipe", 1 / (fps or SNAPSHOTS_A_SECOND))
        recording = CameraStream(url, digest_of(identity), bit_depth, polling if still else None)
    recording.query_sha256 = digest_of(choices) if (choices := choices_in(url)) else None
    return recording


class CameraStream(Recording):
    endless = True

    def __init__(
        self, url: str, sha256: str, bit_depth: int | None, polling: _Polling | None
    ) -> None:
        self._receiver, self.sha256 = partial(_Receiver, url, bit_depth, polling), sha256

    def takes(self) -> Iterator[Take | None]:
        receiver = self._receiver()
        receiver.start()
        try:
            while True:
                yield receiver.next()
        finally:
            receiver.stop.set()
            receiver.join(2 * PATIENCE_SECONDS)


class _Receiver(threading.Thread):
    """Reads at the camera's pace, whatever the model's. A frame's time is that of its arrival."""

    def __init__(self, url: str, bit_depth: int | None, polling: _Polling | None) -> None:
        super().__init__(name="camera", daemon=True)
        self._bit_depth, self._polling = bit_depth, polling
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
        while not self.stop.is_set():
            began, frames, polling = time.monotonic(), 0, self._polling
            with opened(self._url, polling and polling.form) as container:
                for take in islice(decoded(container, self._bit_depth, live=True), polling and 1):
                    if self.stop.is_set():
                        return
                    self._hand_over(take)
                    frames += 1
            if not (polling and frames):
                raise UsageError("the server has ended it")
            self._pause(began + polling.seconds - time.monotonic())

    def _hand_over(self, take: Take) -> None:
        if not self._connected:
            log.info("%s is back.", without_secrets(self._url))
        with self._arrival:
            self._connected = True
            self._overrun += len(self._waiting) == WAITING_FRAMES
            self._waiting.append(take._replace(time=time.time_ns() // 10**6))
            self._arrival.notify()

    def _note_outage(self, _: tenacity.RetryCallState) -> None:
        with self._arrival:
            self._outages += self._connected
            self._connected = False

    def _pause(self, seconds: float) -> None:
        self.stop.wait(seconds)
