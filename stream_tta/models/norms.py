"""Norm layers: their parameters, and the statistics that they normalise with."""

from collections.abc import Mapping

from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

Statistics = Mapping[str, tuple[Tensor, Tensor]]
"""Mean and variance by the name of their BatchNorm layer."""


def norm_parameters(model: nn.Module) -> list[nn.Parameter]:
    """The scale and shift of every BatchNorm, LayerNorm and GroupNorm."""
    kinds = (_BatchNorm, nn.LayerNorm, nn.GroupNorm)
    return [p for m in model.modules() if isinstance(m, kinds) for p in m.parameters(recurse=False)]


def use_batch_statistics(model: nn.Module) -> None:
    """Normalise each batch with its own mean and variance. Dropout stays off.

    Each pass overwrites the stored statistics with its own, so those are always the latest
    batch's, and have no influence on the next.
    """
    for layer in model.modules():
        if isinstance(layer, _BatchNorm):
            layer.train()
            layer.momentum = 1.0


def read_statistics(model: nn.Module) -> Statistics:
    """A copy of the stored statistics. Like PyTorch's own, the variances are unbiased."""
    return {
        name: (layer.running_mean.clone(), layer.running_var.clone())
        for name, layer in model.named_modules()
        if isinstance(layer, _BatchNorm)
        and layer.running_mean is not None
        and layer.running_var is not None
    }


def set_statistics(model: nn.Module, statistics: Statistics) -> None:
    """Make the named layers normalise with these statistics, whatever the batch."""
    for name, (mean, variance) in statistics.items():
        layer = model.get_submodule(name).eval()
        layer.get_buffer("running_mean").copy_(mean)
        layer.get_buffer("running_var").copy_(variance)
