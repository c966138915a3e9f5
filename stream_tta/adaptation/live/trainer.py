"""Takes all live sensors' updates, one at a time, on a model of its own."""

from collections.abc import Callable, Mapping
from concurrent.futures import Future
from functools import cached_property
from statistics import median
from typing import NamedTuple

import torch
from torch import Tensor

from stream_tta.adaptation.arrays import Array
from stream_tta.adaptation.guard import finite, health
from stream_tta.adaptation.live.differences import completed, difference, mean_weights
from stream_tta.adaptation.live.policy import LivePolicy
from stream_tta.adaptation.shelf import Held, SpilledState, fetched, shelved
from stream_tta.methods.base import Method, changeable_state
from stream_tta.methods.state import laid_out_like, prefixed
from stream_tta.methods.training import adaptable_copy
from stream_tta.models.classifier import Classifier, to_images
from stream_tta.models.norms import read_statistics
from stream_tta.models.threads import Deputy
from stream_tta.models.twin import SOURCE, Weights, weights_of


class Update(NamedTuple):
    method: SpilledState
    weights: Weights
    """Those that are to answer."""
    after: Array
    before: Array
    unadapted: Array
    """The batch's statistics under those, under the method's until then, and under the source's."""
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
    """A method's state is what differs from the bundle. Until its first update, it is empty."""

    def __init__(
        self,
        example: Method,
        new_method: Callable[[], Method],
        policy: LivePolicy,
        threads: int,
        *,
        fits: bool,
    ) -> None:
        self.example, self._new_method, self._deputy = example, new_method, Deputy(threads)
        self.fits = fits
        """Whether there is the memory for an update."""
        model = example.bundle.model
        self.source = model.network.state_dict()
        self._weights = {name: self.source[name] for name in weights_of(model.network)}
        self._rates = suited_rates(example, policy)
        # So that answers do not queue behind an update.
        self._stream = torch.cuda.Stream(model.device) if model.device.type == "cuda" else None

    def mean_weights(self, state: Mapping[str, Held]) -> dict[str, Held]:
        return dict(mean_weights(state, self._weights))

    def answering_weights(self, state: Mapping[str, Held]) -> Weights:
        means = mean_weights(state, self._weights)
        own = {name: laid_out_like(self.source[name], mean()) for name, mean in means.items()}
        return Weights(own) if own else SOURCE

    def starting_from(self, weights: Mapping[str, Tensor]) -> SpilledState:
        """The method's first state, but with these weights in each of its networks."""
        state = changeable_state(self.example)
        for network in self.example.networks:
            state |= prefixed(network, {**self._weights, **weights})
        return SpilledState(shelved(self.difference(state)))

    def difference(self, state: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return difference(state, self.source, self.example.networks)

    def check(self, state: Mapping[str, Tensor]) -> None:
        if state and (missing := self.example.state_dict().keys() - completed(state, self.source)):
            raise ValueError(f"its state lacks {min(missing)}")

    @cached_property
    def _models(self) -> tuple[Method, Classifier, Classifier]:
        """The method, the frozen weights and the mean. Where nothing learns, none is made."""
        method = self._new_method()
        return method, adaptable_copy(method.bundle.model), adaptable_copy(method.bundle.model)

    def submit(self, state: SpilledState, pixels: list[Array], rates: float) -> Future[Update]:
        return self._deputy.submit(self._attempt, state, pixels, rates)

    def _attempt(self, state: SpilledState, pixels: list[Array], rates: float) -> Update:
        try:
            if self._stream is None:
                return self.update(state, pixels, rates)
            self._stream.wait_stream(usual := torch.cuda.current_stream(self._stream.device))
            with torch.cuda.stream(self._stream):
                update = self.update(state, pixels, rates)
            self._stream.synchronize()
            for tensor in update.weights.tensors.values():
                tensor.record_stream(usual)  # or its memory could be reused under an answer
            return update
        except Exception:
            vars(self).pop("_models", None)  # or a gradient could be left for the next sensor
            raise

    def update(self, state: SpilledState, pixels: list[Array], rates: float) -> Update:
        method, judge, mean = self._models
        images = to_images(pixels, judge.device)
        known = fetched(state) or self.difference(changeable_state(self.example))
        method.load_state_dict(completed(known, self.source))
        mean.network.load_state_dict(self.source | fetched(self.mean_weights(known)))
        del known
        mean(images)
        before = read_statistics(mean.network)
        method.scale_rates(rates * self._rates)
        method.step(images)
        with torch.no_grad():
            after = self.difference(changeable_state(method))
            weights = self.answering_weights(after)
            mean.network.load_state_dict({**self.source, **weights.tensors})
            # The student is judged too, or a sound teacher would hide its ruin and follow it.
            answers = {"mean": mean(images)}
            if len(method.networks) > 1:
                student = next(iter(method.networks.values()))
                answers["student"] = student(judge.normalise(images))
            # The batch is balanced, so the verdict does not depend on what the camera sees.
            frozen = judge(images)
        moved = read_statistics(mean.network)
        return Update(
            method=SpilledState(shelved(after)),
            weights=weights,
            after=moved.numpy(force=True),
            before=before.numpy(force=True),
            unadapted=read_statistics(judge.network).numpy(force=True),
            frames=len(images),
            health=min(health(logits, frozen) for logits in answers.values()),
            finite=finite({**answers, **after, "statistics": moved}),
        )
