"""Runs the sensors' updates in the background, one at a time, on a model of its own."""

from collections.abc import Mapping
from concurrent.futures import Future
from typing import NamedTuple

import torch
from torch import Tensor

from stream_tta.methods.base import Method
from stream_tta.methods.training import adaptable_copy
from stream_tta.models.classifier import to_images
from stream_tta.models.norms import Statistics, read_statistics
from stream_tta.models.sharing import copied
from stream_tta.worker.guard import finite, health
from stream_tta.worker.live.lanes import background_lane


class Update(NamedTuple):
    method: dict[str, Tensor]
    blend: dict[str, Tensor]
    """The network that is to answer, with the batch's statistics."""
    before: Statistics
    """The batch's statistics in the one that answers until then."""
    health: float
    finite: bool


def blend_of(method: Method) -> dict[str, Tensor]:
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


class Trainer:
    def __init__(self, method: Method) -> None:
        self._method = method
        self._judge = adaptable_copy(method.bundle.model)
        self._blend = adaptable_copy(method.bundle.model)
        self._thread = background_lane("trainer", niceness=10)

    def submit(self, state: Mapping[str, Tensor], pixels: Tensor, rates: float) -> Future[Update]:
        """`state` is read later, so the result is of no use if it changes meanwhile."""
        return self._thread.submit(self._update, state, pixels, rates)

    def _update(self, state: Mapping[str, Tensor], pixels: Tensor, rates: float) -> Update:
        method, images = self._method, to_images(pixels.numpy(), self._judge.device)
        method.load_state_dict(state)
        self._answer_blended(images)
        before = read_statistics(self._blend.network)
        method.scale_rates(rates)
        method.step(images)
        after = copied(method.state_dict(), method.bundle.model)
        with torch.no_grad():
            # Each network is judged, or a sound teacher would hide a ruined student and follow it.
            answers = {"blend": self._answer_blended(images)}
            if len(method.networks) > 1:
                inputs = self._judge.normalise(images)
                answers |= {name: network(inputs) for name, network in method.networks.items()}
            # The batch is balanced, so the verdict does not depend on what the camera sees.
            frozen = self._judge(images)
        score = min(health(logits, frozen) for logits in answers.values())
        blend = copied(self._blend.network.state_dict(), method.bundle.model)
        return Update(after, blend, before, score, finite(answers | after | blend))

    def _answer_blended(self, images: Tensor) -> Tensor:
        self._blend.network.load_state_dict(blend_of(self._method))
        logits: Tensor = self._blend(images)
        return logits
