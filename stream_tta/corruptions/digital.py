"""Digital corruptions."""

import io
from collections.abc import Callable

import numpy as np
from PIL import Image

from stream_tta.corruptions.draws import Draws
from stream_tta.corruptions.filters import Field, gaussian, sample, scale_of, side_of


def contrast(x: Field, draws: Draws, factor: float) -> Field:
    mean: Field = x.mean(axis=(1, 2), keepdims=True, dtype=np.float64).astype(np.float32)
    return (x - mean) * factor + mean


def saturate(x: Field, draws: Draws, factor: float, offset: float) -> Field:
    """Change HSV's saturation. A grey pixel has the hue of red; a grey image has no hue."""
    if x.shape[3] == 1:
        return x
    value = x.max(axis=3, keepdims=True)
    chroma = value - x.min(axis=3, keepdims=True)
    hue = np.where(
        chroma > 0, (value - x) / np.maximum(chroma, 1e-6), np.array([0, 1, 1], np.float32)
    )
    changed: Field = value - hue * np.minimum(factor * chroma + offset * value, value)
    return changed


def elastic_transform(
    x: Field, draws: Draws, strength: float, sigma: float, jitter: float
) -> Field:
    height, width = x.shape[1:3]
    rows, columns = np.mgrid[:height, :width]
    # Smoothing divides the shifts by about sigma, so their strength takes the scale twice.
    scale, third = scale_of(x), min(height, width) // 3
    strength, sigma = strength * scale**2, sigma * scale
    jitter = min(jitter * scale, 0.7 * third)  # more could fold a strip over

    # The warp reads backwards: it needs the affine map from the moved points to the old ones.
    corners = np.array([(1, 1), (1, -1), (-1, -1)]) * max(1, third)
    old = corners + np.array([width // 2, height // 2])
    moved = old + draws.uniform((3, 2), -jitter, jitter)
    back = np.linalg.solve(np.dstack([moved, np.ones((len(x), 3))]), old[None])[..., None, None]
    origin = back[:, 0] * columns + back[:, 1] * rows + back[:, 2]
    warped = sample(x, origin[:, 1], origin[:, 0], "mirror")

    noise = draws.uniform((height, width, 2), -1, 1, stream=1)
    shifts = strength * gaussian(noise, sigma, reach=3, borders="reflect")
    return sample(warped, rows + shifts[..., 1], columns + shifts[..., 0], "reflect")


def pixelate(x: Field, draws: Draws, side: int) -> Field:
    box = Image.Resampling.BOX
    # An image that is smaller than the benchmark's keeps the benchmark's blocks.
    share = side / max(side_of(x), side_of(x) / scale_of(x))
    height, width = (max(1, round(length * share)) for length in x.shape[1:3])
    return _through_pillow(x, lambda one: one.resize((width, height), box).resize(one.size, box))


def jpeg_compression(x: Field, draws: Draws, quality: int) -> Field:
    def recode(image: Image.Image) -> Image.Image:
        buffer = io.BytesIO()
        image.save(buffer, "JPEG", quality=quality)
        return Image.open(buffer)

    return _through_pillow(x, recode)


def _through_pillow(x: Field, change: Callable[[Image.Image], Image.Image]) -> Field:
    images = (x[..., 0] if x.shape[3] == 1 else x).astype(np.uint8)
    changed = [np.asarray(change(Image.fromarray(image))) for image in images]
    return np.stack(changed).reshape(x.shape).astype(np.float32)
