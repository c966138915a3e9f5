"""No adaptation: the source model with its stored statistics."""

from collections.abc import Mapping

import torch
from torch import Tensor

from stream_tta.methods.base import Method
from stream_tta.methods.state import Part


class Source(Method):
    learns = False

    def start(self) -> Mapping[str, Part]:
        return {}

    @torch.no_grad()
    def predict(self, images: Tensor) -> Tensor:
        logits: Tensor = self.bundle.model(images)
        return logits
