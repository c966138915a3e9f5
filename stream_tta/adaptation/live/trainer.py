"""Takes all live sensors' updates, one at a time, on a model of its own."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from functools import cached_property
from statistics import median
from typing import NamedTuple

import torch
from torch import Tensor

from stream_tta.adaptation.arrays import Array
from stream_tta.adaptation.guard import finite, health
from stream_tta.adaptation.live.differences import Differences, completed
from stream_tta.adaptation.live.mean_network import LIVE, mean_weights, own_weights
from stream_tta.adaptation.live.policy import LivePolicy
from stream_tta.adaptation.shelf import Held, fetched, shelved
from stream_tta.methods.base import Method
from stream_tta.methods.state import prefixed
from stream_tta.methods.training import adaptable_copy
from stream_tta.models.classifier import Classifier, to_images
from stream_tta.models.norms import Statistics, read_statistics
from stream_tta.models.threads import Deputy

MethodState = Mapping[str, Held]
"""It never changes. Only an update needs it, so it lies on the shelf."""


class Update(NamedTuple):
    method: MethodState
    weights: dict[str, Tensor]
    """The network that is to answer, with the batch's statistics."""
    before: Statistics
    unadapted: Statistics
    """The batch's statistics under the method's weights until then, and under the source's."""
    frames: int
    health: float
    finite: bool


def suited_rates(method: Method, policy: LivePolicy) -> float:
    """A factor on its rates, for the size of the weights that it trains.

    Too high a rate does its harm over hundreds of updates, which no trial in `prepare` can afford.
    """
    trained = (p for network in method.networks.values() for p in network.parameters())
    sizes = [p.detach().cpu().numpy().std() for p in trained if p.requires_grad and p.ndim > 1]
    lowered = method.bundle.manifest.learning.rate * policy.weight_scale
    return min(1, round(float(median(sizes)) / lowered, 2)) if sizes and lowered else 1


class Trainer:
    def __init__(
        self,
        example: Method,
        new_method: Callable[[], Method],
        differences: Differences,
        deputy: Deputy,
        policy: LivePolicy,
        *,
        own_stream: bool,
    ) -> None:
        self.example, self._new_method, self._deputy = example, new_method, deputy
        self._differences, device = differences, example.bundle.model.device
        self._stream = torch.cuda.Stream(device) if own_stream and device.type == "cuda" else None
        self._rates = suited_rates(example, policy)
        self._names = set(whole := example.state_dict())
        first = differences.of(whole, example.networks)
        self.first: MethodState = {name: tensor.cpu for name, tensor in first.items()}
        """Every sensor's, until its first update."""

    def shelve(self, state: Mapping[str, Tensor]) -> MethodState:
        whole = completed(state, self._differences.source)
        if missing := self._names - whole.keys():
            raise ValueError(f"its state lacks {min(missing)}")
        return shelved(self._differences.of(state, self.example.networks))

    @cached_property
    def _models(self) -> tuple[Method, Classifier, Classifier]:
        """The method, the frozen weights and the mean. Where nothing learns, none is made."""
        method = self._new_method()
        return method, adaptable_copy(method.bundle.model), adaptable_copy(method.bundle.model)

    def submit(self, state: MethodState, pixels: Array, rates: float) -> Future[Update]:
        return self._deputy.submit(self._attempt, state, pixels, rates)

    def _attempt(self, state: MethodState, pixels: Array, rates: float) -> Update:
        try:
            with self._on_stream() as handed_over:
                update = self.update(state, pixels, rates)
                handed_over += update.weights.values()
                for statistics in (update.before, update.unadapted):
                    handed_over += (one for pair in statistics.values() for one in pair)
            return update
        except Exception:
            vars(self).pop("_models", None)  # or a gradient could be left for the next sensor
            raise

    @contextmanager
    def _on_stream(self) -> Iterator[list[Tensor]]:
        """Yields a list for the tensors that the answers' stream is to use."""
        handed_over: list[Tensor] = []
        if self._stream is None:
            yield handed_over
            return
        self._stream.wait_stream(usual := torch.cuda.current_stream(self._stream.device))
        with torch.cuda.stream(self._stream):
            yield handed_over
        self._stream.synchronize()
        for tensor in handed_over:
            tensor.record_stream(usual)  # or its memory could be reused under an answer

    def update(self, state: MethodState, pixels: Array, rates: float) -> Update:
        method, judge, mean = self._models
        images = to_images(pixels, judge.device)
        method.load_state_dict(completed(fetched(state), self._differences.source))
        mean.network.load_state_dict(mean_weights(method))
        mean(images)
        before = read_statistics(mean.network)
        method.scale_rates(rates * self._rates)
        method.step(images)
        with torch.no_grad():
            mean.network.load_state_dict(mean_weights(method))
            # The student is judged too, or a sound teacher would hide its ruin and follow it.
            answers = {"mean": mean(images)}
            if len(method.networks) > 1:
                student = next(iter(method.networks.values()))
                answers["student"] = student(judge.normalise(images))
            # The batch is balanced, so the verdict does not depend on what the camera sees.
            frozen = judge(images)
        score = min(health(logits, frozen) for logits in answers.values())
        after = method.state_dict()
        weights = own_weights(prefixed(LIVE, mean.network.state_dict()), self._differences)
        sound = finite(answers | after | weights)
        return Update(
            method=self.shelve(after),
            weights=weights,
            before=before,
            unadapted=read_statistics(judge.network),
            frames=len(images),
            health=score,
            finite=sound,
        )
