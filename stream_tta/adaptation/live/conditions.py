"""What a sensor remembers of each of its conditions, so that none is learned twice."""

import copy
from collections.abc import Callable, Mapping

from torch import Tensor

from stream_tta.adaptation.arrays import Array
from stream_tta.adaptation.drift import Baseline, Drift
from stream_tta.adaptation.live.levels import TrackingGate
from stream_tta.adaptation.live.memory import Memory
from stream_tta.adaptation.live.policy import LivePolicy
from stream_tta.adaptation.live.recogniser import Opening, Recogniser
from stream_tta.adaptation.live.statistics import ANCHOR, under_new_weights, untracked
from stream_tta.adaptation.live.tracking import Group
from stream_tta.adaptation.stateful import Stateful, stored


class Condition(Stateful):
    group: Group = stored("group")
    drift: Drift = stored("drift")
    gate: TrackingGate = stored("gate")
    statistics: Array | None = stored("statistics")
    """None while they are the source's."""
    memory: Memory | None = stored("memory")
    """Only while the sensor learns, and the condition is present and tracked."""

    def __init__(self, baseline: Baseline, policy: LivePolicy) -> None:
        self.group, self.gate = Group(policy.first_group_frames), TrackingGate(policy)
        self.drift = baseline.new_drift(policy.evidence_half_life)
        self.statistics = self.memory = None


class Conditions(Stateful):
    _recogniser: Recogniser = stored("recogniser")
    known: dict[int, Condition] = stored("condition")
    number: int = stored("statistics.current")

    def __init__(
        self,
        source: Array,
        baseline: Baseline,
        policy: LivePolicy,
        new_memory: Callable[[], Memory],
    ) -> None:
        """`source` is the source's statistics."""
        self._source, self._baseline = untracked(source), baseline
        self._policy, self._new_memory = policy, new_memory
        self._recogniser, self.number = Recogniser(policy), 0
        self.known = {0: Condition(baseline, policy)}

    @property
    def current(self) -> Condition:
        return self.known[self.number]

    @property
    def all_sound(self) -> bool:
        """Whether none of those that are present is tracked, or waits to be tried again."""
        changed = [n for n, one in self.known.items() if one.gate.open or one.gate.failed]
        return not changed or not (
            self.number in changed or self._recogniser.present[changed].any()
        )

    def statistics_of(self, condition: Condition) -> Array:
        return self._source if condition.statistics is None else condition.statistics

    def enter(self, spectrum: Array, stands_for: int, *, learn: bool) -> None:
        """Make a frame's condition the current one. A sampled frame `stands_for` several."""
        recogniser = self._recogniser
        if learn:
            self.number, opened = recogniser.learn(spectrum, stands_for)
        else:
            self.number, opened = recogniser.recognise(spectrum), None
        if opened:
            self._open(opened)
        present = recogniser.present.tolist()
        for other, condition in self.known.items():
            if other != self.number and not present[other]:
                condition.memory, condition.group.pixels, condition.group.classes = None, [], []

    def _open(self, opened: Opening) -> None:
        """Until it has evidence of its own, its parent's counts."""
        parent, own = self.known[opened.parent], Condition(self._baseline, self._policy)
        own.gate.gain, own.gate.open = copy.copy(parent.gate.gain), parent.gate.open
        own.statistics, self.known[opened.condition] = parent.statistics, own

    def memory(self) -> Memory:
        """The current condition's, which is made when it is first needed."""
        self.current.memory = self.current.memory or self._new_memory()
        return self.current.memory

    def stop_tracking(self) -> None:
        """The current condition lets go of its frames and its statistics."""
        own, anchor = self.current, self.statistics_of(self.current)[ANCHOR]
        own.group, own.memory = Group(self._policy.first_group_frames), None
        own.statistics = (
            None if (anchor == self._source[ANCHOR]).all() else untracked(anchor).copy()
        )

    def drop_memories(self) -> None:
        for condition in self.known.values():
            condition.memory = None

    def follow_update(self, before: Array, after: Array, number: int, coverage: float) -> None:
        """New weights have so moved the statistics of a batch from the condition of this number."""
        for other, own in self.known.items():
            share = coverage if other == number else 0
            own.statistics = under_new_weights(self.statistics_of(own), before, after, share)

    def start_again(self, anchor: Array | None) -> None:
        """From these statistics or the source's, in every condition."""
        for condition in self.known.values():
            condition.statistics = None if anchor is None else untracked(anchor).copy()
            condition.group.tracked, condition.group.size = 0.0, self._policy.first_group_frames

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        for number in range(self._policy.most_conditions):
            if f"condition.{number}.group.size" in state:
                self.known[number] = own = Condition(self._baseline, self._policy)
                if f"condition.{number}.memory.labels" in state:
                    own.memory = self._new_memory()
        super().load_state_dict(state)
