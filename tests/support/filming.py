"""Footage to play, and what comes of playing it."""

import av
import numpy as np
from PIL import ExifTags, Image

from harness import TINY
from stream_tta.models.manifest import locate_bundle, read_manifest
from stream_tta.scenarios.replays import open_replay
from stream_tta.settings.stream import ReplaySettings

CLASSES = read_manifest(locate_bundle(TINY)).classes


def numbered(count, height=32, width=48):
    """Frames whose grey says which they are, even after compression."""
    return [np.full((height, width, 3), 20 + 5 * n, np.uint8) for n in range(count)]


def numbers_of(shots):
    return [round((shot.pixels.mean() - 20) / 5) for shot in shots if shot.pixels is not None]


def write_video(path, frames, fps=5, codec="libx264", **options):
    with av.open(str(path), "w", container_options=options) as container:
        stream = container.add_stream(codec, fps)
        stream.cctx.height, stream.cctx.width = frames[0].shape[:2]
        stream.cctx.pix_fmt, stream.cctx.gop_size = "yuvj420p" if codec == "mjpeg" else "yuv420p", 5
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
    return path


def write_images(folder, frames, names=None, times=None):
    for n, frame in enumerate(frames):
        path, exif = folder / (names[n] if names else f"img{n}.jpg"), Image.Exif()
        if times and times[n]:
            exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = times[n]
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(frame).save(path, exif=exif, quality=95)
    return folder


def play(footage, start=0, bundle=None, **settings):
    """Every shot but the marks of a sensor's end."""
    stream = open_replay(ReplaySettings(footage=str(footage), **settings), bundle)
    return [shot for some in stream.play(start) for shot in some if shot.id is not None]
