"""Says, once, when batches are too unmixed for batch mode. No answer depends on it."""

import logging
import math
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from stream_tta.adaptation.guard import TRUSTED_DRIFT

log = logging.getLogger(__name__)

_LEAST_BATCH = 16


class ClassRunWarning:
    def __init__(self, classes: int) -> None:
        self._classes, self._said = classes, False

    def watch(self, sensor: str, labels: Sequence[object], drift: float | None) -> None:
        """Best by the frozen answers, since batch statistics spread any batch over the classes."""
        if len(labels) < _LEAST_BATCH or self._said:
            return
        shares = [count / len(labels) for count in Counter(labels).values()]
        by_chance = sum(share**2 for share in shares)
        repeats = sum(a == b for a, b in pairwise(labels)) / (len(labels) - 1)
        in_runs = repeats - by_chance > (1 - by_chance) * max(0.4, 4 / math.sqrt(len(labels)))
        trusted = drift is not None and drift < TRUSTED_DRIFT
        if (in_runs and by_chance < 0.8) or (trusted and max(shares) > (3 + 1 / self._classes) / 4):
            self._said = True
            log.warning(
                "The batches of %r are dominated by one class at a time, which can make batch "
                "mode worse than the frozen model. Use --mode live.",
                sensor,
            )
