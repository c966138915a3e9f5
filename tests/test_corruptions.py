import io
import math
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

from harness import ROOT
from stream_tta import UsageError, corrupt
from stream_tta.corruptions import BENCHMARK, blur, filters, noise
from stream_tta.corruptions.draws import Draws


def pictures(count, side):
    """Smooth and colourful, with some texture."""
    rng = np.random.default_rng(0)
    smooth = ndimage.gaussian_filter(rng.normal(size=(count, side, side, 3)), (0, 2, 2, 0))
    return (128 + 40 * smooth / smooth.std()).clip(0, 255).astype(np.uint8)


def seeds(count, seed=0):
    return [(seed, index) for index in range(count)]


def distance(a, b):
    return np.abs(a.astype(float) - b).mean()


@pytest.mark.parametrize("name", BENCHMARK)
@given(severity=st.floats(0, 5), cut=st.integers(1, 4), seed=st.integers(0, 2**32 - 1))
def test_an_image_comes_out_the_same_in_any_batch(name, severity, cut, seed):
    images, keys = pictures(5, 32), seeds(5, seed)
    parts = [corrupt(images[s], name, severity, keys[s]) for s in (slice(cut), slice(cut, None))]
    assert np.array_equal(corrupt(images, name, severity, keys), np.concatenate(parts))
    assert np.array_equal(images, pictures(5, 32))


@pytest.mark.parametrize("name", BENCHMARK)
def test_every_severity_works_at_224_pixels(name):
    images = pictures(2, 224)
    assert np.array_equal(corrupt(images, name, 0, seeds(2)), images)
    results = [corrupt(images[:1], name, severity, seeds(1)) for severity in range(1, 6)]
    assert all(distance(result, images[:1]) > 1 for result in results)
    assert len({result.tobytes() for result in results}) == 5
    assert np.array_equal(corrupt(images, name, 5, seeds(2))[:1], results[-1])


@pytest.mark.parametrize("name", BENCHMARK)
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


@pytest.mark.parametrize("name", BENCHMARK)
@pytest.mark.filterwarnings("error")
def test_black_and_white_images_do_no_harm(name):
    images = np.stack([np.full((32, 32, 3), level, np.uint8) for level in (0, 255)])
    black, white = corrupt(images, name, 5, seeds(2))
    assert black.mean() < white.mean()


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
    flat = np.ones((1, 24, 24, 3), np.float32)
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


def test_all_rows_of_the_reference_table_match(cifar10):
    script = ROOT / "benchmarks/corruption_reference.py"
    result = subprocess.run([sys.executable, script, cifar10], capture_output=True, text=True)
    assert "75 of 75" in result.stdout, result.stdout + result.stderr
