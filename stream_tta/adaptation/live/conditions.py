"""What a sensor remembers of each of its conditions, so that none is learned twice."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from torch import Tensor

from stream_tta.adaptation.arrays import Array, Stateful, load_state, state_of
from stream_tta.adaptation.live.caution import Caution
from stream_tta.adaptation.live.group import Group
from stream_tta.adaptation.live.memory import Memory
from stream_tta.adaptation.live.recogniser import MOST, Opening, Recogniser
from stream_tta.adaptation.live.statistics import ConditionStatistics
from stream_tta.methods.state import prefixed, section


@dataclass
class Condition:
    group: Group
    caution: Caution
    memory: Memory | None
    """None while the condition is absent."""

    def state_dict(self) -> dict[str, Tensor]:
        return prefixed("group", self.group.state_dict()) | state_of(self._parts)

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        self.group.load_state_dict(section(state, "group"))
        if not section(state, "memory"):
            self.memory = None
        load_state(self._parts, state)

    @property
    def _parts(self) -> Mapping[str, Stateful]:
        return {"caution": self.caution} | ({"memory": self.memory} if self.memory else {})


class Conditions:
    def __init__(self, statistics: ConditionStatistics, new: Callable[[], Condition]) -> None:
        self.statistics, self._new = statistics, new
        self._recogniser, self._known = Recogniser(), {0: new()}
        self._parts: dict[str, Stateful] = {
            "recogniser": self._recogniser,
            "statistics": statistics,
        }

    @property
    def number(self) -> int:
        return self.statistics.current

    @property
    def current(self) -> Condition:
        return self._known[self.number]

    @property
    def numbers(self) -> tuple[int, ...]:
        return tuple(sorted(self._known))

    def enter(self, spectrum: Array, *, learn: bool) -> None:
        """Make a frame's condition the current one."""
        before, recogniser = self.current, self._recogniser
        if learn:
            number, opened = recogniser.learn(spectrum)
        else:
            number, opened = recogniser.recognise(spectrum), None
        if opened:
            self._open(opened)
        self.statistics.select(number)
        # Until it has frames of its own, it learns from those before, which are at least balanced.
        self.current.memory = self.current.memory or copy.deepcopy(before.memory)
        present = recogniser.present.tolist()
        for other, condition in self._known.items():
            if other != number and not present[other]:
                condition.memory, condition.group.members = None, []

    def _open(self, opened: Opening) -> None:
        parent = self._known[opened.parent]
        group = Group(members=parent.group.give_up(opened.frames - 1))
        caution = self._new().caution
        caution.inherit(parent.caution)
        self._known[opened.condition] = Condition(group, caution, None)
        self.statistics.inherit(opened.condition, opened.parent)

    def start_again(self) -> None:
        """From the statistics that the network now has, in every condition."""
        self.statistics.level()
        for condition in self._known.values():
            condition.group.tracked = 0

    def state_dict(self) -> dict[str, Tensor]:
        state = state_of(self._parts)
        for number, condition in sorted(self._known.items()):
            state |= prefixed(f"condition.{number}", condition.state_dict())
        return state

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        load_state(self._parts, state)
        for number in range(MOST):
            if own := section(state, f"condition.{number}"):
                self._known[number] = self._new()
                self._known[number].load_state_dict(own)
