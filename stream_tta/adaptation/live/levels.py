"""How far a sensor adapts, and the evidence by which it goes up and down."""

import math

from stream_tta.adaptation.drift import Departure
from stream_tta.adaptation.live.policy import LivePolicy
from stream_tta.adaptation.stateful import Stateful, stored


class Gain(Stateful):
    """Whether the adapted model has lately been the better one: a t-test that forgets."""

    total: float = stored("total")
    squares: float = stored("squares")

    def __init__(self, half_life: float, floor: float) -> None:
        self._decay, self._floor = 0.5 ** (1 / half_life), floor
        self.total = self.squares = 0.0

    def add(self, gain: float) -> None:
        self.total = self._decay * self.total + gain
        self.squares = self._decay**2 * self.squares + gain**2

    def clear(self) -> None:
        self.total = self.squares = 0.0

    @property
    def score(self) -> float:
        """In standard errors."""
        return self.total / math.sqrt(self.squares + self._floor)


class TrackingGate(Stateful):
    """Whether one condition is tracked, and how much of the answer that earns."""

    gain: Gain = stored("gain")
    open: bool = stored("open")
    failed: bool = stored("failed")
    """Whether it was shut though its frames had changed."""
    frames: int = stored("frames")
    """Since it was opened or shut."""

    def __init__(self, policy: LivePolicy) -> None:
        self._policy = policy
        self.gain = Gain(policy.evidence_half_life, policy.evidence_floor)
        self.open, self.failed, self.frames = False, False, 0

    @property
    def share(self) -> float:
        policy = self._policy
        share = policy.neutral_share + policy.share_per_score * self.gain.score
        return min(policy.most_share, max(0, share)) if self.open else 0

    def review(self, departure: Departure) -> bool:
        """Count a frame. It is true if that has shut the gate."""
        policy = self._policy
        self.frames += 1
        if not self.open:
            least = policy.sound_distance + policy.chance_margin * departure.chance
            if departure.distance > least and self.frames >= self.failed * policy.rest_frames:
                self.open, self.frames = True, 0
            return False
        sound = departure.distance < policy.sound_distance + departure.chance
        if self.frames >= policy.trial_frames and (
            sound or self.gain.score < -policy.verdict_score
        ):
            self.open, self.failed, self.frames = False, not sound, 0
            self.gain.clear()
        return not self.open


class LearningGate(Stateful):
    """Whether the method may learn. That goes by all of the sensor's frames."""

    gain: Gain = stored("gain")
    proven: int = stored("proven")
    """The frames in a row for which the gain has been clear."""
    untracked: int = stored("untracked")
    """The latest frames, in a row, that were at the level frozen."""

    def __init__(self, policy: LivePolicy, batch_size: int) -> None:
        self._policy, self._proof_frames = policy, max(1, policy.proof_share * batch_size)
        self.gain = Gain(policy.lasting_half_life, policy.evidence_floor)
        self.proven = self.untracked = 0

    @property
    def open(self) -> bool:
        return self.proven >= self._proof_frames

    def review(self, gain: float | None) -> bool:
        """Count a frame, which has no gain if it was not tracked. It is true if that shuts it."""
        policy = self._policy
        self.untracked = self.untracked + 1 if gain is None else 0
        if gain is not None:
            self.gain.add(gain)
            if not self.open:
                self.proven = self.proven + 1 if self.gain.score > policy.learning_score else 0
        harms = self.open and self.gain.score < -policy.verdict_score
        return harms or self.untracked == policy.recovered_frames

    def shut(self) -> None:
        """Tracking has to prove itself anew."""
        self.proven = 0
        self.gain.clear()
