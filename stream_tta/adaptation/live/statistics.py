"""One condition's BatchNorm statistics, as three rows of (2, channels). None ever changes.

In the columns of a mixing, the first row has its map and the second the gaps in the correlations.
Both are 0 for the source, and no update moves them.
"""

import numpy as np
import torch

from stream_tta.adaptation.arrays import Array
from stream_tta.methods.class_statistics import EPSILON

NORMALISING = 0
"""What the network normalises with."""
OBSERVED = 1
"""What the condition's frames give, without their classes' part."""
ANCHOR = 2
"""What tracking moves from: the source's or, under new weights, an update's frames'."""


def untracked(anchor: Array) -> Array:
    """They take no memory of their own."""
    return np.broadcast_to(anchor, (3, *anchor.shape))


def under_new_weights(statistics: Array, before: Array, after: Array, coverage: float) -> Array:
    """Moved as the weights have moved one batch's statistics.

    The anchor moves on to that batch's, as far as its `coverage` of the condition's classes goes.
    """
    rows, old, new = map(torch.tensor, (statistics, before, after))
    ratio = (new[1] + EPSILON) / (old[1] + EPSILON)
    rows[:, 0].sub_(old[0]).mul_(ratio.sqrt()).add_(new[0])
    rows[:, 1].mul_(ratio)
    rows[ANCHOR].lerp_(new, coverage)
    return rows.numpy()
