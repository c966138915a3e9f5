"""The interface that every adaptation method has."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

from torch import Tensor, nn
from torch.optim import Optimizer

from stream_tta.methods.state import Part, gather, scatter
from stream_tta.models.bundle import Bundle


class Method(ABC):
    """One adapting model. Images are (N, 3, H, W) RGB in [0, 1], on the bundle's device.

    A method makes all of its state in `start` and names it there, so that saving, restoring and
    resetting cannot forget any.
    """

    learns: ClassVar[bool] = True
    """Whether `step` changes later answers."""
    mirrors = False
    """Whether an answer averages over an image and its mirror image."""
    settings: Any = None
    """A dataclass of the method's constants, if it has any. Results record them."""

    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        self.reset()

    @classmethod  # noqa: B027
    def check(cls, bundle: Bundle) -> None:
        """Raise a `UsageError` if the method cannot adapt this model."""

    @abstractmethod
    def start(self) -> Mapping[str, Part]:
        """Make networks and optimisers from `self.bundle`, and return whatever can change."""

    @abstractmethod
    def predict(self, images: Tensor) -> Tensor:
        """Return logits, and learn nothing."""

    def step(self, images: Tensor) -> Tensor:
        """Return logits, and learn from the batch."""
        return self.predict(images)

    @property
    def networks(self) -> dict[str, nn.Module]:
        """Its copies of the bundle's network. In live mode, their mean answers."""
        return {name: part for name, part in self._parts.items() if isinstance(part, nn.Module)}

    def scale_rates(self, factor: float) -> None:
        """Let the next steps use this multiple of the method's own learning rates."""
        for part in self._parts.values():
            for group in part.param_groups if isinstance(part, Optimizer) else ():
                group["lr"] = group.setdefault("initial_lr", group["lr"]) * factor

    def reset(self) -> None:
        self._parts = self.start()

    def state_dict(self) -> dict[str, Tensor]:
        """The whole state. The tensors are the live ones: copy them to keep them past a step."""
        return gather(self._parts)

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        scatter(self._parts, state)
