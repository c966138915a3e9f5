"""The 15 common corruptions: batched, seeded for each image, and continuous in severity.

Hendrycks and Dietterich, Benchmarking Neural Network Robustness to Common Corruptions and
Perturbations, ICLR 2019. Frost is an approximation: see frost.py.
"""

import math
from collections.abc import Sequence

import numpy as np

from stream_tta.corruptions.catalogue import CORRUPTIONS, Corruption
from stream_tta.corruptions.digital import jpeg_compression
from stream_tta.corruptions.draws import Draws
from stream_tta.corruptions.filters import Field, truncate
from stream_tta.errors import UsageError, unknown_name
from stream_tta.images import Pixels

BENCHMARK = tuple(CORRUPTIONS)
"""The corruptions' names, in the benchmark's order."""

APPROXIMATED = ("frost",)
SMALL, LARGE = 32, 224
_IMAGENET_QUALITY = 85


def corrupt(images: Pixels, name: str, severity: float, seeds: Sequence[Sequence[int]]) -> Pixels:
    """Corrupt a batch of 32- or 224-pixel images. Each result depends on its own seed alone.

    Severity 0 changes nothing, and 1 to 5 are the benchmark's.
    """
    if name not in CORRUPTIONS:
        raise unknown_name("corruption", name, CORRUPTIONS)
    if not 0 <= severity <= 5:
        raise UsageError(f"There is no severity {severity}. Give one from 0 to 5.")
    if images.shape not in [(len(seeds), side, side, 3) for side in (SMALL, LARGE)]:
        raise ValueError(f"Expected {len(seeds)} RGB images of side 32 or 224, not {images.shape}")
    if severity == 0:
        return images.copy()

    draws = Draws(seeds)
    result = truncate(_at(CORRUPTIONS[name], severity, images.astype(np.float32), draws))
    if images.shape[1] == LARGE:  # ImageNet-C is stored as JPEG, which is part of its look
        stored = jpeg_compression(result, draws, _IMAGENET_QUALITY)
        result = stored if severity >= 1 else np.rint(_blend(result, stored, severity))
    return result.astype(np.uint8)


def _at(corruption: Corruption, severity: float, x: Field, draws: Draws) -> Field:
    rows = corruption.small if x.shape[1] == SMALL else corruption.large
    below = math.floor(severity)
    share = severity - below
    if share == 0:
        return corruption.apply(x, draws, *rows[below - 1])
    if corruption.neutral is not None:
        low = rows[below - 1] if below else corruption.neutral(*rows[0])
        between = (a + share * (b - a) for a, b in zip(low, rows[below], strict=True))
        return corruption.apply(x, draws, *between)
    weaker = corruption.apply(x, draws, *rows[below - 1]) if below else x
    stronger = corruption.apply(x, draws, *rows[below])
    return _blend(weaker.clip(0, 255), stronger.clip(0, 255), share)


def _blend(a: Field, b: Field, share: float) -> Field:
    return a + share * (b - a)
