"""Which image one sensor sees at each position, and under which corruption."""

import random
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from stream_tta.scenarios.catalogue import Order, Scenario, Segment

CONCENTRATION = 0.1
"""Of the Dirichlet distribution that deals the classes into runs. Less makes them longer."""

Indices = NDArray[np.int64]


class Schedule:
    """It holds one segment's order at a time, or for a mixed scenario one lap's."""

    def __init__(
        self, scenario: Scenario, chosen: Sequence[int], truths: Indices, seed: int, sensor: int
    ) -> None:
        self._scenario = scenario
        self._images = np.array(shuffled(chosen, f"{seed}/{sensor}") if sensor else chosen)
        self._truths = truths
        self._seeds = (seed, sensor)
        self._drawn: tuple[int, Indices] | None = None

    def at(self, position: int) -> tuple[Segment, int]:
        """The segment, and the image's index in the data."""
        segments, order, _ = self._scenario
        number, place = divmod(position, len(self._images))
        match order:
            case Order.RUNS:
                place = self._draw(number)[place]
            case Order.LAPS if number >= len(segments):
                place = self._draw(number // len(segments))[place]
            case Order.MIXED:
                number, place = divmod(self._draw(0)[position], len(self._images))
        return segments[number % len(segments)], int(self._images[place])

    def _draw(self, number: int) -> Indices:
        if self._drawn is None or self._drawn[0] != number:
            segments, order, _ = self._scenario
            # The last seed keeps these draws apart from those of the frame at that position.
            generator = np.random.default_rng([*self._seeds, number, order.value])
            if order is Order.RUNS:
                places = in_runs(self._truths[self._images], generator)
            else:
                copies = len(segments) if order is Order.MIXED else 1
                places = generator.permutation(copies * len(self._images))
            self._drawn = number, places
        return self._drawn[1]


def shuffled(indices: Sequence[int], seed: int | str) -> list[int]:
    order = list(indices)
    random.Random(seed).shuffle(order)
    return order


def in_runs(truths: Indices, generator: np.random.Generator) -> Indices:
    """An order of the samples: each class is dealt unevenly over as many chunks as classes."""
    classes = np.unique(truths)
    chunks: list[list[Indices]] = [[] for _ in classes]
    sizes = np.zeros(len(classes), np.int64)
    for label in classes:
        members = generator.permutation(np.flatnonzero(truths == label))
        # Drawing for the open chunks alone equals drawing for all, zeroing and renormalising.
        unfilled = np.flatnonzero(sizes < len(truths) / len(classes))
        shares = generator.dirichlet(np.full(len(unfilled), CONCENTRATION))
        cuts = (shares.cumsum() * len(members)).astype(np.int64)[:-1]
        for chunk, run in zip(unfilled, np.split(members, cuts), strict=True):
            if len(run):
                chunks[chunk].append(run)
                sizes[chunk] += len(run)
    return np.concatenate([runs[i] for runs in chunks for i in generator.permutation(len(runs))])
