"""Digital corruptions."""

import io
from collections.abc import Callable

import numpy as np
from PIL import Image

from stream_tta.corruptions.draws import Draws
from stream_tta.corruptions.filters import Field, gaussian, sample


def contrast(x: Field, draws: Draws, factor: float) -> Field:
    mean: Field = x.mean(axis=(1, 2), keepdims=True, dtype=np.float64).astype(np.float32)
    return (x - mean) * factor + mean


def elastic_transform(
    x: Field, draws: Draws, strength: float, sigma: float, jitter: float
) -> Field:
    height, width = x.shape[1:3]
    rows, columns = np.mgrid[:height, :width]

    # The warp reads backwards: it needs the affine map from the moved points to the old ones.
    corners = np.array([(1, 1), (1, -1), (-1, -1)]) * (min(height, width) // 3)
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
    return _through_pillow(x, lambda image: image.resize((side, side), box).resize(image.size, box))


def jpeg_compression(x: Field, draws: Draws, quality: int) -> Field:
    def recode(image: Image.Image) -> Image.Image:
        buffer = io.BytesIO()
        image.save(buffer, "JPEG", quality=quality)
        return Image.open(buffer)

    return _through_pillow(x, recode)


def _through_pillow(x: Field, change: Callable[[Image.Image], Image.Image]) -> Field:
    changed = [np.asarray(change(Image.fromarray(image))) for image in x.astype(np.uint8)]
    return np.stack(changed).astype(np.float32)
