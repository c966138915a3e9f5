"""Images to corrupt, and how far they have changed."""

import io

import numpy as np
from PIL import Image
from scipy import ndimage


def pictures(count, side):
    """Smooth and colourful, with some texture."""
    rng = np.random.default_rng(0)
    smooth = ndimage.gaussian_filter(rng.normal(size=(count, side, side, 3)), (0, 2, 2, 0))
    return (128 + 40 * smooth / smooth.std()).clip(0, 255).astype(np.uint8)


def seeds(count, seed=0):
    return [(seed, index) for index in range(count)]


def distance(a, b):
    return np.abs(a.astype(float) - b).mean()


def encoded(pixels, kind="JPEG", **options):
    Image.fromarray(pixels).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()
