"""The interface that every adaptation method has."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from stream_tta.errors import UsageError
from stream_tta.methods.source_data import Preparation
from stream_tta.methods.state import Part, Parts, gather, scatter, section
from stream_tta.methods.training import adaptable_copy
from stream_tta.models.acceleration import Acceleration
from stream_tta.models.bundle import Bundle
from stream_tta.models.classifier import Classifier


class Method(ABC):
    """One adapting model. Images are (N, 3, H, W) RGB in [0, 1], on the bundle's device.

    A method makes all of its state in `start` and names it there, so that saving, restoring and
    resetting cannot forget any.
    """

    learns: ClassVar[bool] = True
    """Whether `step` changes later answers."""
    _shares_untrained: ClassVar[bool] = False
    """Whether only parameters that ask for a gradient change, so that the rest need no copy."""
    mirrors = False
    """Whether an answer averages over an image and its mirror image."""
    settings: Any = None
    """A frozen dataclass of constants, if there are any. Its fields are the method's options."""

    def __init__(
        self, bundle: Bundle, settings: Any = None, seed: int = 0, batch_size: int | None = None
    ) -> None:
        self.bundle = bundle
        self.settings = settings or self.settings
        self.seed = seed
        self.batch_size = batch_size or bundle.manifest.batch_size
        """As configured. A batch may be shorter."""
        self.check()
        self.reset()

    @classmethod
    def prepare(cls, bundle: Bundle, given: Preparation) -> Mapping[str, Tensor]:
        """Make what the method needs from source data. It comes back as `self.prepared`."""
        return {}

    @classmethod
    def bundle_key(cls) -> str:
        """The name under which a bundle holds that. A subclass shares it, unless it prepares."""
        return next(c for c in cls.__mro__ if "prepare" in vars(c)).__name__.lower()

    @property
    def prepared(self) -> dict[str, Tensor]:
        """On the CPU, and shared: copy a tensor before changing it."""
        return section(self.bundle.prepared, self.bundle_key())

    def require_prepared(self, what: str) -> None:
        if not self.prepared:
            raise UsageError(
                f"{self.bundle_key()} needs {what} from source data, which the bundle lacks. "
                f"Prepare it with --source and --methods {self.bundle_key()}, or --add-to a bundle."
            )

    def check(self) -> None:  # noqa: B027
        """Raise a `UsageError` if the method cannot adapt this model."""

    @abstractmethod
    def start(self) -> Parts:
        """Make the networks, optimisers, generators and tensors that can change, and name them."""

    @abstractmethod
    def predict(self, images: Tensor) -> Tensor:
        """Return logits, and learn nothing."""

    def step(self, images: Tensor) -> Tensor:
        """Return logits, and learn from the batch."""
        return self.predict(images)

    def glance(self, images: Tensor) -> Tensor:
        """Return logits cheaply, between two steps of a sliding window."""
        return self.predict(images)

    def skim(self, images: Tensor) -> Tensor:
        """Return logits for a batch that --adapt-every does not learn from."""
        return self.glance(images)

    def copy_model(self, momentum: float = 1.0) -> Classifier:
        """The source model, with batch statistics. No parameter asks for a gradient yet."""
        twin = adaptable_copy(self.bundle.model, momentum)
        twin.acceleration = Acceleration(self.bundle.bf16, pieces=self.bundle.pieces)
        return twin

    def new_generator(self) -> torch.Generator:
        return torch.Generator().manual_seed(self.seed)

    @property
    def draws(self) -> bool:
        """Whether the seed matters."""
        return any(isinstance(part, torch.Generator) for part in self._parts.values())

    def scale_rates(self, factor: float) -> None:
        """Let the next steps use this multiple of the method's own learning rates."""
        for part in self._parts.values():
            for group in part.param_groups if isinstance(part, Optimizer) else ():
                group["lr"] = group.setdefault("initial_lr", group["lr"]) * factor

    def reset(self) -> None:
        parts: object = self.start()
        if not isinstance(parts, Mapping):
            raise UsageError(f"{type(self).__name__}.start must return its state as a dict.")
        if strays := [name for name, part in parts.items() if not isinstance(part, Part)]:
            raise UsageError(
                f"{type(self).__name__}.start names {strays[0]!r}, which is no module, optimiser, "
                "generator or tensor. Keep a number in a tensor."
            )
        self._parts: dict[str, Part] = {
            name: part.network if isinstance(part, Classifier) else part
            for name, part in parts.items()
        }
        layout = self.bundle.model.network.state_dict().keys()
        self.networks = {
            name: part
            for name, part in self._parts.items()
            if isinstance(part, nn.Module) and part.state_dict().keys() == layout
        }
        """Its copies of the bundle's network, the student first. Live, their mean answers."""
        self.constants: set[str] = set()
        """The names in its state of the weights that are the bundle's very own."""
        for prefix, network in self.networks.items() if self._shares_untrained else ():
            for name, parameter in network.named_parameters(remove_duplicate=False):
                if not parameter.requires_grad:
                    parameter.data = self.bundle.model.network.get_parameter(name).data
                    self.constants.add(f"{prefix}.{name}")

    def state_dict(self) -> dict[str, Tensor]:
        """The whole state. The tensors are the live ones: copy them to keep them past a step."""
        return gather(self._parts)

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        scatter(self._parts, state)


def changeable_state(method: Method) -> dict[str, Tensor]:
    return {name: t for name, t in method.state_dict().items() if name not in method.constants}


def modules_of(method: Method) -> nn.Module:
    """All that it has named in `start`, as one."""
    return nn.ModuleList(part for part in method._parts.values() if isinstance(part, nn.Module))
