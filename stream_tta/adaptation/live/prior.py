"""Leans an answer towards the classes just seen, as far as the stream has shown that this helps."""

import numpy as np

from stream_tta.adaptation.arrays import Array, follow
from stream_tta.adaptation.live.policy import LivePolicy
from stream_tta.adaptation.stateful import Stateful, stored


class ClassPrior(Stateful):
    recent: Array = stored("recent")
    evidence: Array = stored("evidence")
    """For each strength, how well it has foretold the model's answers: a log-likelihood."""

    def __init__(self, classes: int, policy: LivePolicy) -> None:
        self._policy, self._strengths = policy, np.array(policy.prior_strengths, np.float32)
        self.recent = np.full(classes, 1 / classes, np.float32)
        self.evidence = np.zeros_like(self._strengths)

    def weigh(self, probabilities: Array) -> Array:
        strength = self._strengths[self.evidence.argmax()]
        in_view = self.recent**self._policy.prior_sharpness
        weighed: Array = probabilities * (1 + strength * in_view / in_view.sum())
        weighed /= weighed.sum()
        return weighed

    def learn(self, probabilities: Array) -> None:
        foretold = 1 + self._strengths * (self.recent * probabilities).sum()
        self.evidence *= self._policy.prior_memory
        self.evidence += np.log(foretold / (1 + self._strengths / len(self.recent)))
        self.evidence[1:] -= self._policy.prior_toll
        follow(self.recent, probabilities, self._policy.prior_recency)
