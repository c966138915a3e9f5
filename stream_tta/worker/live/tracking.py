"""Keeps a sensor's shallow BatchNorm statistics on the sensor, and off the classes in its view."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d, cosine_similarity

from stream_tta.methods.class_statistics import EPSILON, Expectation, divergence
from stream_tta.models.classifier import Classifier
from stream_tta.models.norms import (
    Statistics,
    channel_moments,
    has_statistics,
    read_statistics,
    set_statistics,
    watching,
)

WINDOW = 20
HALF_LIFE = 50
SHARE = 0.8
"""Of the BatchNorm layers. The last are mostly class, and would feed mistakes back."""
SHARE_WITHOUT_CLASSES = 0.7
CLASS_DIVERGENCE = 0.15
"""What one class alone may account for, where the classes have not been measured."""
FEW_SCENES = 7
"""A window with fewer is video of an object or two, and no sample of what the sensor sees."""
SAME_SCENE = 0.85
"""The correlation of two neighbouring frames' thumbnails."""
SCENE_DIVERGENCE = 0.15
"""What one scene alone may account for."""
SENTINELS = 3
"""The first layers, in which a sudden change is looked for."""
SURPRISE = 4
"""A window so many times further off than usual is one."""


def tracked_layers(
    model: Classifier, expected: Mapping[str, Expectation]
) -> dict[str, Expectation]:
    layers = [(n, e) for n, e in expected.items() if has_statistics(model.network.get_submodule(n))]
    measured = all(expectation.by_class is not None for _, expectation in layers)
    return dict(layers[: max(1, int(len(layers) * (SHARE if measured else SHARE_WITHOUT_CLASSES)))])


class Tracker(nn.Module):
    """The statistics themselves are in the network. This has what sets the pace."""

    windows: Tensor
    """Since the last sudden change."""
    usual: Tensor
    """How far off a window usually is."""

    def __init__(self, layers: Mapping[str, Expectation]) -> None:
        super().__init__()
        self._layers = layers
        self.register_buffer("windows", torch.tensor(0))
        self.register_buffer("usual", torch.tensor(0.01))

    def restart(self) -> None:
        self.windows.zero_()

    @torch.no_grad()
    def follow(self, network: nn.Module, inputs: Tensor, classes: Tensor) -> None:
        """Move the statistics towards a window's. `classes` is the share of each in it."""
        if not self._layers:
            return
        steady = 1 - 0.5 ** (WINDOW / HALF_LIFE)
        if (scenes := _count_scenes(inputs)) < FEW_SCENES:
            self._fit(
                network, inputs, classes, steady * scenes / FEW_SCENES, SCENE_DIVERGENCE / scenes
            )
            return
        if self._changed_suddenly(network, inputs, classes):
            self.restart()
            classes = self._second_thoughts(network, inputs, classes)
        self.windows += 1
        # The plain mean of the windows since a change, until the moving average is the faster.
        gain = max(steady, 1 / (int(self.windows) + 0.2))
        self._fit(network, inputs, classes, gain)

    def take_over(self, network: nn.Module, new: Mapping[str, Tensor], before: Statistics) -> None:
        """Load new weights, and move the tracked statistics as those moved one batch's.

        `new` has that batch's statistics, which the layers that are not tracked keep.
        """
        held = read_statistics(network)
        network.load_state_dict(new)
        for name in self._layers:
            mean, variance = _statistics(network.get_submodule(name))
            ratio = (variance + EPSILON) / (before[name][1] + EPSILON)
            mean += (held[name][0] - before[name][0]) * ratio.sqrt()
            variance.copy_(held[name][1] * ratio)

    def _second_thoughts(self, network: nn.Module, inputs: Tensor, classes: Tensor) -> Tensor:
        """The window's classes, answered again with statistics that suit it.

        Its first answers had the old domain's. To go by them would explain the change as a class,
        and tracking would then keep that class in view.
        """
        if any(expected.by_class is None for expected in self._layers.values()):
            return classes
        held = read_statistics(network)
        classes = torch.full_like(classes, 1 / len(classes))
        for _ in range(2):
            self._fit(network, inputs, classes, 1)
            classes = network(inputs).softmax(1).mean(0)
        set_statistics(network, held)
        return classes

    def _fit(
        self, network: nn.Module, inputs: Tensor, classes: Tensor, gain: float, doubt: float = 0
    ) -> None:
        """A layer moves before it passes the window on, so the next is fitted to its new output.

        Of its gap from the source, it follows only what is beyond `doubt`.
        """

        def move(name: str, layer: nn.Module, x: Tensor) -> None:
            expected = self._layers[name]
            mean, variance = expected.of_sensor(channel_moments(layer, x), classes)
            gap = divergence(mean, variance, expected.mean, expected.variance).item()
            if not 0 < gap < math.inf:
                return
            unmeasured = classes.square().sum().item() if expected.by_class is None else 0
            if share := min(1, max(doubt, CLASS_DIVERGENCE * unmeasured) / gap):
                mean = mean.lerp(expected.mean, share)
                variance = variance.lerp(expected.variance, share)
            torch._foreach_lerp_(_statistics(layer), (mean, variance), gain)

        _sweep(network, inputs, list(self._layers), move)

    def _changed_suddenly(self, network: nn.Module, inputs: Tensor, classes: Tensor) -> bool:
        gaps = []

        def measure(name: str, layer: nn.Module, x: Tensor) -> None:
            target = self._layers[name].of_sensor(channel_moments(layer, x), classes)
            gaps.append(divergence(*target, *_statistics(layer)).item())

        _sweep(network, inputs, list(self._layers)[:SENTINELS], measure)
        gap, usual = sum(gaps) / len(gaps), float(self.usual)
        self.usual.fill_(max(1e-3, 0.9 * usual + 0.1 * min(2 * usual, gap)))
        return gap > SURPRISE * usual


def _count_scenes(images: Tensor) -> int:
    thumbnails = adaptive_avg_pool2d(images.mean(1), 8).flatten(1)
    thumbnails = thumbnails - thumbnails.mean(1, keepdim=True)
    return 1 + int((cosine_similarity(thumbnails[1:], thumbnails[:-1]) < SAME_SCENE).sum())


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

    with watching(network, names, step), suppress(_FarEnough):
        network(inputs)
