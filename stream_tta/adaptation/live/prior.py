"""Leans an answer towards the classes just seen, as far as the stream has shown that this helps."""

import torch
from torch import Tensor, nn

STRENGTHS = (0.0, 7.0, 40.0)
"""The candidates for how much a run of one class multiplies that class's odds."""
RECENCY = 0.25
"""The latest frame's share in the recent classes."""
MEMORY = 0.99
"""What each frame leaves of the evidence for a strength."""


class ClassPrior(nn.Module):
    recent: Tensor
    evidence: Tensor
    """For each strength, how well it has foretold the model's own answers: a log-likelihood."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.register_buffer("recent", torch.full([classes], 1 / classes))
        self.register_buffer("evidence", torch.zeros(len(STRENGTHS)))

    def weigh(self, probabilities: Tensor) -> Tensor:
        weighed = probabilities * (1 + STRENGTHS[int(self.evidence.argmax())] * self.recent)
        return weighed / weighed.sum()

    def learn(self, probabilities: Tensor) -> None:
        strengths = torch.tensor(STRENGTHS)
        foretold = (1 + strengths * (self.recent @ probabilities)) / (
            1 + strengths / len(self.recent)
        )
        self.evidence.mul_(MEMORY).add_(foretold.log())
        self.recent.lerp_(probabilities, RECENCY)
