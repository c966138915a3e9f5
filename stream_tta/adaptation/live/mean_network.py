"""The network that answers in live mode. The method itself only learns."""

import copy
from collections.abc import Mapping

import torch
from torch import Tensor

from stream_tta.methods.base import Method
from stream_tta.methods.training import views_of
from stream_tta.models.sharing import share_like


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


class MeanNetwork:
    def __init__(self, method: Method) -> None:
        source, self._mirrors = method.bundle.model, method.mirrors
        self.adapts = bool(method.networks)
        """If not, it is the source model itself."""
        self.model = copy.deepcopy(source) if self.adapts else source
        if len(method.networks) == 1:
            share_like(self.model, next(iter(method.networks.values())), source)
        self.follow(method)

    def follow(self, method: Method) -> None:
        if self.adapts:
            self.load_state_dict(mean_weights(method))

    @torch.inference_mode()
    def probabilities(self, image: Tensor) -> Tensor:
        return self.logits(image)[0].softmax(0).cpu()

    def logits(self, images: Tensor) -> Tensor:
        views = self.model(views_of(images, self._mirrors))
        return views.view(1 + self._mirrors, -1, views.shape[1]).mean(0)

    def state_dict(self) -> dict[str, Tensor]:
        return self.model.network.state_dict() if self.adapts else {}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        if self.adapts:
            self.model.network.load_state_dict(state)
