"""The benchmark's augmentation A, of which one draw serves a whole batch."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

VIEWS = 32
COLOUR = {
    "brightness": (0.6, 1.4),
    "contrast": (0.7, 1.3),
    "saturation": (0.5, 1.5),
    "hue": (-0.06, 0.06),
    "gamma": (0.7, 1.3),
}
"""Each of torchvision's adjustments, and the range of its factor."""


@dataclass(frozen=True)
class Augmentation:
    colour: bool = True
    affine: bool = True
    padding: str = "edge"
    noise_and_blur: bool = True
    flip: bool = True

    @torch.no_grad()
    def __call__(self, images: Tensor, generator: torch.Generator) -> Tensor:
        from torchvision.transforms.v2 import functional as ops  # it takes a second to import

        x, side = images.clamp(0, 1).contiguous(), images.shape[3]
        for name, factor in draw_adjustments(COLOUR, generator) if self.colour else ():
            x = getattr(ops, f"adjust_{name}")(x.clamp(1e-8, 1) if name == "gamma" else x, factor)
        x = ops.pad(x, [side // 2], padding_mode=self.padding)
        if self.affine:
            angle, reach = uniform(-15, 15, generator), x.shape[3] / 16
            shift = [round(uniform(-reach, reach, generator)) for _ in range(2)]
            scale = uniform(0.9, 1.1, generator)
            x = ops.affine(x, angle, shift, scale, [0, 0], ops.InterpolationMode.BILINEAR)
        if self.noise_and_blur:
            x = ops.gaussian_blur(x, [5, 5], [uniform(0.001, 0.5, generator)])
        x = ops.center_crop(x, [side, side])
        if self.flip and uniform(0, 1, generator) < 0.5:
            x = x.flip(3)
        if self.noise_and_blur:
            source = on_device(generator, x.device)
            x = x + 0.005 * torch.randn(x.shape, generator=source, device=x.device)
        return torch.clamp(x, 0, 1)


@torch.no_grad()
def mean_over_views(
    model: Callable[[Tensor], Tensor],
    images: Tensor,
    augment: Augmentation,
    generator: torch.Generator,
) -> Tensor:
    return torch.stack([model(augment(images, generator)) for _ in range(VIEWS)]).mean(0)


def uniform(low: float, high: float, generator: torch.Generator) -> float:
    return low + (high - low) * torch.rand((), generator=generator).item()


def draw_adjustments(
    ranges: dict[str, tuple[float, float]], generator: torch.Generator
) -> list[tuple[str, float]]:
    """A factor for each, in a random order."""
    drawn = [(name, uniform(*ends, generator)) for name, ends in ranges.items()]
    return [drawn[at] for at in torch.randperm(len(drawn), generator=generator)]


def on_device(generator: torch.Generator, device: torch.device) -> torch.Generator:
    """A generator for large draws. State stays in the CPU's, so a snapshot suits any device."""
    return torch.Generator(device).manual_seed(int(torch.randint(2**62, (), generator=generator)))
