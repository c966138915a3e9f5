"""Keeps a sensor's shallow BatchNorm statistics on the sensor, and off the classes in its view."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor, Future
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor, nn

from stream_tta.adaptation.arrays import Array, pooled
from stream_tta.adaptation.checkup.measures import THUMBNAIL
from stream_tta.adaptation.live.group import GROUP, Group, Member
from stream_tta.adaptation.live.screen import Screen, patterns, unit_rows
from stream_tta.methods.class_statistics import Expectation, divergence, of_sensor
from stream_tta.models import norms
from stream_tta.models.alignment import Alignment
from stream_tta.models.classifier import Classifier, to_images
from stream_tta.models.norms import channel_moments, read_statistics

HALF_LIFE = 50
INERTIA = 4
"""After a change, the statistics from before it count for so many frames."""
SHARE = 0.8
"""Of the BatchNorm layers. The last are mostly class, and would feed mistakes back."""
SHARE_WITHOUT_CLASSES = 0.7
CLASS_DIVERGENCE = 0.15
"""What one class alone may account for, where the classes have not been measured."""
FEW_SCENES = 7
"""A group with fewer is video of an object or two, and no sample of what the sensor sees."""
SAME_SCENE = 0.85
"""The correlation of two neighbouring frames' thumbnails."""
SCENE_DIVERGENCE = 0.15
"""What one scene alone may account for."""
SENTINELS = 3
"""The first layers, in which a sudden change is looked for."""
SURPRISE = 4
"""A group so many times further off than usual is one."""


def tracked_layers(
    model: Classifier, expected: Mapping[str, Expectation]
) -> dict[str, Expectation]:
    layers = [
        (n, e) for n, e in expected.items() if norms.has_statistics(model.network.get_submodule(n))
    ]
    measured = all(expectation.by_class is not None for _, expectation in layers)
    return dict(layers[: max(1, int(len(layers) * (SHARE if measured else SHARE_WITHOUT_CLASSES)))])


class Tracker:
    """The statistics themselves are in the model. This moves them, and sets the pace."""

    def __init__(
        self, model: Classifier, layers: Mapping[str, Expectation], executor: Executor
    ) -> None:
        self._model, self._layers, self._executor = model, layers, executor
        self._running: Future[None] | None = None

    def add(self, group: Group, member: Member, screen: Screen) -> None:
        """A full group is tracked in the background, so that other sensors need not wait for it."""
        if self._layers and (members := group.add(member)):
            self._running = self._executor.submit(self._follow, group, members, screen.background())

    def wait(self) -> None:
        """Until the model may be used again."""
        if self._running:
            self._running.result()
        self._running = None

    @torch.inference_mode()
    def _follow(self, group: Group, members: list[Member], background: Array) -> None:
        """Move the statistics towards those of these frames."""
        pixels, answers = map(np.stack, zip(*members, strict=True))
        inputs = self._model.normalise(to_images(pixels, self._model.device))
        classes = torch.from_numpy(answers.mean(0)).to(inputs.device, non_blocking=True)
        frames, scenes = len(inputs), _count_scenes(pixels, background)
        steady = 1 - 0.5 ** (frames / HALF_LIFE)
        group.cuts = min(FEW_SCENES, 0.9 * group.cuts + scenes - 1)
        if scenes < min(FEW_SCENES, 0.75 * frames):
            group.tracked += scenes
            gain = max(steady * scenes / FEW_SCENES, scenes / (group.tracked + INERTIA))
            self._fit(inputs, classes, gain, doubt=SCENE_DIVERGENCE / (1 + group.cuts))
            return
        if frames == GROUP and self._changed_suddenly(group, inputs, classes):
            group.tracked = 0
        if not group.tracked:
            classes = self._second_thoughts(inputs, classes)
        group.tracked += frames
        # The plain mean of the frames since a change, until the moving average is the faster.
        self._fit(inputs, classes, max(steady, frames / (group.tracked + INERTIA)), group.tracked)

    def _second_thoughts(self, inputs: Tensor, classes: Tensor) -> Tensor:
        """The group's classes, answered again with statistics that suit it.

        Its first answers had the old domain's. To go by them would explain the change as a class,
        and tracking would then keep that class in view.
        """
        if any(expected.by_class is None for expected in self._layers.values()):
            return classes
        network = self._model.network
        held = read_statistics(network)
        classes = torch.full_like(classes, 1 / len(classes))
        for _ in range(2):
            self._fit(inputs, classes, 1)
            classes = network(inputs).softmax(1).mean(0)
        norms.set_statistics(network, held)
        return classes

    def _fit(
        self, inputs: Tensor, classes: Tensor, gain: float, tracked: float = 0, doubt: float = 0
    ) -> None:
        """A layer moves before it passes the group on, so the next is fitted to its new output.

        Of its gap from the source, it follows only what is beyond `doubt`. Single tokens are
        followed as far as the `tracked` frames go.
        """
        unmeasured = (CLASS_DIVERGENCE * classes.square().sum()).clamp(min=doubt)

        def move(name: str, layer: nn.Module, x: Tensor) -> None:
            expected = self._layers[name]
            mean, variance = of_sensor(channel_moments(layer, x), classes, expected.by_class)
            if isinstance(layer, Alignment):
                mean, variance = layer.steadied(mean, variance, tracked)
            if doubt or expected.by_class is None:
                gap = divergence(mean, variance, expected.mean, expected.variance)
                share = ((unmeasured if expected.by_class is None else doubt) / gap).clamp(max=1)
                mean = mean.lerp(expected.mean, share)
                variance = variance.lerp(expected.variance, share)
            sound = (
                (mean + variance).isfinite().all()
            )  # which is not asked, since a GPU would stall
            for held, target in zip(_statistics(layer), (mean, variance), strict=True):
                held.lerp_(target.where(sound, held), gain)

        _sweep(self._model.network, inputs, list(self._layers), move)

    def _changed_suddenly(self, group: Group, inputs: Tensor, classes: Tensor) -> bool:
        gaps = []

        def measure(name: str, layer: nn.Module, x: Tensor) -> None:
            target = of_sensor(channel_moments(layer, x), classes, self._layers[name].by_class)
            gaps.append(divergence(*target, *_statistics(layer)))

        _sweep(self._model.network, inputs, list(self._layers)[:SENTINELS], measure)
        gap, usual = torch.stack(gaps).mean().item(), group.usual
        group.usual = max(1e-3, 0.9 * usual + 0.1 * min(2 * usual, gap))
        return gap > SURPRISE * usual


def _count_scenes(pixels: Array, background: Array) -> int:
    thumbnails = pooled(pixels.transpose(0, 3, 1, 2).astype(np.float32), THUMBNAIL).mean(1)
    small = unit_rows(patterns(thumbnails.reshape(len(pixels), -1) / 255) - background)
    return 1 + int((np.vecdot(small[1:], small[:-1]) < SAME_SCENE).sum())


def _statistics(layer: nn.Module) -> tuple[Tensor, Tensor]:
    return layer.get_buffer("running_mean"), layer.get_buffer("running_var")


class _FarEnough(Exception):
    pass


def _sweep(
    network: nn.Module,
    inputs: Tensor,
    names: Sequence[str],
    visit: Callable[[str, nn.Module, Tensor], None],
) -> None:
    """Run the network only as far as the last of these layers."""

    def step(name: str, layer: nn.Module, x: Tensor) -> None:
        visit(name, layer, x)
        if name == names[-1]:
            raise _FarEnough

    with norms.watching(network, names, step), suppress(_FarEnough):
        network(inputs)
