"""The benchmark's constants: each corruption's parameters at severities 1 to 5."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from stream_tta.corruptions import blur, digital, frost, noise, spatter, weather
from stream_tta.corruptions.filters import Field

Row = tuple[float, ...]


@dataclass(frozen=True)
class Corruption:
    apply: Callable[..., Field]
    """Takes the images, the draws and one row of parameters."""
    small: Sequence[Row]
    """CIFAR-C's rows, for 32 pixels."""
    large: Sequence[Row]
    """ImageNet-C's rows, for 224 pixels."""
    neutral: Callable[..., Row] | None = None
    """Turns the first row into one that changes nothing.

    With it, parameters are interpolated between severities. Without it (one is a whole number,
    or no value is neutral) the two neighbouring results are cross-faded.
    """


def _each(*values: float) -> list[Row]:
    return [(value,) for value in values]


CORRUPTIONS = {
    "gaussian_noise": Corruption(
        noise.gaussian_noise,
        _each(0.04, 0.06, 0.08, 0.09, 0.10),
        _each(0.08, 0.12, 0.18, 0.26, 0.38),
        lambda sigma: (0,),
    ),
    "shot_noise": Corruption(
        noise.shot_noise, _each(500, 250, 100, 75, 50), _each(60, 25, 12, 5, 3)
    ),
    "impulse_noise": Corruption(
        noise.impulse_noise,
        _each(0.01, 0.02, 0.03, 0.05, 0.07),
        _each(0.03, 0.06, 0.09, 0.17, 0.27),
        lambda amount: (0,),
    ),
    "defocus_blur": Corruption(
        blur.defocus_blur,
        [(0.3, 0.4), (0.4, 0.5), (0.5, 0.6), (1, 0.2), (1.5, 0.1)],
        [(3, 0.1), (4, 0.5), (6, 0.5), (8, 0.5), (10, 0.5)],
    ),
    "glass_blur": Corruption(
        blur.glass_blur,
        [(0.05, 1, 1), (0.25, 1, 1), (0.4, 1, 1), (0.25, 1, 2), (0.4, 1, 2)],
        [(0.7, 1, 2), (0.9, 2, 1), (1, 2, 3), (1.1, 3, 2), (1.5, 4, 2)],
    ),
    "motion_blur": Corruption(
        blur.motion_blur,
        [(6, 1), (6, 1.5), (6, 2), (8, 2), (9, 2.5)],
        [(10, 3), (15, 5), (15, 8), (15, 12), (20, 15)],
    ),
    "zoom_blur": Corruption(
        blur.zoom_blur,
        [(0.01, 7), (0.01, 12), (0.01, 16), (0.01, 21), (0.01, 26)],
        [(0.01, 12), (0.01, 16), (0.02, 11), (0.02, 13), (0.03, 11)],
    ),
    "snow": Corruption(
        weather.snow,
        [
            (0.1, 0.2, 1, 0.6, 8, 3, 0.95),
            (0.1, 0.2, 1, 0.5, 10, 4, 0.9),
            (0.15, 0.3, 1.75, 0.55, 10, 4, 0.9),
            (0.25, 0.3, 2.25, 0.6, 12, 6, 0.85),
            (0.3, 0.3, 1.25, 0.65, 14, 12, 0.8),
        ],
        [
            (0.1, 0.3, 3, 0.5, 10, 4, 0.8),
            (0.2, 0.3, 2, 0.5, 12, 4, 0.7),
            (0.55, 0.3, 4, 0.9, 12, 8, 0.7),
            (0.55, 0.3, 4.5, 0.85, 12, 8, 0.65),
            (0.55, 0.3, 2.5, 0.85, 12, 12, 0.55),
        ],
    ),
    "frost": Corruption(
        frost.frost,
        [(1, 0.2), (1, 0.3), (0.9, 0.4), (0.85, 0.4), (0.75, 0.45)],
        [(1, 0.4), (0.8, 0.6), (0.7, 0.7), (0.65, 0.7), (0.6, 0.75)],
        lambda kept, amount: (1, 0),
    ),
    "fog": Corruption(
        weather.fog,
        [(0.2, 3), (0.5, 3), (0.75, 2.5), (1, 2), (1.5, 1.75)],
        [(1.5, 2), (2, 2), (2.5, 1.7), (2.5, 1.5), (3, 1.4)],
        lambda amount, decay: (0, decay),
    ),
    "brightness": Corruption(
        weather.brightness,
        _each(0.05, 0.1, 0.15, 0.2, 0.3),
        _each(0.1, 0.2, 0.3, 0.4, 0.5),
        lambda amount: (0,),
    ),
    "contrast": Corruption(
        digital.contrast,
        _each(0.75, 0.5, 0.4, 0.3, 0.15),
        _each(0.4, 0.3, 0.2, 0.1, 0.05),
        lambda factor: (1,),
    ),
    "elastic_transform": Corruption(
        digital.elastic_transform,
        [(0, 0, 2.56), (1.6, 6.4, 2.24), (2.56, 1.92, 1.92), (3.2, 1.28, 1.6), (3.2, 0.96, 0.96)],
        [
            (488, 170.8, 24.4),
            (488, 19.52, 48.8),
            (12.2, 2.44, 4.88),
            (17.08, 2.44, 4.88),
            (29.28, 2.44, 4.88),
        ],
        lambda strength, sigma, jitter: (0, sigma, 0),
    ),
    "pixelate": Corruption(
        digital.pixelate, _each(30, 28, 27, 24, 20), _each(134, 112, 89, 67, 56)
    ),
    "jpeg_compression": Corruption(
        digital.jpeg_compression, _each(80, 65, 58, 50, 40), _each(25, 18, 15, 10, 7)
    ),
}

EXTRAS = {
    "speckle_noise": Corruption(
        noise.speckle_noise,
        _each(0.06, 0.1, 0.12, 0.16, 0.2),
        _each(0.15, 0.2, 0.35, 0.45, 0.6),
        lambda sigma: (0,),
    ),
    "gaussian_blur": Corruption(
        blur.gaussian_blur, _each(0.4, 0.6, 0.7, 0.8, 1), _each(1, 2, 3, 4, 6), lambda sigma: (0,)
    ),
    "spatter": Corruption(
        spatter.spatter,
        [
            (0.62, 0.1, 0.7, 0.7, 0.5, False),
            (0.65, 0.1, 0.8, 0.7, 0.5, False),
            (0.65, 0.3, 1, 0.69, 0.5, False),
            (0.65, 0.1, 0.7, 0.69, 0.6, True),
            (0.65, 0.1, 0.5, 0.68, 0.6, True),
        ],
        [
            (0.65, 0.3, 4, 0.69, 0.6, False),
            (0.65, 0.3, 3, 0.68, 0.6, False),
            (0.65, 0.3, 2, 0.68, 0.5, False),
            (0.65, 0.3, 1, 0.65, 1.5, True),
            (0.67, 0.4, 1, 0.65, 1.5, True),
        ],
    ),
    "saturate": Corruption(
        digital.saturate,
        [(0.3, 0), (0.1, 0), (1.5, 0), (2, 0.1), (2.5, 0.2)],
        [(0.3, 0), (0.1, 0), (2, 0), (5, 0.1), (20, 0.2)],
        lambda factor, offset: (1, 0),
    ),
}
"""In the archives, but not in the benchmark's sequence."""
