"""A video of a fixed length as footage, from a file or a server."""

import heapq
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from stream_tta.data.urls import without_secrets
from stream_tta.errors import UsageError
from stream_tta.footage.recording import Recording, Take, lost
from stream_tta.images import MAX_PIXELS, Pixels

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 10
"""For a server to answer, and for its next frame."""
_FILE = {"protocol_whitelist": "file"}
"""Or a playlist that passes for a video could name any address."""
_URL = {
    "protocol_whitelist": "http,https,tcp,tls,rtp,crypto",
    "rtsp_transport": "tcp",
    "allowed_media_types": "video",
    "analyzeduration": "1000000",
}
_RESUMING = {"reconnect": "1", "reconnect_on_network_error": "1", "reconnect_delay_max": "30"}
"""FFmpeg then asks an HTTP server for the rest of a file."""


@contextmanager
def opened(place: Path | str, *, resuming: bool = False) -> Iterator[InputContainer]:
    """A file or a URL. FFmpeg's errors hold the whole URL, so they do not get out of here."""
    local = isinstance(place, Path)
    name = str(place) if local else without_secrets(str(place))
    try:
        with av.open(
            f"file:{place}" if local else str(place),
            container_options=_FILE if local else _URL | (_RESUMING if resuming else {}),
            timeout=None if local or resuming else PATIENCE_SECONDS,
            metadata_errors="replace",
        ) as container:
            if not (container.streams.video and container.streams.video[0].codec_context):
                raise UsageError(f"{name} holds no video that FFmpeg can decode. Convert it.")
            container.streams.video[0].codec_context.options["max_pixels"] = str(MAX_PIXELS)
            yield container
    except av.FFmpegError as error:
        cause = "it does not answer" if isinstance(error, av.ExitError) else error.strerror
        fix = "Give a whole video file" if local else "Check the URL, and its user and password"
        raise UsageError(f"Cannot read {name}: {cause}. {fix}.") from None


class Video(Recording):
    def __init__(self, place: Path | str, sha256: str) -> None:
        self._place, self.sha256 = place, sha256
        with opened(place) as container:
            stream = container.streams.video[0]
            seconds = (container.duration or 0) / av.time_base
            self.length = stream.frames or round(seconds * (stream.average_rate or 0)) or None

    def takes(self) -> Iterator[Take]:
        with opened(self._place, resuming=True) as container:
            yield from decoded(container)


def decoded(container: InputContainer) -> Iterator[Take]:
    """A frame that cannot be decoded keeps its place, so that later ones keep their numbers."""
    stream, awaited = container.streams.video[0], list[int]()
    start = float((stream.start_time or 0) * (stream.time_base or 0))
    for packet in container.demux(stream):
        if packet.size and not packet.is_discard:
            # Frames are stored in one order and shown in another. Without times, both are the same.
            heapq.heappush(awaited, packet.pts or 0)
        try:
            frames = packet.decode()
        except av.FFmpegError:
            continue
        for frame in frames:
            while awaited and frame.pts is not None and awaited[0] < frame.pts:
                heapq.heappop(awaited)
                yield _UNDECODED
            if awaited:
                heapq.heappop(awaited)
            time = None if frame.pts is None else max(0, round(1000 * (frame.time - start)))
            yield _UNDECODED if frame.is_corrupt else Take(time, partial(_upright, frame))
    yield from (_UNDECODED for _ in awaited)


_UNDECODED = lost("damaged", "it cannot be decoded whole")


def _upright(frame: av.VideoFrame) -> Pixels:
    pixels = frame.to_ndarray(format="rgb24")
    return np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)), np.uint8)
