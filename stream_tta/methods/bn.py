"""BN-1: the source weights, with each batch normalised by its own statistics.

Schneider et al., Improving Robustness against Common Corruptions by Covariate Shift Adaptation,
NeurIPS 2020.
"""

from collections.abc import Mapping

import torch
from torch import Tensor

from stream_tta.methods.base import Method
from stream_tta.methods.state import Part
from stream_tta.methods.training import adaptable_copy


class BatchNorm(Method):
    learns = False

    def start(self) -> Mapping[str, Part]:
        self.student = adaptable_copy(self.bundle.model)
        return {"student": self.student.network}

    @torch.no_grad()
    def predict(self, images: Tensor) -> Tensor:
        logits: Tensor = self.student(images)
        return logits
