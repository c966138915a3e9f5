"""The 19 common corruptions: batched, seeded for each image, and continuous in severity.

Hendrycks and Dietterich, Benchmarking Neural Network Robustness to Common Corruptions and
Perturbations, ICLR 2019. Frost is an approximation: see frost.py.
"""

import math
from collections.abc import Sequence

import numpy as np

from stream_tta.corruptions.catalogue import CORRUPTIONS, EXTRAS, Corruption
from stream_tta.corruptions.digital import jpeg_compression
from stream_tta.corruptions.draws import Draws
from stream_tta.corruptions.filters import Field, is_small, truncate
from stream_tta.errors import UsageError, unknown_name
from stream_tta.images import Pixels

BENCHMARK = tuple(CORRUPTIONS)
"""The corruptions' names, in the benchmark's order."""

APPROXIMATED = ("frost",)
EVERY = CORRUPTIONS | EXTRAS
_IMAGENET_QUALITY = 85


def corrupt(images: Pixels, name: str, severity: float, seeds: Sequence[Sequence[int]]) -> Pixels:
    """Corrupt a batch, (N, H, W, 3) or grey. Each result depends on its own seed alone.

    Severity 0 changes nothing, and 1 to 5 are the benchmark's.
    """
    if name not in EVERY:
        raise unknown_name("corruption", name, EVERY)
    if not 0 <= severity <= 5:
        raise UsageError(f"There is no severity {severity}. Give one from 0 to 5.")
    if images.ndim < 3 or images.shape[3:] not in ((), (1,), (3,)) or len(images) != len(seeds):
        raise ValueError(f"Expected {len(seeds)} RGB or grey images, not {images.shape}")
    if severity == 0 or not images.size:
        return images.copy()

    x, draws = images.reshape(*images.shape[:3], -1).astype(np.float32), Draws(seeds)
    result = before_storing(name, x, draws, severity)
    if not is_small(x):  # ImageNet-C is stored as JPEG, which is part of its look
        stored = jpeg_compression(result, draws, _IMAGENET_QUALITY)
        result = stored if severity >= 1 else np.rint(_blend(result, stored, severity))
    return result.astype(np.uint8).reshape(images.shape)


def before_storing(name: str, x: Field, draws: Draws, severity: float) -> Field:
    """For a severity above 0. It takes and gives whole grey levels."""
    return truncate(_at(EVERY[name], severity, x, draws))


def _at(corruption: Corruption, severity: float, x: Field, draws: Draws) -> Field:
    rows = corruption.small if is_small(x) else corruption.large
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
