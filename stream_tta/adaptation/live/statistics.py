"""One network's BatchNorm statistics in each of a sensor's conditions."""

from collections.abc import Callable, Collection, Mapping

import torch
from torch import Tensor, nn

from stream_tta.methods.class_statistics import EPSILON
from stream_tta.models.norms import Statistics, read_statistics


class ConditionStatistics:
    """The network holds those of the current condition, and a table those of the others."""

    def __init__(self, network: nn.Module, tracked: Collection[str], conditions: int) -> None:
        held = read_statistics(network)
        self._names, self._widths = list(held), [len(mean) for mean, _ in held.values()]
        self._buffers = [
            network.get_submodule(name).get_buffer(kind)
            for kind in ("running_mean", "running_var")
            for name in held
        ]
        self.table = self._held().repeat(conditions, 1, 1)
        """(conditions, 2, channels): the means and the variances of all layers, side by side."""
        self.current = 0
        flags = torch.tensor([name in tracked for name in held], dtype=torch.bool)
        widths = torch.tensor(self._widths, dtype=torch.int64)
        self._tracked = flags.repeat_interleave(widths).to(self.table.device)

    def select(self, condition: int) -> None:
        if condition != self.current:
            self._put_away()
            self.current = condition
            self._bring_out()

    def inherit(self, condition: int, parent: int) -> None:
        self._put_away()
        self.table[condition] = self.table[parent]
        self._bring_out()

    def level(self) -> None:
        """Give every condition the statistics that the network now has."""
        self.table[:] = self._held()

    def take_over(
        self, load: Callable[[], None], before: Statistics, condition: int, coverage: float
    ) -> None:
        """Load new weights, and move all statistics as those moved one batch's.

        They come with that batch's statistics. In the batch's own condition, the layers that
        are not tracked move to them, as far as its `coverage` of the classes goes.
        """
        self._put_away()
        load()
        if not self._names:
            return
        old, new = torch.cat([torch.stack(before[name]) for name in self._names], 1), self._held()
        ratio = (new[1] + EPSILON) / (old[1] + EPSILON)
        self.table[:, 0].sub_(old[0]).mul_(ratio.sqrt()).add_(new[0])
        self.table[:, 1].mul_(ratio)
        self.table[condition] = self.table[condition].lerp(new, coverage * ~self._tracked)
        self._bring_out()

    def state_dict(self) -> dict[str, Tensor]:
        return {"table": self.table, "current": torch.tensor(self.current)}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        self.table.copy_(state["table"])
        self.current = int(state["current"])

    def _held(self) -> Tensor:
        return torch.cat(self._buffers).view(2, -1) if self._buffers else torch.zeros(2, 0)

    def _put_away(self) -> None:
        self.table[self.current] = self._held()

    def _bring_out(self) -> None:
        if self._buffers:
            torch._foreach_copy_(
                self._buffers, self.table[self.current].flatten().split(self._widths * 2)
            )
