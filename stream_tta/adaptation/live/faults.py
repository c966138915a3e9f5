"""What `prepare` has found out about tracking this model under each family of faults."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from torch import Tensor

from stream_tta.adaptation.arrays import Array
from stream_tta.methods.state import section
from stream_tta.models.bundle import TRACKING

KEY = f"{TRACKING}.faults"
"""Their prefix in a bundle."""


class KnownFaults(NamedTuple):
    """A row for each."""

    gaps: Array
    """How it moves the frozen model's first layers."""
    biases: Array
    """What tracking gained in accuracy under it, less what it gained in confidence."""

    @classmethod
    def read(cls, prepared: Mapping[str, Tensor]) -> "KnownFaults | None":
        own = section(prepared, KEY)
        return cls(*(own[name].numpy() for name in cls._fields)) if own else None

    def bias_at(self, gap: Array) -> float:
        """The faults' own, weighted by their likeness to these frames.

        Each counts as far as the frames have departed, by the square of the gap: slight damage
        does a model hardly any harm.
        """
        sizes, size = np.vecdot(self.gaps, self.gaps) + 1e-9, gap @ gap
        likeness = np.vecdot(self.gaps, gap).clip(min=0) ** 2 / sizes
        reached = np.minimum(1, size / sizes)
        return float(likeness @ (reached * self.biases) / (likeness.sum() + 1e-9))
