"""Frames keep their numbers, in whatever they are packed and however that is damaged."""

from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import av
import numpy as np
import pytest

from filming import play

FRAMES, RATE, BITS = 90, 25, 7
B_FRAMES = ("libx264", "libx265", "mpeg4", "mpeg2video")
PACKINGS = {
    "mp4": ("libx264", "libx265", "mpeg4", "libvpx-vp9", "libsvtav1"),
    "mov": ("libx264", "mjpeg", "prores"),
    "mkv": ("libx264", "libx265", "mpeg4", "libvpx-vp9", "libsvtav1", "mjpeg", "ffv1"),
    "webm": ("libvpx", "libvpx-vp9"),
    "avi": ("libx264", "mpeg4", "mjpeg"),
    "ts": ("libx264", "libx265", "mpeg2video"),
    "flv": ("libx264", "flv"),
    "mpg": ("mpeg2video",),
    "wmv": ("wmv2",),
}
BARE = {"h264": ("libx264",), "hevc": ("libx265",), "mjpeg": ("mjpeg",)}


def cases(packings):
    return [
        (suffix, codec, b_frames)
        for suffix, codecs in packings.items()
        for codec in codecs
        for b_frames in (0, 2)[: 1 + (codec in B_FRAMES)]
        if codec in av.codecs_available
    ]


def picture(number, chance):
    """Its number is in stripes, below noise that gives each frame some bytes."""
    bits = np.array([number >> at & 1 for at in range(BITS)] + [0]).repeat(8)
    grey = np.tile(40 + 160 * bits, (64, 1))
    grey[:24] = chance.integers(0, 256, (24, 64))
    return grey.astype(np.uint8)[..., None].repeat(3, 2)


def number_in(pixels):
    return sum(int(pixels[40:, 8 * at + 2 : 8 * at + 6].mean() > 120) << at for at in range(BITS))


def write(path, codec, b_frames=0, stamps=range(FRAMES), first=0):
    chance = np.random.default_rng(0)
    options = {
        "libx264": {"x264-params": f"b-adapt=0:scenecut=0:bframes={b_frames}"},
        "libx265": {"x265-params": f"b-adapt=0:scenecut=0:bframes={b_frames}:log-level=none"},
        "libvpx": {"cpu-used": "8"},
        "libvpx-vp9": {"cpu-used": "8", "deadline": "realtime"},
    }
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, RATE, options.get(codec))
        stream.cctx.width, stream.cctx.height = 64, 64
        stream.cctx.gop_size, stream.cctx.bit_rate = 12, 200_000
        stream.cctx.pix_fmt = {"mjpeg": "yuvj420p", "prores": "yuv422p10le"}.get(codec, "yuv420p")
        stream.codec_context.max_b_frames, stream.codec_context.thread_count = b_frames, 1
        for number, stamp in enumerate(stamps, first):
            frame = av.VideoFrame.from_ndarray(picture(number, chance), "rgb24")
            frame.pts, frame.time_base = stamp, Fraction(1, RATE)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def seen(path):
    shots = play(path)
    assert [shot.id for shot in shots] == [str(n) for n in range(len(shots))]
    return [None if shot.loss else number_in(shot.pixels) for shot in shots], shots


@pytest.mark.parametrize(("suffix", "codec", "b_frames"), cases(PACKINGS))
def test_each_frame_keeps_its_number_or_is_counted(suffix, codec, b_frames, tmp_path, full):
    # As root, SVT-AV1 gives its caller's thread real-time priority. The servers of later tests
    # would inherit that, and starve each other.
    with ThreadPoolExecutor(1) as apart:
        path = apart.submit(write, tmp_path / f"cam.{suffix}", codec, b_frames).result()
    numbers, shots = seen(path)
    assert numbers == [*range(FRAMES)]
    late = [shot.time - 40 * n for n, shot in enumerate(shots)]
    # In a program stream, FFmpeg itself gives a few B-frames their neighbours' times.
    assert max(map(abs, late)) <= (80 if (suffix, b_frames) == ("mpg", 2) else 0)
    assert late[-1] == 0

    sound, ended_early = path.read_bytes(), 0
    for share in np.random.default_rng(1).uniform(0.25, 0.6, 30 if full else 3):
        at = int(share * len(sound))
        path.write_bytes(sound[:at] + bytes(4096) + sound[at + 4096 :])
        numbers, _ = seen(path)
        assert len(numbers) == FRAMES, at
        assert [n for n, number in enumerate(numbers) if number not in (n, None)] == [], at
        ended_early += numbers[-1] is None
    assert ended_early <= full  # as where FLV's reader finds no way on


@pytest.mark.parametrize(("suffix", "codec", "b_frames"), cases(BARE))
def test_a_bare_stream_goes_at_the_rate_that_it_states(suffix, codec, b_frames, tmp_path):
    numbers, shots = seen(write(tmp_path / f"cam.{suffix}", codec, b_frames))
    assert numbers == [*range(FRAMES)]
    assert [shot.time for shot in shots] == [40 * n for n in range(FRAMES)]


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts", "avi", "flv"])
def test_a_pause_in_a_sound_recording_is_no_loss(suffix, tmp_path):
    stamps = [*range(20), *range(60, 80), *range(80, 120, 2)]
    numbers, shots = seen(write(tmp_path / f"cam.{suffix}", "libx264", stamps=stamps))
    assert numbers == [*range(60)]
    assert [shot.time for shot in shots] == [40 * stamp for stamp in stamps]


@pytest.mark.parametrize("b_frames", [0, 2])
def test_time_goes_on_where_two_recordings_were_joined(b_frames, tmp_path):
    parts = [write(tmp_path / f"{n}.ts", "libx264", b_frames, range(20), n) for n in (0, 20)]
    (path := tmp_path / "cam.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    numbers, shots = seen(path)
    assert numbers == [*range(40)]
    assert [shot.time for shot in shots] == [40 * n for n in range(40)]


@pytest.mark.parametrize("stamps", [range(60), [*range(20), *range(21, 41), *range(70, 90)]])
@pytest.mark.parametrize(
    ("name", "codec", "packing", "coding"),
    [
        ("a.ts", "libx264", {}, {}),
        ("a.ts", "libx264", {"muxrate": "4M"}, {}),
        ("a.mpg", "mpeg2video", {}, {}),
        ("a.mp4", "libx264", {"movflags": "frag_keyframe+empty_moov"}, {}),
        ("a.mkv", "mpeg2video", {}, {"b": "3M", "minrate": "3M", "maxrate": "3M", "bufsize": "1M"}),
        ("a.avi", "libx264", {}, {}),
        ("a.wmv", "wmv2", {}, {}),
    ],
)
def test_a_sound_recording_with_audio_loses_nothing(name, codec, packing, coding, stamps, tmp_path):
    chance = np.random.default_rng(0)
    with av.open(str(tmp_path / name), "w", container_options=packing) as container:
        stream, audio = (
            container.add_stream(codec, RATE, coding),
            container.add_stream("mp2", 44100),
        )
        stream.cctx.width, stream.cctx.height, stream.cctx.gop_size = 192, 192, 12
        for stamp in range(stamps[-1] + 15):
            if stamp in stamps:
                pixels = chance.integers(0, 256, (192, 192, 3), np.uint8)
                frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
                frame.pts, frame.time_base = stamp, Fraction(1, RATE)
                container.mux(stream.encode(frame))
            sound = av.AudioFrame.from_ndarray(np.zeros((1, 2 * 1764), np.int16), "s16", "stereo")
            sound.sample_rate, sound.pts = 44100, 1764 * stamp
            container.mux(audio.encode(sound))
        container.mux([*stream.encode(), *audio.encode()])
    assert [shot.loss for shot in play(tmp_path / name)] == [None] * 60
