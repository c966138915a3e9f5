"""Keeps a sensor's BatchNorm statistics on the sensor, and off the scenes in its view."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from stream_tta.adaptation.live.group import Group, Member
from stream_tta.adaptation.live.policy import LivePolicy
from stream_tta.adaptation.live.statistics import ConditionStatistics
from stream_tta.methods.class_statistics import EPSILON, Expectation, gap_of, of_sensor
from stream_tta.methods.scenes import beyond_scenes
from stream_tta.models import norms
from stream_tta.models.alignment import Alignment
from stream_tta.models.classifier import Classifier, to_images
from stream_tta.models.norms import channel_moments
from stream_tta.models.threads import Deputy

_Visit = Callable[[str, nn.Module, Tensor], None]


class Tracker:
    """The statistics themselves are in the model. This moves them, and sets the pace."""

    def __init__(
        self,
        model: Classifier,
        statistics: ConditionStatistics,
        expected: Mapping[str, Expectation],
        policy: LivePolicy,
        deputy: Deputy,
    ) -> None:
        self._model, self._statistics = model, statistics
        self._policy, self._deputy = policy, deputy
        movable = statistics.by_layer(statistics.table)
        self._layers = {name: own for name, own in expected.items() if name in movable}
        self._deep = set(list(self._layers)[int((1 - policy.deep_share) * len(self._layers)) :])
        self._knows_classes = all(own.by_class is not None for own in self._layers.values())
        self._running: Future[None] | None = None

    def add(self, group: Group, member: Member, variety: float = 1) -> None:
        """A full group is tracked in the background, so that other sensors need not wait for it."""
        if self._layers and (members := group.add(member, self._policy.group_frames)):
            self._running = self._deputy.submit(self._follow, group, members, variety)

    def wait(self) -> None:
        """Until the model may be used again."""
        if self._running:
            self._running.result()
        self._running = None

    @torch.inference_mode()
    def _follow(self, group: Group, members: list[Member], variety: float) -> None:
        """Move the statistics towards those of these frames."""
        policy, (pixels, given) = self._policy, map(np.stack, zip(*members, strict=True))
        network, names = self._model.network, list(self._layers)
        inputs = self._model.normalise(to_images(pixels, self._model.device))
        answers, frames = torch.from_numpy(given).to(inputs.device, non_blocking=True), len(inputs)
        group.tracked += frames
        # The plain mean of the frames since a change, until the moving average is the faster.
        share = max(1 - 0.5 ** (frames / policy.tracking_half_life), frames / group.tracked)
        mover = partial(self._mover, share, group.tracked, variety)
        if group.tracked == frames and self._knows_classes:
            # The answers had the old statistics. To go by them would explain a fault as a class.
            answers = torch.eye(answers.shape[1], device=answers.device)
            for _ in range(policy.second_looks):
                with norms.watching(network, names, mover(answers)):
                    answers = network(inputs).softmax(1)
        _sweep(network, inputs, names, mover(answers))

    def _mover(self, share: float, frames: float, variety: float, answers: Tensor) -> _Visit:
        """A layer moves before it passes the group on, so the next is fitted to its new output.

        The group has this `share` among so many `frames`, and its classes are as in `answers`.
        """
        classes, labels = answers.mean(0), answers.argmax(1)
        sameness = (labels[:, None] == labels).float().mean()
        policy, statistics = self._policy, self._statistics
        observed = statistics.by_layer(statistics.observed)
        anchors = statistics.by_layer(statistics.anchors)
        by_chance = (policy.scene_distance + policy.chance_distance / frames) / variety
        usual = torch.full_like(sameness, by_chance)
        wary = usual + policy.class_distance * sameness
        resistance = policy.axis_resistance / len(classes)

        def move(name: str, layer: nn.Module, x: Tensor) -> None:
            expected = self._layers[name]
            mean, variance = of_sensor(channel_moments(layer, x), classes, expected.by_class)
            _pool(observed[name], mean, variance, share)
            mean, variance = observed[name]
            if isinstance(layer, Alignment):
                mean, variance = layer.steadied(mean, variance, frames)
            gap = gap_of(mean, variance, anchors[name][0], anchors[name][1])
            half_way = wary if name in self._deep or not self._knows_classes else usual
            shift, stretch = beyond_scenes(gap, expected.scenes, half_way, resistance)
            centre, spread = anchors[name][0], anchors[name][1] + EPSILON
            layer.get_buffer("running_mean").copy_(centre + shift * spread.sqrt())
            stretched = spread * (2 * stretch).exp() - EPSILON
            layer.get_buffer("running_var").copy_(stretched.clamp(min=0))

        return move


def _pool(held: Tensor, mean: Tensor, variance: Tensor, share: float) -> None:
    """Give a group its share in a mean and a variance, unless its own are not finite."""
    between = (1 - share) * (mean - held[0]).square()
    pooled = held.lerp(torch.stack([mean, variance + between]), share)
    # The host does not ask whether they are, since a GPU would stall.
    held.copy_(pooled.where(pooled.isfinite().all(), held))


class _FarEnough(Exception):
    pass


def _sweep(network: nn.Module, inputs: Tensor, names: Sequence[str], visit: _Visit) -> None:
    """Run the network only as far as the last of these layers."""

    def step(name: str, layer: nn.Module, x: Tensor) -> None:
        visit(name, layer, x)
        if name == names[-1]:
            raise _FarEnough

    with norms.watching(network, names, step), suppress(_FarEnough):
        network(inputs)
