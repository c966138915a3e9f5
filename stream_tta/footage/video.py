"""A video of a fixed length as footage, from a file or a server."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import av
from av.container import Flags, InputContainer

from stream_tta.data.urls import without_secrets
from stream_tta.errors import UsageError
from stream_tta.footage.display import Display
from stream_tta.footage.numbering import numbered_frames, without_edges
from stream_tta.footage.recording import Recording, Take, lost
from stream_tta.images import MAX_PIXELS

PATIENCE_SECONDS = 10
"""For a server to answer, and for its next frame."""
_FILE = {"protocol_whitelist": "file"}
"""Or a playlist that passes for a video could name any address."""
_URL = {"protocol_whitelist": "http,https,tcp,tls,rtp,crypto", "analyzeduration": "1000000"}
_RTSP = {"rtsp_transport": "tcp", "allowed_media_types": "video"}
_BY_INDEX = {"fflags": "+sortdts"}
"""An AVI is then read by its index, which keeps the count across a hole."""
_RESUMING = {"reconnect": "1", "reconnect_on_network_error": "1", "reconnect_delay_max": "30"}
"""FFmpeg then asks an HTTP server for the rest of a file."""


@contextmanager
def opened(
    place: Path | str, form: str | None = None, *, resuming: bool = False
) -> Iterator[InputContainer]:
    """A file or a URL. FFmpeg's errors hold the whole URL, so they do not get out of here."""
    local = isinstance(place, Path)
    name = str(place) if local else without_secrets(str(place))
    if local:
        options = _FILE
    elif name.lower().startswith("rtsp"):
        options = _URL | _RTSP
    else:
        options = _URL | (_RESUMING if resuming else {})
    try:
        with av.open(
            f"file:{place}" if local else str(place),
            format=form,
            container_options=_BY_INDEX | options,
            timeout=None if local else PATIENCE_SECONDS,
        ) as container:
            if not (container.streams.video and container.streams.video[0].codec_context):
                raise UsageError(f"{name} holds no video that FFmpeg can decode. Convert it.")
            container.streams.video[0].codec_context.options["max_pixels"] = str(MAX_PIXELS)
            # PyAV has FFmpeg make up the times that a file lacks, which B-frames then shuffle.
            container.flags &= ~Flags.gen_pts.value
            yield container
    except av.FFmpegError as error:
        cause = "it does not answer" if isinstance(error, av.ExitError) else error.strerror
        fix = "Give a whole video file" if local else "Check the URL, and its user and password"
        raise UsageError(f"Cannot read {name}: {cause}. {fix}.") from None


class Video(Recording):
    def __init__(self, place: Path | str, sha256: str, bit_depth: int | None) -> None:
        self._place, self.sha256, self._bit_depth = place, sha256, bit_depth
        with opened(place) as container:
            stream = container.streams.video[0]
            seconds = (container.duration or 0) / av.time_base
            self.length = stream.frames or round(seconds * (stream.average_rate or 0)) or None

    def takes(self) -> Iterator[Take]:
        with opened(self._place, resuming=True) as container:
            yield from decoded(container, self._bit_depth, live=False)


def decoded(container: InputContainer, bit_depth: int | None, *, live: bool) -> Iterator[Take]:
    """A live frame does not wait to see whether the next is lost."""
    stream, frames, display = container.streams.video[0], numbered_frames(container), None
    for seconds, frame, _ in frames if live else without_edges(frames, stream.codec_context):
        time = None if seconds is None else round(1000 * seconds)
        if frame is None:
            yield Take(time, _UNDECODED)
        else:
            display = display or Display(stream, frame, bit_depth)
            yield Take(time, partial(display.pixels, frame))


_UNDECODED = lost("damaged", "it cannot be decoded whole").read
