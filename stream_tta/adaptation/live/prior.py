"""Leans an answer towards the classes just seen, as far as the stream has shown that this helps."""

import numpy as np

from stream_tta.adaptation.arrays import Array, ArrayState, follow

STRENGTHS = np.array([0, 7, 40], np.float32)
"""The candidates for how much a run of one class multiplies that class's odds."""
RECENCY = 0.25
"""The latest frame's share in the recent classes."""
SHARPNESS = 2
"""The power of their shares. At 1, a run also favours the classes that it is mistaken for."""
MEMORY = 0.99
"""What each frame leaves of the evidence for a strength."""
TOLL = 0.45
"""The evidence that leaning must earn on each frame. A poor model's liking for a few classes
foretells its answers a little in any order, and to lean on that would deepen it."""


class ClassPrior(ArrayState):
    def __init__(self, classes: int) -> None:
        self.recent = np.full(classes, 1 / classes, np.float32)
        self.evidence = np.zeros_like(STRENGTHS)
        """For each strength, how well it has foretold the model's answers: a log-likelihood."""

    def weigh(self, probabilities: Array) -> Array:
        strength, in_view = STRENGTHS[self.evidence.argmax()], self.recent**SHARPNESS
        weighed: Array = probabilities * (1 + strength * in_view / in_view.sum())
        weighed /= weighed.sum()
        return weighed

    def learn(self, probabilities: Array) -> None:
        foretold = 1 + STRENGTHS * (self.recent * probabilities).sum()
        self.evidence *= MEMORY
        self.evidence += np.log(foretold / (1 + STRENGTHS / len(self.recent)))
        self.evidence[1:] -= TOLL
        follow(self.recent, probabilities, RECENCY)
