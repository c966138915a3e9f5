"""Image files as cameras really write them."""

import struct
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from adapting import CLEAN, TRUTHS, adapter
from pictures import distance, encoded, pictures
from stream_tta import RunSettings, images, run
from stream_tta.images import BadImageError, decode

PICTURE = pictures(1, 64)[0]
DEEP = np.random.default_rng(0).integers(0, 4096, (8, 8, 3), np.uint16)


@pytest.mark.parametrize("options", [{}, {"optimize": True}, {"restart_marker_rows": 1}], ids=str)
@pytest.mark.parametrize("quality", [30, 75, 100])
def test_a_jpeg_may_lack_its_end_marker_but_not_its_pixels(options, quality):
    for picture in pictures(8, 64):
        whole = encoded(picture, quality=quality, **options)
        assert np.array_equal(decode(whole[:-2]), decode(whole))
        with pytest.raises(BadImageError, match="truncated"):
            decode(whole[: len(whole) * 9 // 10])


def test_faulty_exif_costs_no_image_and_no_turn():
    plain = decode(encoded(PICTURE))
    assert np.array_equal(decode(encoded(PICTURE, dpi=(72, 72), exif=b"Exif\0\0junk" * 3)), plain)
    tags = struct.pack("<HHHII", 2, 0x112, 3, 1, 6) + struct.pack("<HHI4sI", 0x11A, 2, 3, b"72", 0)
    turned = decode(encoded(PICTURE, exif=b"Exif\0\0II*\0\x08\0\0\0" + tags))
    assert np.array_equal(turned, np.rot90(plain, -1))


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_turned_as_pillow_would(kind, orientation, tmp_path):
    from PIL.ImageOps import exif_transpose

    (exif := Image.Exif())[0x112] = orientation
    Image.fromarray(PICTURE[:40]).save(path := tmp_path / "one", kind, exif=exif)
    assert np.array_equal(decode(path), exif_transpose(Image.open(path)))


def colour_png(values, kind=2):
    def chunk(content):
        return (
            struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))
        )

    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    head = b"IHDR" + struct.pack(">IIBBBBB", *values.shape[1::-1], 16, kind, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        map(chunk, (head, b"IDAT" + zlib.compress(rows), b"IEND"))
    )


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "colour"])
def test_12_bits_in_16_are_scaled_by_the_setting_and_else_warned_of(kind, caplog):
    images._suggest_bit_depth.cache_clear()
    values = DEEP if kind == "colour" else DEEP[..., :1].repeat(3, 2)
    file = colour_png(values) if kind == "colour" else encoded(values[..., 0], kind)
    assert np.array_equal(decode(file, 12), values >> 4)
    assert np.array_equal(decode(file, 16), values >> 8)
    assert not caplog.text
    assert np.array_equal(decode(file), values >> 8)
    assert "--bit-depth 12" in caplog.text
    with pytest.raises(BadImageError, match="--bit-depth 10"):
        decode(file, 10)


@pytest.mark.parametrize(
    "file", [b"P6 8 8 65535\n" + DEEP.astype(">u2").tobytes(), colour_png(DEEP[..., :2], 4)]
)
def test_12_bits_that_pillow_cannot_reach_are_warned_of_or_refused(file, caplog):
    images._suggest_bit_depth.cache_clear()
    assert np.array_equal(decode(file), decode(file, 16))
    assert "--bit-depth 12" in caplog.text
    with pytest.raises(BadImageError, match="colour PPM, or for grey with alpha"):
        decode(file, 12)


@pytest.mark.parametrize(("largest", "depth"), [(4095, None), (4095, 12), (65535, 12)])
def test_a_pgm_may_state_its_own_range(largest, depth):
    file = b"P5 8 8 %d\n" % largest + DEEP[..., 0].astype(">u2").tobytes()
    assert np.array_equal(decode(file, depth)[..., 0], DEEP[..., 0] >> 4)


def test_floats_are_refused_and_not_clipped():
    with pytest.raises(BadImageError, match="float32"):
        decode(encoded(np.full((4, 4), 0.5, np.float32), "TIFF"))


@pytest.mark.parametrize("given", ["data", "footage"])
def test_the_depth_reaches_every_reader(given, tmp_path):
    def answers(bits, **settings):
        for number, (image, truth) in enumerate(zip(CLEAN[:4], TRUTHS, strict=False)):
            (folder := tmp_path / f"{bits}/{truth}").mkdir(parents=True, exist_ok=True)
            deep = image[..., 0].astype(np.uint16) << (bits - 8)
            Image.fromarray(deep).save(folder / f"{number}.png")
        settings |= {given: str(tmp_path / f"{bits}"), "bundle": "sample", "method": "source"}
        run(RunSettings(**settings, out=tmp_path / "out"))
        fed = adapter(bit_depth=bits).feed(folder / "3.png", time=0)
        return (tmp_path / "out/predictions.csv").read_text(), fed

    assert answers(12, bit_depth=12) == answers(16)


def test_a_large_jpeg_is_decoded_smaller_and_a_small_one_is_not():
    large = np.asarray(Image.fromarray(PICTURE).resize((2400, 2100)))
    small = decode(encoded(large), least_side=512)
    assert small.shape == (525, 600, 3)
    assert distance(images.fit(small, 32), images.fit(large, 32)) < 1
    assert decode(encoded(large[:1000]), least_side=512).shape == (1000, 2400, 3)


def test_no_more_pixels_are_decoded_at_once_than_one_image_may_have(monkeypatch):
    def slow(image, _):
        inside.add(threading.current_thread())
        time.sleep(0.05)
        crowds.append(len(inside))
        inside.remove(threading.current_thread())

    inside, crowds, file = set(), [], encoded(np.zeros((4000, 5000), bool), "PNG")
    monkeypatch.setattr(images, "to_rgb", slow)
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(decode, [file] * 6))
    assert len(crowds) == 6
    assert max(crowds) <= 2
