"""AdaContrast's views, which are drawn for each image, on 8-bit pixels."""

import numpy as np
import torch
from PIL import Image, ImageFilter
from torch import Tensor

from stream_tta.methods.augmentation import draw_adjustments, uniform

JITTER = {
    "brightness": (0.6, 1.4),
    "contrast": (0.6, 1.4),
    "saturation": (0.6, 1.4),
    "hue": (-0.1, 0.1),
}


def weak_views(images: Tensor, generator: torch.Generator, flip: bool) -> Tensor:
    if not flip:
        return images
    flipped = torch.rand(len(images), 1, 1, 1, generator=generator) < 0.5
    return torch.where(flipped.to(images.device), images.flip(3), images)


def strong_views(images: Tensor, generator: torch.Generator, flip: bool) -> Tensor:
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
