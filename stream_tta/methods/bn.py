"""BN-1: the source weights, with each batch normalised by its own statistics.

Schneider et al., Improving Robustness against Common Corruptions by Covariate Shift Adaptation,
NeurIPS 2020.
"""

import torch
from torch import Tensor

from stream_tta.errors import UsageError
from stream_tta.methods.base import Method
from stream_tta.methods.state import Parts
from stream_tta.models.norms import has_statistics


class BatchNorm(Method):
    _shares_untrained = True
    learns = False

    def check(self) -> None:
        bundle = self.bundle
        if not any(map(has_statistics, bundle.model.modules())):
            raise UsageError(
                f"{bundle.manifest.architecture} has no BatchNorm, so bn would change nothing. "
                "Prepare it with --source, or use --method tent or dplot."
            )

    def start(self) -> Parts:
        self.student = self.copy_model()
        return {"student": self.student}

    @torch.no_grad()
    def predict(self, images: Tensor) -> Tensor:
        return self.student(images)
