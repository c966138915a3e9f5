"""Statistics for a network without BatchNorm: each block's input is moved to the source's.

The layers are a kind of BatchNorm, so nothing that adapts knows the difference. The class token has
statistics apart from the patches. In a sequence of up to 64 tokens, each has its own from the
fourth block on, given 500 source images and 20 a class, unless that adds over 8 MB a layer.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from stream_tta.models.mixing import HALVES, Mixing

NAME = "alignment"
"""Under which a layer is kept in the module whose input it moves."""
PRIOR = 4
"""In a batch's statistics, the source's count for so many frames. One alone is all scene."""
TOKEN_PRIOR = 30
"""A token is one sample a frame. What all patches have in common counts for so many frames."""

Inputs = tuple[object, ...]
Options = dict[str, object]


class Layout(NamedTuple):
    """Of a block's input."""

    channel_axis: int
    token_axis: int = 1
    class_tokens: int = 0
    """How many lead the others. They have statistics of their own."""
    constant: int = 0
    """1 if those do not yet depend on the image, and so are left alone."""
    apart: int = 0
    """How many tokens there are, if each has statistics of its own."""

    @property
    def groups(self) -> int:
        return self.apart or (2 if self.class_tokens and not self.constant else 1)


class Alignment(_BatchNorm):
    """A BatchNorm layer that scales and shifts back to the source's deviation and mean.

    While its statistics are the source's, it changes nothing.
    """

    running_mean: Tensor
    running_var: Tensor
    source_mean: Tensor
    source_var: Tensor

    def __init__(self, layout: Layout, width: int, mixing: Mixing | None = None) -> None:
        """`width` counts the channels of each group of tokens."""
        super().__init__(width, affine=False)
        self._layout, self.mixing = layout, mixing
        self.register_buffer("layout", torch.tensor(layout))
        self.register_buffer("source_mean", self.running_mean.clone())
        self.register_buffer("source_var", self.running_var.clone())
        self.eval()

    def expect(self, moments: Tensor) -> None:
        """Take these for the source's."""
        mean, variance = mean_and_variance(moments)
        torch._foreach_copy_([self.source_mean, self.running_mean], [mean, mean])
        torch._foreach_copy_([self.source_var, self.running_var], [variance, variance])

    def _split(self, x: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """The tokens that are left alone, and each group of the others."""
        _, axis, leading, _, apart = self._layout
        if apart or not leading:
            return [], [x]
        parts = list(x.split([leading, x.shape[axis] - leading], axis))
        return parts[: -self._layout.groups], parts[-self._layout.groups :]

    @property
    def _axes(self) -> list[int]:
        """Those along which a group's statistics differ."""
        return [self._layout.token_axis] * bool(self._layout.apart) + [self._layout.channel_axis]

    def moments(self, x: Tensor, *, by_row: bool = False) -> Tensor:
        """(2, channels), or with each of the batch's rows apart (rows, 2, channels)."""
        kept = [1 - self._layout.token_axis] * by_row + self._axes
        groups = self._split(x.to(self.source_mean.dtype))[1]
        moments = [moments_along(group, kept) for group in groups]
        if by_row:
            moments = [one.movedim(1 + sorted(kept).index(kept[0]), 0) for one in moments]
        return torch.cat([one.flatten(1 + by_row) for one in moments], -1)

    def rows_of(self, x: Tensor) -> int:
        return x.shape[1 - self._layout.token_axis]

    @property
    def _ends(self) -> tuple[int, int]:
        """The axes of the rows and of the channels."""
        return 1 - self._layout.token_axis, self._layout.channel_axis

    @property
    def patch_statistics(self) -> tuple[Tensor, Tensor]:
        """The source's mean, with a row for each token that is apart, and its deviation."""
        mean, variance = (
            t.view(self._layout.groups, -1)[-max(1, self._layout.apart) :]
            for t in (self.source_mean, self.source_var)
        )
        return mean, (variance.mean(0) + self.eps).sqrt()

    def correlations(self, x: Tensor) -> Tensor:
        """Tokens that are apart count about their own means."""
        assert self.mixing
        patches = self._split(x.to(self.source_mean.dtype))[1][-1].movedim(self._ends, (0, -1))
        return self.mixing.correlations(
            patches - patches.mean(0) if self._layout.apart else patches
        )

    def steadied(self, mean: Tensor, variance: Tensor, frames: float) -> tuple[Tensor, Tensor]:
        """Statistics of single tokens, trusted only as far as so many frames can show them.

        For the rest a patch moves as all patches do, and a class token stays where it was.
        """
        if (groups := self._layout.groups) == 1:
            return mean, variance
        leading = self._layout.class_tokens if self._layout.apart else 1
        source = self.source_var + self.eps
        shifts = ((mean - self.source_mean) / source.sqrt()).view(groups, -1)
        squares = ((variance + self.eps) / source).view(groups, -1) + shifts.square()
        common = torch.stack([torch.zeros_like(shifts), torch.ones_like(shifts)])
        common[:, leading:] = torch.stack([shifts, squares])[:, leading:].mean(1, keepdim=True)
        shift, ratio = mean_and_variance(common.flatten(1))
        trust = frames / (frames + TOKEN_PRIOR)
        shared = self.source_mean + shift * source.sqrt(), (ratio * source - self.eps).clamp(min=0)
        return shared[0].lerp(mean, trust), shared[1].lerp(variance, trust)

    def forward(self, x: Tensor) -> Tensor:
        mean, variance = self.running_mean, self.running_var
        if self.training:
            frames = self.rows_of(x)
            mean, variance = self.steadied(*mean_and_variance(self.moments(x)), frames)
            mean = self.source_mean.lerp(mean, frames / (frames + PRIOR))
            variance = self.source_var.lerp(variance, frames / (frames + PRIOR))
            self.running_mean.lerp_(mean.detach(), self.momentum or 0)
            self.running_var.lerp_(variance.detach(), self.momentum or 0)
        scale = ((self.source_var + self.eps) / (variance + self.eps)).sqrt()
        shift = self.source_mean - mean * scale
        alone, groups = self._split(x)
        moves = zip(groups, self._spread(scale, x), self._spread(shift, x), strict=True)
        parts = alone + [torch.addcmul(plus, group, times) for group, times, plus in moves]
        if self.mixing:
            mixed = self.mixing(parts[-1].movedim(self._ends, (0, -1)), self.patch_statistics[0])
            parts[-1] = mixed.movedim((0, -1), self._ends)
        return torch.cat(parts, self._layout.token_axis) if len(parts) > 1 else parts[0]

    def _spread(self, values: Tensor, x: Tensor) -> Tensor:
        """Each group's part, shaped for this input. There may be a row for each of the input's."""
        shape = [size if axis in self._axes else 1 for axis, size in enumerate(x.shape)]
        groups = 1 if self._layout.apart else self._layout.groups
        by_row = values.to(x).view(-1, groups, *shape)
        return by_row.transpose(0, 3 - self._layout.token_axis)[0]


def moments_along(x: Tensor, kept: Collection[int]) -> Tensor:
    """The mean and the mean square, over all other axes."""
    others = [axis for axis in range(x.ndim) if axis not in kept]
    return torch.stack([x.mean(others), x.square().mean(others)] if others else [x, x.square()])


def mean_and_variance(moments: Tensor) -> tuple[Tensor, Tensor]:
    return moments[0], (moments[1] - moments[0].square()).clamp(min=0)


def attach(host: nn.Module, layer: Alignment) -> None:
    host.add_module(NAME, layer)
    host.register_forward_pre_hook(_align, with_kwargs=True)


def _align(host: nn.Module, inputs: Inputs, options: Options) -> tuple[Inputs, Options]:
    moved = host.get_submodule(NAME)(first_input(inputs, options))
    if inputs:
        return (moved, *inputs[1:]), options
    return inputs, options | {_first_keyword(options): moved}


def first_input(inputs: Inputs, options: Options) -> object:
    return inputs[0] if inputs else options.get(_first_keyword(options))


def _first_keyword(options: Options) -> str:
    return next((name for name, value in options.items() if isinstance(value, Tensor)), "")


def attach_saved(network: nn.Module, weights: Mapping[str, Tensor]) -> None:
    """Give a network the layers that these weights are for."""
    modules = dict(network.named_modules())
    for name, layout in weights.items():
        host = name.removesuffix(f".{NAME}.layout")
        if host != name and host in modules:
            width = len(weights[f"{host}.{NAME}.source_mean"])
            shape = weights.get(f"{host}.{NAME}.mixing.shape")
            mixing = None if shape is None else Mixing(*shape.tolist())
            for half in HALVES:  # which a sensor's export has
                if mixing and f"{host}.{NAME}.mixing.{half}" in weights:
                    setattr(mixing, half, torch.zeros(mixing.columns))
            attach(modules[host], Alignment(Layout(*layout.tolist()), width, mixing))


def alignments(network: nn.Module) -> dict[str, Alignment]:
    return {name: one for name, one in network.named_modules() if isinstance(one, Alignment)}
