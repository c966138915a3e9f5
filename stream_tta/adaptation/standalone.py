"""What answers for a sensor, as one module that learns nothing and needs none of our state."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from torch import Tensor, nn


class Answerer(nn.Module):
    """From images to the logarithms of the classes' probabilities."""

    def __init__(self, logits: Callable[[Tensor], Tensor], networks: Iterable[nn.Module]) -> None:
        super().__init__()
        self._logits, self.networks = logits, nn.ModuleList(networks)

    def forward(self, images: Tensor) -> Tensor:
        return self._logits(images).log_softmax(1)


class Standalone(NamedTuple):
    """It answers as the sensor would if it were paused and, in live mode, kept to one condition."""

    answerer: Answerer
    drift: float | None = None
    """Of the frames that it suits."""
    condition: int | None = None
    conditions: tuple[int, ...] = ()
    """All that the sensor remembers."""
    frozen_weight: float | None = None
