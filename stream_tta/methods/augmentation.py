"""Random views: the benchmark's augmentation A, drawn once for a batch, and AdaContrast's."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image, ImageFilter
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

JITTER = dict.fromkeys(("brightness", "contrast", "saturation"), (0.6, 1.4)) | {"hue": (-0.1, 0.1)}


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

        x, (height, width) = images.clamp(0, 1).contiguous(), images.shape[2:]
        for name, factor in draw_adjustments(COLOUR, generator) if self.colour else ():
            x = getattr(ops, f"adjust_{name}")(x.clamp(1e-8, 1) if name == "gamma" else x, factor)
        x = ops.pad(x, [width // 2, height // 2], padding_mode=self.padding)
        if self.affine:
            angle, reach = uniform(-15, 15, generator), x.shape[3] / 16
            shift = [round(uniform(-reach, reach, generator)) for _ in range(2)]
            scale = uniform(0.9, 1.1, generator)
            x = ops.affine(x, angle, shift, scale, [0, 0], ops.InterpolationMode.BILINEAR)
        if self.noise_and_blur:
            x = ops.gaussian_blur(x, [5, 5], [uniform(0.001, 0.5, generator)])
        x = ops.center_crop(x, [height, width])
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


def weak_views(images: Tensor, generator: torch.Generator, flip: bool) -> Tensor:
    if not flip:
        return images
    flipped = torch.rand(len(images), 1, 1, 1, generator=generator) < 0.5
    return torch.where(flipped.to(images.device), images.flip(3), images)


def strong_views(images: Tensor, generator: torch.Generator, flip: bool) -> Tensor:
    """Drawn for each image, on 8-bit pixels."""
    pixels = (255 * images.clamp(0, 1)).round().byte().permute(0, 2, 3, 1).numpy(force=True)
    views = np.stack([np.asarray(_distort(Image.fromarray(one), generator)) for one in pixels])
    return weak_views(torch.from_numpy(views).to(images).permute(0, 3, 1, 2) / 255, generator, flip)


def _distort(image: Image.Image, generator: torch.Generator) -> Image.Image:
    from torchvision.transforms.v2 import functional as ops  # it takes a second to import

    if uniform(0, 1, generator) < 0.8:
        for name, factor in draw_adjustments(JITTER, generator):
            image = getattr(ops, f"adjust_{name}")(image, factor)
    if uniform(0, 1, generator) < 0.2:
        image = image.convert("L").convert("RGB")
    if uniform(0, 1, generator) < 0.5:
        image = image.filter(ImageFilter.GaussianBlur(uniform(0.1, 2, generator)))
    return image
