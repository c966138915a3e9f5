import colorsys
import io
import math
import subprocess
import sys

import cv2
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

from harness import ROOT
from pictures import distance, pictures, seeds
from stream_tta import UsageError, corrupt
from stream_tta.corruptions import EVERY, before_storing, blur, filters, noise, spatter
from stream_tta.corruptions.draws import Draws


@pytest.mark.parametrize("name", EVERY)
@given(severity=st.floats(0, 5), cut=st.integers(1, 4), seed=st.integers(0, 2**32 - 1))
def test_an_image_comes_out_the_same_in_any_batch(name, severity, cut, seed):
    images, keys = pictures(5, 32), seeds(5, seed)
    parts = [corrupt(images[s], name, severity, keys[s]) for s in (slice(cut), slice(cut, None))]
    assert np.array_equal(corrupt(images, name, severity, keys), np.concatenate(parts))
    assert np.array_equal(images, pictures(5, 32))


@pytest.mark.parametrize("name", EVERY)
def test_every_severity_works_at_224_pixels(name):
    images = pictures(2, 224)
    assert np.array_equal(corrupt(images, name, 0, seeds(2)), images)
    results = [corrupt(images[:1], name, severity, seeds(1)) for severity in range(1, 6)]
    assert all(distance(result, images[:1]) > 1 for result in results)
    assert len({result.tobytes() for result in results}) == 5
    assert np.array_equal(corrupt(images, name, 5, seeds(2))[:1], results[-1])


@pytest.mark.parametrize("name", EVERY)
def test_severity_is_continuous_from_zero(name):
    images = pictures(8, 32)

    def at(severity):
        return corrupt(images, name, severity, seeds(8))

    assert np.array_equal(at(0), images)
    for severity in np.arange(0, 5, 0.5):
        # Truncation alone can move every pixel by one level.
        assert distance(at(severity), at(severity + 0.001)) < 1.1
        assert distance(at(severity + 0.499), at(severity + 0.5)) < 1.1
    assert distance(at(2.5), at(2)) > 0
    assert distance(at(2.5), at(3)) > 0


@pytest.mark.parametrize("name", EVERY)
@pytest.mark.filterwarnings("error")
def test_black_and_white_images_do_no_harm(name):
    images = np.stack([np.full((32, 32, 3), level, np.uint8) for level in (0, 255)])
    black, white = corrupt(images, name, 5, seeds(2))
    assert black.mean() < white.mean()


@pytest.mark.parametrize("name", EVERY)
@pytest.mark.filterwarnings("error")
@settings(max_examples=12)
@example(height=1, width=1, channels=(), severity=5)
@example(height=2, width=700, channels=(3,), severity=5)
@example(height=130, width=70, channels=(1,), severity=1.5)
@given(
    height=st.integers(1, 70),
    width=st.integers(1, 70),
    channels=st.sampled_from([(), (1,), (3,)]),
    severity=st.floats(0, 5),
)
def test_any_size_aspect_and_grey_works(name, height, width, channels, severity):
    images = np.random.default_rng(0).integers(0, 256, (2, height, width, *channels), np.uint8)
    result = corrupt(images, name, severity, seeds(2))
    assert (result.shape, result.dtype) == (images.shape, np.uint8)
    assert np.array_equal(result[1:], corrupt(images[1:], name, severity, seeds(2)[1:]))
    assert np.array_equal(corrupt(images, name, 0, seeds(2)), images)


@pytest.mark.parametrize(
    "name", ["defocus_blur", "motion_blur", "gaussian_blur", "pixelate", "snow"]
)
def test_a_severity_looks_alike_at_twice_the_size(name):
    small = pictures(1, 224).astype(np.float32)
    large = before_storing(name, small.repeat(2, 1).repeat(2, 2), Draws(seeds(1)), 5)
    usual = before_storing(name, small, Draws(seeds(1)), 5)
    halved = large.reshape(1, 224, 2, 224, 2, 3).mean((2, 4))
    assert distance(halved, usual) < 0.3 * distance(small, usual)


def test_a_wide_defocus_kernel_gives_the_same_through_the_fft(monkeypatch):
    x = pictures(1, 224).astype(np.float32)
    quick = blur.defocus_blur(x, None, 6, 0.5)
    monkeypatch.setattr(blur, "LARGEST_DIRECT", math.inf)
    assert np.allclose(quick, blur.defocus_blur(x, None, 6, 0.5), atol=1e-3)


@pytest.mark.parametrize(("severity", "a", "b"), [(2, 0.1, 0), (3, 1.5, 0), (5, 2.5, 0.2)])
def test_saturate_equals_a_trip_through_hsv(severity, a, b):
    images = pictures(1, 32)
    images[0, 0, :2] = [[90] * 3, [0] * 3]
    hsv = (colorsys.rgb_to_hsv(*pixel / 255) for pixel in images.reshape(-1, 3))
    expected = 255 * np.array([colorsys.hsv_to_rgb(h, min(1, a * s + b), v) for h, s, v in hsv])
    gaps = expected - corrupt(images, "saturate", severity, seeds(1)).reshape(-1, 3)
    assert -1e-3 < gaps.min() < gaps.max() < 1.001


def test_speckle_grows_with_the_signal_and_mud_is_brown():
    for level in (50, 100):
        noisy = corrupt(np.full((4, 32, 32, 3), level, np.uint8), "speckle_noise", 5, seeds(4))
        assert noisy.std() == pytest.approx(0.2 * level, rel=0.03)
    white = np.full((1, 224, 224, 3), 255, np.float32)
    muddy = before_storing("spatter", white, Draws(seeds(1)), 5).reshape(-1, 3)
    assert np.abs(muddy.min(0) - (63, 42, 20)).max() <= 2
    assert 0.05 < (muddy[:, 0] < 255).mean() < 0.5


@pytest.mark.parametrize(
    ("side", "deviation", "sigma"), [(32, 0.3, 1), (224, 0.3, 3), (224, 0.3, 2)]
)
def test_water_equals_opencvs_steps(side, deviation, sigma):
    layer = ndimage.gaussian_filter(
        np.random.default_rng(0).normal(0.65, deviation, (side,) * 2), sigma
    )
    layer = (255 * np.where(layer < 0.68, 0, layer)).astype(np.uint8)
    edges = cv2.Canny(layer, 50, 150)
    assert np.array_equal(spatter.edges_of(layer.astype(np.float32)), edges > 0)
    depth = np.minimum(cv2.distanceTransform(255 - edges, cv2.DIST_L2, 5), 20)
    depth = cv2.equalizeHist(cv2.blur(depth, (3, 3)).astype(np.uint8))
    relief = cv2.filter2D(depth, cv2.CV_8U, np.array([[-2, -1, 0], [-1, 1, 1], [0, 1, 2]]))
    glints = layer * cv2.blur(relief, (3, 3)).astype(np.float32)
    ours = spatter.glints_of(layer.astype(np.float32))
    assert distance(ours, glints / glints.max()) < 0.02 * ours.mean()


def test_large_images_are_stored_as_jpeg_as_imagenet_c_is():
    (image,) = images = pictures(1, 224)
    mean = image.mean(axis=(0, 1))
    file = io.BytesIO()
    Image.fromarray(((image - mean) * 0.4 + mean).astype(np.uint8)).save(file, "JPEG", quality=85)
    assert (
        distance(corrupt(images, "contrast", 1, seeds(1))[0], np.asarray(Image.open(file))) < 0.01
    )


@pytest.mark.parametrize("reach", [1, 2, 4])
def test_a_glass_pass_equals_the_benchmarks_scan(reach):
    rng = np.random.default_rng(reach)
    images, offsets = rng.random((2, 20, 20, 3)), rng.integers(-reach, reach, (2, 2, 20, 20))
    expected = images.copy()
    for image, (down, across) in zip(expected, offsets, strict=True):
        for row in range(20 - reach, reach, -1):
            for column in range(20 - reach, reach, -1):
                image[row, column] = image[row + down[row, column], column + across[row, column]]
    assert np.array_equal(blur.copy_from_neighbours(images, offsets, reach), expected)


def test_a_streak_is_one_sided():
    point = np.zeros((1, 15, 15, 1), np.float32)
    point[0, 7, 7] = 255
    weights = np.exp(-(np.arange(5) ** 2) / 8)
    expected = np.zeros((15, 15))
    for tap, weight in enumerate(weights / weights.sum()):
        down, across = (math.ceil(tap * f(math.radians(40)) - 0.5) for f in (math.sin, math.cos))
        expected[7 - down, 7 - across] += 255 * weight
    assert np.array_equal(
        filters.streak(point, 2, 2, np.array([40.0]))[0, ..., 0], np.floor(expected)
    )


@pytest.mark.parametrize("factor", [1, 1.06, 1.25, 2.25])
def test_zoom_equals_a_crop_enlarged_with_corners_aligned(factor):
    images = pictures(1, 32).astype(np.float32)
    kept = math.ceil(32 / factor)
    crop = slice((32 - kept) // 2, (32 - kept) // 2 + kept)
    large = ndimage.zoom(images[:, crop, crop], (1, factor, factor, 1), order=1, mode="nearest")
    trim = slice((large.shape[1] - 32) // 2, (large.shape[1] - 32) // 2 + 32)
    assert np.allclose(filters.zoom(images, factor), large[:, trim, trim], atol=1e-3)


@pytest.mark.parametrize(("radius", "gain"), [(6, 1), (8, 1.013), (10, 1.011)])
def test_the_widest_defocus_kernels_brighten_as_the_benchmarks_do(radius, gain):
    flat = np.ones((1, 224, 224, 3), np.float32)
    assert blur.defocus_blur(flat, None, radius, 0.5).mean() == pytest.approx(gain, abs=6e-4)


def test_shot_noise_is_poisson():
    counts = (
        noise.shot_noise(np.full((8, 64, 64, 3), 51, np.float32), Draws(seeds(8)), 60) * 60 / 255
    )
    assert (counts.mean(), counts.var()) == pytest.approx((12, 12), rel=0.02)


def test_bad_names_and_severities_are_named():
    with pytest.raises(UsageError, match="Did you mean 'fog'"):
        corrupt(pictures(1, 32), "fogg", 1, seeds(1))
    with pytest.raises(UsageError, match="0 to 5"):
        corrupt(pictures(1, 32), "fog", float("nan"), seeds(1))


@pytest.mark.full
def test_all_rows_of_the_reference_table_match(cifar10):
    script = ROOT / "benchmarks/corruption_reference.py"
    result = subprocess.run([sys.executable, script, cifar10], capture_output=True, text=True)
    assert "75 of 75" in result.stdout, result.stdout + result.stderr
