"""Norm layers: their parameters, and the statistics that they normalise with."""

import copy
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import product

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from stream_tta.models.alignment import Alignment, alignments, mean_and_variance, moments_along
from stream_tta.models.classifier import Classifier
from stream_tta.models.mixing import HALVES, Mixing

NORMS = (_BatchNorm, nn.LayerNorm, nn.GroupNorm)


def norm_parameters(model: nn.Module) -> list[nn.Parameter]:
    """The scale and shift of every BatchNorm, LayerNorm and GroupNorm."""
    return [p for m in model.modules() if isinstance(m, NORMS) for p in m.parameters(recurse=False)]


def use_batch_statistics(model: nn.Module, momentum: float = 1.0) -> None:
    """Normalise each batch with its own mean and variance. Dropout stays off.

    At a momentum of 1, each pass overwrites the stored statistics, so those are always the latest
    batch's, and have no influence on the next.
    """
    for layer in model.modules():
        if isinstance(layer, _BatchNorm):
            layer.train()
            layer.momentum = momentum
            layer.register_forward_pre_hook(_spare_single_values)
            layer.register_forward_hook(_go_on_training)


@contextmanager
def stored_statistics(model: nn.Module) -> Iterator[None]:
    """For a while, normalise with the stored statistics, and leave them as they are."""
    training = [layer for layer in model.modules() if layer.training]
    model.eval()
    try:
        yield
    finally:
        for layer in training:
            layer.training = True


def _spare_single_values(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
    """One value a channel has no variance, so the stored statistics stand in for this pass."""
    if layer.training and inputs[0].numel() == inputs[0].shape[1]:
        vars(layer).update(training=False, spared=True)


def _go_on_training(layer: nn.Module, *_: object) -> None:
    if not torch.compiler.is_compiling() and vars(layer).pop("spared", False):
        layer.training = True


def statistics_in(layer: nn.Module) -> tuple[str, ...]:
    """The names of its two buffers that follow a sensor, if it has such."""
    if isinstance(layer, Mixing):
        return HALVES
    return ("running_mean", "running_var") if has_statistics(layer) else ()


def statistics_layers(network: nn.Module) -> dict[str, nn.Module]:
    return {name: layer for name, layer in network.named_modules() if statistics_in(layer)}


def _columns(layer: nn.Module) -> int:
    return (
        layer.columns if isinstance(layer, Mixing) else layer.get_buffer("running_mean").shape[-1]
    )


def read_statistics(network: nn.Module) -> Tensor:
    """A copy of the stored means and variances, with all layers side by side: (2, channels).

    A mixing that has no map reads as zeros, which change nothing.
    """
    layers, held = statistics_layers(network).values(), list[Tensor]()
    for row, layer in product(range(2), layers):
        own = getattr(layer, statistics_in(layer)[row])
        held.append(held[-1].new_zeros(_columns(layer)) if own is None else own)
    return torch.cat(held).view(2, -1) if held else torch.zeros(2, 0)


def by_layer(network: nn.Module, statistics: Tensor) -> dict[str, Tensor]:
    """Each layer's columns of such statistics, as views."""
    widths = list(map(_columns, (layers := statistics_layers(network)).values()))
    return dict(zip(layers, statistics.split(widths, -1) if widths else (), strict=True))


def use_statistics(network: nn.Module, statistics: Tensor) -> None:
    """From now on, the layers normalise with whatever this tensor holds."""
    for name, own in by_layer(network, statistics).items():
        layer = network.get_submodule(name)
        for row, kind in enumerate(statistics_in(layer)):
            setattr(layer, kind, own.select(-2, row))


@torch.no_grad()
def rebase(layer: nn.Module, moments: Tensor) -> None:
    """Make these a layer's statistics, and leave its output as it is.

    BatchNorm's stored statistics are often not the source's, as when a head was fitted on a frozen
    backbone. To move a sensor to those would ruin the model. The scale and the shift take up the
    difference, so a layer without them stays as it is.
    """
    if isinstance(layer, Alignment):
        layer.expect(moments)
    elif isinstance(layer, _BatchNorm) and layer.affine and has_statistics(layer):
        held_mean, held_variance = layer.get_buffer("running_mean"), layer.get_buffer("running_var")
        mean, variance = mean_and_variance(moments.to(held_mean))
        slope = layer.weight / (held_variance + layer.eps).sqrt()
        layer.bias.add_(slope * (mean - held_mean))
        layer.weight.copy_(slope * (variance + layer.eps).sqrt())
        torch._foreach_copy_([held_mean, held_variance], [mean, variance])


def has_statistics(layer: nn.Module) -> bool:
    return isinstance(layer, _BatchNorm) and layer.running_mean is not None


def channel_moments(layer: nn.Module, x: Tensor, *, by_row: bool = False) -> Tensor:
    """The mean of a norm layer's input and of its square: (2, channels), or that for each row."""
    if isinstance(layer, Alignment):
        return layer.moments(x, by_row=by_row)
    last = isinstance(layer, nn.LayerNorm) and x.shape[-1] == layer.normalized_shape[-1]
    moments = moments_along(x, [0] * by_row + [x.ndim - 1 if last else 1])
    return moments.transpose(0, 1) if by_row else moments


@contextmanager
def watching(
    network: nn.Module, names: Iterable[str], visit: Callable[[str, nn.Module, Tensor], None]
) -> Iterator[None]:
    """Show each named layer's input to `visit`, before the layer has it."""
    with ExitStack() as hooks:
        for name in names:
            hooks.enter_context(
                network.get_submodule(name).register_forward_pre_hook(
                    lambda layer, inputs, name=name: visit(name, layer, inputs[0])
                )
            )
        yield


def _twin_of(model: Classifier) -> Classifier:
    """One with the same weights, for hooks. Any thread may be copying the model itself."""
    return copy.deepcopy(model, {id(t): t for t in (*model.parameters(), *model.buffers())})


class Probe(nn.Module):
    """Runs a model, and notes the moments of some layers' inputs, in the order that they run."""

    def __init__(self, model: Classifier, names: Iterable[str], *, by_row: bool = False) -> None:
        super().__init__()
        self.twin, self._names, self._by_row = _twin_of(model), list(names), by_row
        self._moments: dict[str, Tensor] = {}
        for name in self._names:
            layer = self.twin.network.get_submodule(name)
            layer.register_forward_pre_hook(partial(self._note, name))

    def extra_repr(self) -> str:
        return ", ".join(self._names)

    def _note(self, name: str, layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        self._moments[name] = channel_moments(layer, inputs[0], by_row=self._by_row)

    def forward(self, images: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        self._moments.clear()
        return self.twin(images), dict(self._moments)


def norm_layers(model: Classifier) -> list[str]:
    """The names of the network's alignment or else norm layers, in the order in which they run."""
    order, model = list[str](), _twin_of(model)
    names = alignments(model.network) or [
        name for name, layer in model.network.named_modules() if isinstance(layer, NORMS)
    ]
    with watching(model.network, names, lambda name, *_: order.append(name)):
        model(model.blank(1))
    return list(dict.fromkeys(order))
