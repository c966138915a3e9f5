"""What a sensor remembers of each of its conditions, so that none is learned twice."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from torch import Tensor

from stream_tta.adaptation.arrays import Array, Stateful, load_state, state_of
from stream_tta.adaptation.drift import Drift
from stream_tta.adaptation.live.group import Group
from stream_tta.adaptation.live.levels import TrackingGate
from stream_tta.adaptation.live.memory import Memory
from stream_tta.adaptation.live.policy import LivePolicy
from stream_tta.adaptation.live.recogniser import Opening, Recogniser
from stream_tta.adaptation.live.statistics import ConditionStatistics
from stream_tta.methods.state import prefixed, section


@dataclass
class Condition:
    group: Group
    drift: Drift
    gate: TrackingGate
    memory: Memory | None = None
    """Only while the sensor learns, and the condition is present and tracked."""

    def state_dict(self) -> dict[str, Tensor]:
        return prefixed("group", self.group.state_dict()) | state_of(self._parts)

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        self.group.load_state_dict(section(state, "group"))
        load_state(self._parts, state)

    @property
    def _parts(self) -> Mapping[str, Stateful]:
        own: dict[str, Stateful] = {"drift": self.drift, "gate": self.gate}
        return own | ({"memory": self.memory} if self.memory else {})


class Conditions:
    def __init__(
        self,
        statistics: ConditionStatistics,
        policy: LivePolicy,
        new_drift: Callable[[float], Drift],
        new_memory: Callable[[], Memory],
    ) -> None:
        self.statistics, self._policy = statistics, policy
        self._new_drift, self._new_memory = new_drift, new_memory
        self._recogniser, self._known = Recogniser(policy), {0: self._new()}
        self._parts: dict[str, Stateful] = {
            "recogniser": self._recogniser,
            "statistics": statistics,
        }

    def _new(self) -> Condition:
        policy = self._policy
        drift = self._new_drift(policy.evidence_half_life)
        return Condition(Group(policy.first_group_frames), drift, TrackingGate(policy))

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
        recogniser = self._recogniser
        if learn:
            number, opened = recogniser.learn(spectrum)
        else:
            number, opened = recogniser.recognise(spectrum), None
        if opened:
            self._open(opened)
        self.statistics.select(number)
        present = recogniser.present.tolist()
        for other, condition in self._known.items():
            if other != number and not present[other]:
                condition.memory, condition.group.members = None, []

    def _open(self, opened: Opening) -> None:
        """Until it has evidence of its own, its parent's counts."""
        parent, own = self._known[opened.parent], self._new()
        own.gate.gain.load_state_dict(parent.gate.gain.state_dict())
        own.gate.open = parent.gate.open
        self._known[opened.condition] = own
        self.statistics.inherit(opened.condition, opened.parent)

    def memory(self) -> Memory:
        """The current condition's, which is made when it is first needed."""
        self.current.memory = self.current.memory or self._new_memory()
        return self.current.memory

    def stop_tracking(self) -> None:
        """The current condition lets go of its frames and its statistics."""
        self.current.group, self.current.memory = Group(self._policy.first_group_frames), None
        self.statistics.forget()

    def drop_memories(self) -> None:
        for condition in self._known.values():
            condition.memory = None

    def start_again(self) -> None:
        """From the statistics that the network now has, in every condition."""
        self.statistics.level()
        for condition in self._known.values():
            condition.group.tracked, condition.group.size = 0, self._policy.first_group_frames

    def state_dict(self) -> dict[str, Tensor]:
        state = state_of(self._parts)
        for number, condition in sorted(self._known.items()):
            state |= prefixed(f"condition.{number}", condition.state_dict())
        return state

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        load_state(self._parts, state)
        for number in range(self._policy.most_conditions):
            if own := section(state, f"condition.{number}"):
                self._known[number] = self._new()
                if section(own, "memory"):
                    self._known[number].memory = self._new_memory()
                self._known[number].load_state_dict(own)
