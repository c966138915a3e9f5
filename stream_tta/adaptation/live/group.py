"""The frames of one condition that wait to be tracked, and how far its tracking has come."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from stream_tta.adaptation.arrays import Array

GROUP = 20
"""The statistics move after each group of so many frames."""
FIRST_GROUP = 4
"""In a new condition they move sooner. Each group is then twice the one before."""


class Member(NamedTuple):
    pixels: Array
    classes: Array
    """The probabilities that it was answered with."""


@dataclass
class Group:
    size: int = FIRST_GROUP
    members: list[Member] = field(default_factory=list)
    tracked: float = 0
    """The frames behind the statistics, since the last sudden change."""
    usual: float = 0.01
    """How far off a full group usually is."""
    cuts: float = 0
    """From one scene to another, lately."""

    @classmethod
    def at_phase(cls, phase: float) -> "Group":
        """So that sensors that start together do not all track together."""
        return cls(FIRST_GROUP + int(phase * (GROUP - FIRST_GROUP)))

    def add(self, member: Member) -> list[Member]:
        """Returns all its members if it is now full, and starts the next."""
        self.members.append(member)
        if len(self.members) < self.size:
            return []
        self.size = min(GROUP, 2 * len(self.members))
        return self.give_up(len(self.members))

    def give_up(self, count: int) -> list[Member]:
        """Its latest members, or as many of them as it has."""
        kept = max(0, len(self.members) - count)
        self.members, taken = self.members[:kept], self.members[kept:]
        return taken

    def state_dict(self) -> dict[str, Tensor]:
        counts = [self.size, self.tracked, self.usual, self.cuts]
        state = {"counts": torch.tensor(counts, dtype=torch.float64)}
        columns = zip(Member._fields, zip(*self.members, strict=True), strict=False)
        return state | {name: torch.from_numpy(np.stack(column)) for name, column in columns}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        size, self.tracked, self.usual, self.cuts = state["counts"].tolist()
        self.size = int(size)
        columns = (state[name].numpy() if name in state else () for name in Member._fields)
        self.members = list(map(Member, *columns))
