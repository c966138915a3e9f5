"""The network that answers in live mode. The method itself only learns."""

import copy
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from stream_tta.adaptation.live.differences import MARK, Differences
from stream_tta.adaptation.shelf import Held, bytes_of
from stream_tta.methods.base import Method
from stream_tta.methods.state import laid_out_like, prefixed, section
from stream_tta.methods.training import views_of
from stream_tta.models.classifier import Classifier
from stream_tta.models.engines import Engine, Run

LIVE = "live"
"""Its prefix in a sensor's state."""


def mean_weights(method: Method) -> dict[str, Tensor]:
    """The mean of the method's networks, weight by weight.

    A teacher is an average of its student's past, so the network half-way between them answers
    about as well as the two together, for half the work.
    """
    states = [network.state_dict() for network in method.networks.values()]
    return {
        name: torch.stack([state[name] for state in states]).mean(0)
        if tensor.is_floating_point()
        else tensor.clone()
        for name, tensor in states[0].items()
    }


def own_weights(state: Mapping[str, Tensor], differences: Differences) -> dict[str, Tensor]:
    """Copies of a network's tensors that are not the source's, as the source has its own."""
    own, source = section(differences.of(state, [LIVE]), LIVE), differences.source
    if MARK not in own and (missing := source.keys() - own.keys()):
        raise ValueError(f"its state lacks {min(missing)}")
    return {name: laid_out_like(source[name], t) for name, t in own.items() if name != MARK}


class Views(nn.Module):
    """A copy of the source with statistics of its own, which averages over the method's views."""

    def __init__(self, source: Classifier, *, mirrors: bool) -> None:
        super().__init__()
        shared = {id(one): nn.Parameter(one.data, False) for one in source.parameters()}
        self.model, self._mirrors = copy.deepcopy(source, shared), mirrors

    def extra_repr(self) -> str:
        return f"mirrors={self._mirrors}"

    def forward(self, image: Tensor) -> Tensor:
        """Each view's logits, in one row."""
        return self.model(views_of(image, self._mirrors)).flatten()

    def logits(self, images: Tensor) -> Tensor:
        views = self.model(views_of(images, self._mirrors))
        return views.view(1 + self._mirrors, -1, views.shape[1]).mean(0)

    def take(self, own: Mapping[str, Tensor], source: Mapping[str, Tensor]) -> None:
        """The parameters are not copied, so nothing may change them."""
        for name, tensor in self.model.network.state_dict(keep_vars=True).items():
            if isinstance(tensor, nn.Parameter):
                tensor.data = own.get(name, source[name])
            else:
                tensor.copy_(own.get(name, source[name]))


class MeanNetwork:
    """It has the source's weights until an update lands."""

    def __init__(self, method: Method, differences: Differences, engine: Engine) -> None:
        self._differences, self._engine = differences, engine
        self.adapts = bool(method.networks)
        """If not, it answers as the source model."""
        self.views = Views(method.bundle.model, mirrors=method.mirrors)
        self.model = self.views.model
        self.take({})

    def take(self, own: Mapping[str, Tensor]) -> None:
        """Weights that `own_weights` has made."""
        self.views.take(own, self._differences.source)
        self._buffers = {
            name: tensor
            for name, tensor in self.model.network.state_dict(keep_vars=True).items()
            if not isinstance(tensor, nn.Parameter)
        }
        self._parameters = {name: t for name, t in own.items() if name not in self._buffers}
        self._run: Run | None = None

    def start(self, image: Tensor) -> Tensor:
        """A row of each view's logits, which may still be under way on the device."""
        self._run = self._run or self._engine(self.views)
        return self._run(image)

    @property
    def has_learned(self) -> bool:
        return bool(self._parameters)

    @property
    def parameter_bytes(self) -> int:
        return bytes_of(self._parameters)

    def state_dict(self) -> dict[str, Held]:
        parameters = {name: tensor.cpu for name, tensor in self._parameters.items()}
        own: dict[str, Held] = {**self._buffers, **parameters, MARK: torch.zeros(0)}
        return prefixed(LIVE, own) if self.adapts else {}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        if self.adapts:
            self.take(own_weights(state, self._differences))
