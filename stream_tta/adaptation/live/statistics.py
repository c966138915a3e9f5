"""One network's BatchNorm statistics in each of a sensor's conditions."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn

from stream_tta.methods.class_statistics import EPSILON
from stream_tta.models.norms import Statistics, read_statistics


class ConditionStatistics:
    """Each row is (2, channels): the means and the variances of all layers, side by side.

    The network holds what it normalises with in the current condition, and `table` the others'.
    """

    def __init__(self, network: nn.Module, conditions: int) -> None:
        held = read_statistics(network)
        self._names, self._widths = list(held), [len(mean) for mean, _ in held.values()]
        self._buffers = [
            network.get_submodule(name).get_buffer(kind)
            for kind in ("running_mean", "running_var")
            for name in held
        ]
        self.table = self._held().repeat(conditions, 1, 1)
        self.anchors = self.table.clone()
        """What tracking moves from: the source's or, under new weights, an update's frames'."""
        self.observed = self.table.clone()
        """What each condition's frames give, without their classes' part."""
        self.current = 0

    def by_layer(self, rows: Tensor) -> dict[str, Tensor]:
        """Views of the current condition's row."""
        return dict(zip(self._names, rows[self.current].split(self._widths, 1), strict=True))

    def select(self, condition: int) -> None:
        if condition != self.current:
            self._put_away()
            self.current = condition
            self._bring_out()

    def inherit(self, condition: int, parent: int) -> None:
        self._put_away()
        for rows in (self.table, self.anchors):
            rows[condition] = rows[parent]
        self._bring_out()

    def forget(self) -> None:
        """Undo the current condition's tracking."""
        self.table[self.current] = self.anchors[self.current]
        self._bring_out()

    def level(self) -> None:
        """Give every condition the statistics that the network now has."""
        self.table[:] = self.anchors[:] = self._held()

    def take_as_observed(self, *, anchored: bool) -> None:
        """For a state that holds only what each condition normalises with."""
        self._put_away()
        for rows in (self.observed, self.anchors)[: 1 + anchored]:
            rows.copy_(self.table)

    def take_over(
        self, load: Callable[[], None], before: Statistics, condition: int, coverage: float
    ) -> None:
        """Load new weights, and move all statistics as those moved one batch's.

        They come with that batch's statistics. Its own condition's anchor moves to those, as far as
        its `coverage` of the classes goes.
        """
        self._put_away()
        load()
        if not self._names:
            return
        old, new = torch.cat([torch.stack(before[name]) for name in self._names], 1), self._held()
        ratio = (new[1] + EPSILON) / (old[1] + EPSILON)
        for rows in (self.table, self.observed, self.anchors):
            rows[:, 0].sub_(old[0]).mul_(ratio.sqrt()).add_(new[0])
            rows[:, 1].mul_(ratio)
        self.anchors[condition].lerp_(new, coverage)
        self._bring_out()

    def state_dict(self) -> dict[str, Tensor]:
        rows = {"table": self.table, "observed": self.observed, "anchors": self.anchors}
        return rows | {"current": torch.tensor(self.current)}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        self.table.copy_(state["table"])
        self.observed.copy_(state["observed"])
        self.anchors.copy_(state["anchors"])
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
