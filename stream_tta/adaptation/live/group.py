"""The frames of one condition that wait to be tracked, and how far its tracking has come."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from stream_tta.adaptation.arrays import Array


class Member(NamedTuple):
    pixels: Array
    classes: Array
    """The probabilities that it was answered with."""


@dataclass
class Group:
    size: int
    members: list[Member] = field(default_factory=list)
    tracked: float = 0
    """The frames behind the statistics."""

    def add(self, member: Member, most: int) -> list[Member]:
        """Returns all its members if it is now full, and starts the next."""
        self.members.append(member)
        if len(self.members) < self.size:
            return []
        members, self.members = self.members, []
        self.size = min(most, 2 * len(members))
        return members

    def state_dict(self) -> dict[str, Tensor]:
        counts = [self.size, self.tracked]
        state = {"counts": torch.tensor(counts, dtype=torch.float64)}
        columns = zip(Member._fields, zip(*self.members, strict=True), strict=False)
        return state | {name: torch.from_numpy(np.stack(column)) for name, column in columns}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        size, self.tracked = state["counts"].tolist()
        self.size = int(size)
        columns = (state[name].numpy() if name in state else () for name in Member._fields)
        self.members = list(map(Member, *columns))
