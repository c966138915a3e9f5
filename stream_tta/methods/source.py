"""No adaptation: the source model with its stored statistics."""

import torch
from torch import Tensor

from stream_tta.methods.base import Method
from stream_tta.methods.state import Parts


class Source(Method):
    learns = False

    def start(self) -> Parts:
        return {}

    @torch.no_grad()
    def predict(self, images: Tensor) -> Tensor:
        return self.bundle.model(images)
