"""A video's frames as a player shows them."""

import av
import numpy as np
from av.video.reformatter import ColorTrc

from stream_tta.errors import UsageError
from stream_tta.footage.recording import LostFrameError
from stream_tta.images import MAX_PIXELS, BadImageError, Pixels, to_8_bits

_HDR = {ColorTrc.SMPTE2084: "PQ", ColorTrc.ARIB_STD_B67: "HLG"}
_TONE_MAPPING = (
    "zscale=t=linear,format=gbrpf32le,zscale=p=bt709,tonemap=hable,"
    "zscale=t=bt709:m=bt709:r=tv,format=yuv420p"
)


class Display:
    def __init__(self, stream: av.VideoStream, first: av.VideoFrame, bit_depth: int | None) -> None:
        self._bit_depth, self._stretch = bit_depth, stream.sample_aspect_ratio or 1
        # Once only, since a frame whose side data has been read waits for the garbage collector.
        matrix = first.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5] if matrix else (1, 0, 0, 0, 1)
        self._transposed = abs(b) > abs(a)
        across, down = (c, b) if self._transposed else (a, d)
        self._steps = -1 if down < 0 else 1, -1 if across < 0 else 1

    def pixels(self, frame: av.VideoFrame) -> Pixels:
        if frame.color_trc in _HDR:
            raise UsageError(
                f"The video is HDR ({_HDR[ColorTrc(frame.color_trc)]}), whose levels a model would "
                f"misread. Convert it: ffmpeg -i IN -vf {_TONE_MAPPING} OUT.mp4"
            )
        width = max(1, round(frame.width * self._stretch))
        if width * frame.height > MAX_PIXELS:
            raise LostFrameError("damaged", f"it would be shown with over {MAX_PIXELS:,} pixels")
        deep = frame.format.components[0].bits == 16  # which may hold fewer, as an image's may
        # PyAV keeps its converter's threads, which a forked child would wait for for ever.
        pixels = frame.to_ndarray(format="rgb48le" if deep else "rgb24", width=width, threads=1)
        if deep:
            try:
                pixels = to_8_bits(pixels, self._bit_depth)
            except BadImageError as error:
                raise LostFrameError("damaged", str(error)) from error
        pixels = pixels.swapaxes(0, 1) if self._transposed else pixels
        return np.ascontiguousarray(pixels[:: self._steps[0], :: self._steps[1]], np.uint8)
