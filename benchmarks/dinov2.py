"""A transformer that two cores can afford: `--model python:benchmarks.dinov2:SmallDino`."""

import torch
from timm.layers import resample_abs_pos_embed
from transformers import AutoModel

SIDE = 70


class SmallDino(torch.nn.Module):
    """DINOv2's class token, for frames of 32 pixels, which it enlarges. `prepare` adds a head."""

    def __init__(self) -> None:
        super().__init__()
        self.preprocessing = {
            "size": 32,
            "mean": (0.485, 0.456, 0.406),
            "std": (0.229, 0.224, 0.225),
        }
        self.body = AutoModel.from_pretrained("facebook/dinov2-small")
        grid = SIDE // self.body.config.patch_size
        positions = self.body.embeddings.position_embeddings
        positions.data = resample_abs_pos_embed(positions.data, [grid, grid])

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        enlarged = torch.nn.functional.interpolate(images, SIDE, mode="bicubic")
        token: torch.Tensor = self.body(enlarged).pooler_output
        return token
