"""Draws the frames to label. Only those on which the two models differ can tell them apart."""

import random
from collections.abc import Sequence
from typing import NamedTuple

from stream_tta.prediction import Prediction, is_changed

DIFFERING = 0.5
"""Their least share of the sample, if there are so many."""


class Drawn(NamedTuple):
    number: int
    """Among the predictions."""
    stands_for: float


def draw(predictions: Sequence[Prediction], count: int, seed: int) -> list[Drawn]:
    """In random order, so that the first so many are a fair sample too."""
    generator, count = random.Random(seed), min(count, len(predictions))
    differing = [n for n, one in enumerate(predictions) if is_changed(one)]
    others = [n for n, one in enumerate(predictions) if not is_changed(one)]
    wanted = max(round(count * max(DIFFERING, len(differing) / len(predictions))), 1)
    taken = max(min(wanted, len(differing), count - bool(others)), count - len(others))
    drawn = [
        Drawn(index, len(group) / size)
        for group, size in ((differing, taken), (others, count - taken))
        for index in generator.sample(group, size)
    ]
    generator.shuffle(drawn)
    return drawn
