"""Random numbers for a batch, each image's from its own seed."""

from collections.abc import Sequence

import numpy as np

from stream_tta.corruptions.filters import Field


class Draws:
    """Every call starts again from the seeds, so that all severities see the same numbers.

    A corruption that needs several independent draws gives each a `stream` of its own.
    """

    def __init__(self, seeds: Sequence[Sequence[int]]) -> None:
        self._seeds = seeds

    def uniform(
        self, shape: tuple[int, ...], low: float = 0, high: float = 1, stream: int = 0
    ) -> Field:
        unit = np.stack([rng.random(shape, np.float32) for rng in self._generators(stream)])
        return low + (high - low) * unit

    def normal(self, shape: tuple[int, ...], stream: int = 0) -> Field:
        return np.stack(
            [rng.standard_normal(shape, np.float32) for rng in self._generators(stream)]
        )

    def _generators(self, stream: int) -> list[np.random.Generator]:
        return [np.random.default_rng([stream, *seed]) for seed in self._seeds]
