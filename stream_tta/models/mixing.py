"""Gives a sensor's channels the correlations that the source's have.

Noise and blur change which channels rise together, which no scale or shift of each can undo. The
map whitens by the sensor's correlations and colours by the source's, as PEA does (ICLR 2026).
"""

import math

import torch
from torch import Tensor, nn

HALVES = ("upper", "lower")
"""The map's two buffers. In a table of statistics they lie where a mean and a variance would."""
WIDEST = 192
"""Wider layers are mixed in groups of channels, since a map grows with the square."""
_RIDGE = 0.1
"""Added to the diagonal, so that a direction in which a sensor has nothing is not blown up."""
_ROOT_STEPS = 14


def groups_for(channels: int) -> int | None:
    """The fewest of an even width, if there are such."""
    least = math.ceil(channels / WIDEST)
    return next((n for n in range(least, 4 * least) if channels % (2 * n) == 0), None)


class Mixing(nn.Module):
    """It costs nothing until it is given a map, so the frozen model is as fast as without it."""

    upper: Tensor | None
    lower: Tensor | None

    def __init__(self, groups: int, width: int) -> None:
        super().__init__()
        self.groups, self.width = groups, width
        self.register_buffer("shape", torch.tensor([groups, width]))
        for name in HALVES:
            self.register_buffer(name, None)

    @property
    def columns(self) -> int:
        """Of each half."""
        return self.groups * self.width**2 // 2

    def _grouped(self, x: Tensor) -> Tensor:
        """From (rows, ..., channels) to (rows, groups, places, width)."""
        return x.reshape(x.shape[0], -1, self.groups, self.width).transpose(1, 2)

    def correlations(self, x: Tensor) -> Tensor:
        """Over all rows and places: (groups, width, width)."""
        samples = self._grouped(x.flatten(0, -2)[None])[0]
        centred = samples - samples.mean(1, keepdim=True)
        covariances = centred.mT @ centred / centred.shape[1]
        deviations = (covariances.diagonal(dim1=1, dim2=2) + 1e-8).sqrt()
        return covariances / deviations[:, :, None] / deviations[:, None]

    def map_between(self, ours: Tensor, theirs: Tensor, deviations: Tensor) -> Tensor:
        """What it adds to channels of these deviations, as (2, columns). It is 0 for equals."""
        ridge = _RIDGE * torch.eye(self.width, device=ours.device)
        roots, inverses = _roots(torch.stack([ours, theirs]) + ridge)
        scale = deviations.view(self.groups, self.width)
        return (inverses[0] @ (roots[1] - roots[0]) * scale[:, None] / scale[..., None]).view(2, -1)

    def forward(self, x: Tensor, mean: Tensor) -> Tensor:
        """Rows come first, and channels last. There may be a map for each row."""
        if self.upper is None or self.lower is None:
            return x
        maps = torch.cat([self.upper, self.lower], -1).view(-1, self.groups, self.width, self.width)
        added = self._grouped(x - mean.to(x)) @ maps.to(x)
        return x + added.transpose(1, 2).reshape(x.shape)


def _roots(matrices: Tensor) -> tuple[Tensor, Tensor]:
    """And their inverses, by Newton and Schulz. Unlike a decomposition, it never stalls a GPU."""
    size = torch.linalg.matrix_norm(matrices, keepdim=True)
    identity = torch.eye(matrices.shape[-1], device=matrices.device)
    root, inverse = matrices / size, identity
    for _ in range(_ROOT_STEPS):
        step = (3 * identity - inverse @ root) / 2
        root, inverse = root @ step, step @ inverse
    return root * size.sqrt(), inverse / size.sqrt()
