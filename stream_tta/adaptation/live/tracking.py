"""Keeps a sensor's BatchNorm statistics on the sensor, and off the scenes in its view."""

from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import cached_property, partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from stream_tta.adaptation.arrays import Array
from stream_tta.adaptation.live.policy import LivePolicy
from stream_tta.adaptation.live.statistics import ANCHOR, NORMALISING, OBSERVED
from stream_tta.adaptation.stateful import Stateful, stored
from stream_tta.methods.class_statistics import EPSILON, Expectation, gap_of, of_sensor
from stream_tta.methods.scenes import beyond_scenes
from stream_tta.models import norms
from stream_tta.models.alignment import Alignment
from stream_tta.models.classifier import Classifier, to_images, upload
from stream_tta.models.mixing import HALVES
from stream_tta.models.norms import channel_moments
from stream_tta.models.threads import Deputy
from stream_tta.models.twin import Twin, Weights

_Visit = Callable[[str, nn.Module, Tensor], None]


class FullGroup(NamedTuple):
    pixels: list[Array]
    classes: list[Array]
    tracked: float
    """The frames behind the statistics, with these."""


class Group(Stateful):
    """The frames of one condition that wait to be tracked, and how far its tracking has come."""

    pixels: list[Array] = stored("pixels")
    classes: list[Array] = stored("classes")
    """The probabilities that they were answered with."""
    size: int = stored("size")
    tracked: float = stored("tracked")

    def __init__(self, size: int) -> None:
        self.pixels, self.classes, self.size, self.tracked = [], [], size, 0.0

    def add(self, pixels: Array, classes: Array, most: int) -> FullGroup | None:
        """If it is now full, the next is started."""
        self.pixels.append(pixels)
        self.classes.append(classes)
        if (count := len(self.pixels)) < self.size:
            return None
        self.size, self.tracked = min(most, 2 * count), self.tracked + count
        full, self.pixels, self.classes = FullGroup(self.pixels, self.classes, self.tracked), [], []
        return full


class Tracker:
    """Tracks all sensors' groups, one at a time, on a network and a thread of its own."""

    def __init__(
        self,
        source: Classifier,
        expected: Mapping[str, Expectation],
        policy: LivePolicy,
        threads: int | None = None,
    ) -> None:
        self._source, self._policy, self._deputy = source, policy, Deputy(threads)
        movable = norms.statistics_layers(source.network)
        self._layers = {name: own for name, own in expected.items() if name in movable}
        self._deep = set(list(self._layers)[int((1 - policy.deep_share) * len(self._layers)) :])
        self._knows_classes = all(own.by_class is not None for own in self._layers.values())

    @cached_property
    def _twin(self) -> Twin:
        return Twin(self._source)

    def submit(
        self, statistics: Array, weights: Weights, group: FullGroup, variety: float
    ) -> Future[Array]:
        return self._deputy.submit(self.follow, statistics, weights, group, variety)

    def follow(
        self, statistics: Array, weights: Weights, group: FullGroup, variety: float = 1
    ) -> Array:
        """A condition's statistics, moved towards those of these frames."""
        if not self._layers:
            return statistics.copy()
        twin, policy, names = self._twin, self._policy, list(self._layers)
        twin.take(weights)
        network, device, frames = twin.model.network, twin.model.device, len(group.pixels)
        with torch.inference_mode():
            rows, answers = upload(statistics, device), upload(group.classes, device)
            twin.table[0] = rows[NORMALISING]
            inputs = twin.model.normalise(to_images(group.pixels, device))
            # The plain mean of the frames since a change, until the moving average is the faster.
            share = max(1 - 0.5 ** (frames / policy.tracking_half_life), frames / group.tracked)
            mover = partial(
                self._mover, norms.by_layer(network, rows), share, group.tracked, variety
            )
            if group.tracked == frames and self._knows_classes:
                # The answers had the old statistics, and would explain a fault as a class.
                answers = torch.eye(answers.shape[1], device=device)
                for _ in range(policy.second_looks):
                    with norms.watching(network, names, mover(answers)):
                        answers = network(inputs).softmax(1)
            with (
                norms.watching(network, names, mover(answers)),
                norms.watching(network, names[-1:], _stop),
                suppress(_FarEnough),
            ):
                network(inputs)
            rows[NORMALISING] = twin.table[0]
            return rows.numpy(force=True)

    def _mover(
        self,
        rows: Mapping[str, Tensor],
        share: float,
        frames: float,
        variety: float,
        answers: Tensor,
    ) -> _Visit:
        """A layer moves before it passes the group on, so the next is fitted to its new output.

        The group has this `share` among so many `frames`, and its classes are as in `answers`.
        """
        classes, labels = answers.mean(0), answers.argmax(1)
        sameness = (labels[:, None] == labels).float().mean()
        policy = self._policy
        by_chance = (policy.scene_distance + policy.chance_distance / frames) / variety
        usual = torch.full_like(sameness, by_chance)
        wary = usual + policy.class_distance * sameness
        # Correlations have no table of classes. But that a frame is of its own class says nothing.
        pairs = len(labels) * (len(labels) - 1)
        repeats = (sameness * len(labels) ** 2 - len(labels)) / pairs if pairs else sameness
        resistance = policy.axis_resistance / len(classes)

        def move(name: str, layer: nn.Module, x: Tensor) -> None:
            expected, observed, anchor = (
                self._layers[name],
                rows[name][OBSERVED],
                rows[name][ANCHOR],
            )
            mean, variance = of_sensor(channel_moments(layer, x), classes, expected.by_class)
            _pool(observed, mean, variance, share)
            mean, variance = observed
            if isinstance(layer, Alignment):
                mean, variance = layer.steadied(mean, variance, frames)
            gap = gap_of(mean, variance, anchor[0], anchor[1])
            half_way = wary if name in self._deep or not self._knows_classes else usual
            shift, stretch = beyond_scenes(gap, expected.scenes, half_way, resistance)
            centre, spread = anchor[0], anchor[1] + EPSILON
            layer.get_buffer("running_mean").copy_(centre + shift * spread.sqrt())
            stretched = spread * (2 * stretch).exp() - EPSILON
            layer.get_buffer("running_var").copy_(stretched.clamp(min=0))
            if isinstance(layer, Alignment) and layer.mixing:
                gaps = rows[f"{name}.mixing"][OBSERVED]
                _mix(layer, x, expected, gaps, share, usual + policy.class_distance * repeats)

        return move


def _mix(
    layer: Alignment, x: Tensor, expected: Expectation, gaps: Tensor, share: float, half_way: Tensor
) -> None:
    """Pool the `gaps` from the source's correlations, and undo what of them is beyond scenes."""
    assert layer.mixing
    theirs, variance = expected.correlations
    pooled = gaps.lerp((layer.correlations(x) - theirs).view_as(gaps), share)
    gaps.copy_(pooled.where(pooled.isfinite().all(), gaps))
    distance = gaps.square().mean() / variance
    ours = theirs + gaps.reshape(theirs.shape) * (distance / (distance + half_way))
    halves = layer.mixing.map_between(ours, theirs, layer.patch_statistics[1])
    for name, half in zip(HALVES, halves, strict=True):
        layer.mixing.get_buffer(name).copy_(half)


def _pool(held: Tensor, mean: Tensor, variance: Tensor, share: float) -> None:
    """Give a group its share in a mean and a variance, unless its own are not finite."""
    between = (1 - share) * (mean - held[0]).square()
    pooled = held.lerp(torch.stack([mean, variance + between]), share)
    # The host does not ask whether they are, since a GPU would stall.
    held.copy_(pooled.where(pooled.isfinite().all(), held))


class _FarEnough(Exception):
    pass


def _stop(*_: object) -> None:
    """The layers after the last that moves need not run."""
    raise _FarEnough
