"""A video's frames reach the model as a player would show them."""

from fractions import Fraction

import av
import numpy as np
import pytest

from filming import play
from stream_tta import UsageError

CORNER = np.zeros((32, 48, 3), np.uint8)
CORNER[:16, :16] = 255


def write(path, pixels, prepare=lambda stream: None, codec="libx264", layouts=("rgb24", "yuv420p")):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 5)
        (stream.cctx.height, stream.cctx.width), stream.cctx.pix_fmt = pixels.shape[:2], layouts[1]
        prepare(stream)
        container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, layouts[0])))
        container.mux(stream.encode())
    return path


def assert_shown(path, expected):
    (shot,) = play(path)
    assert shot.pixels.shape == expected.shape
    assert np.abs(shot.pixels.astype(int) - expected).mean() < 6


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("mirrored", [False, True])
def test_it_is_turned_and_mirrored_as_its_matrix_says(turns, mirrored, tmp_path):
    content = write(path := tmp_path / "a.mp4", CORNER).read_bytes()
    a, b, c, d = np.linalg.matrix_power([[0, -1], [1, 0]], turns).ravel()
    sign, at = -1 if mirrored else 1, content.index(b"tkhd") + 44
    matrix = np.array([sign * a, b, 0, sign * c, d, 0, 0, 0, 2**14]) << 16
    path.write_bytes(content[:at] + matrix.astype(">i4").tobytes() + content[at + 36 :])
    assert_shown(path, np.rot90(CORNER, turns)[:, ::sign])


def test_wide_pixels_are_stretched(tmp_path):
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    assert_shown(write(tmp_path / "a.mp4", CORNER[:, ::2].copy(), widen), CORNER)


def test_full_range_keeps_its_dark_greys(tmp_path):
    grey = np.full_like(CORNER, 20)
    assert_shown(write(tmp_path / "a.mp4", grey, layouts=("rgb24", "yuvj420p")), grey)


@pytest.mark.parametrize(("curve", "name"), [(16, "PQ"), (18, "HLG")])
def test_hdr_is_refused_by_name(curve, name, tmp_path):
    def tag(stream):
        stream.codec_context.options = {"x264-params": f"transfer={names[curve]}"}

    names = {16: "smpte2084", 18: "arib-std-b67"}
    with pytest.raises(UsageError, match=f"HDR .{name}"):
        play(write(tmp_path / "a.mp4", CORNER, tag))


def test_twelve_bits_in_sixteen_are_read_as_in_an_image(tmp_path):
    levels = np.arange(32 * 48).reshape(32, 48) % 256
    deep = (16 * levels + 8).astype(np.uint16)
    path = write(tmp_path / "a.mkv", deep, codec="ffv1", layouts=("gray16le",) * 2)
    assert np.array_equal(play(path, bit_depth=12)[0].pixels[..., 1], levels)
