"""What an answer says in words, so that its reader needs no bundle."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from stream_tta.adaptation.arrays import Array


class Naming(NamedTuple):
    classes: Sequence[str]
    bundle: str
    """Its fingerprint."""
    top_k: int | None

    def top(self, probabilities: Array) -> Sequence[list[dict[str, Any]] | None]:
        """Each answer's likeliest classes. Of equals, the first is the answer's own."""
        if not self.top_k:
            return [None] * len(probabilities)
        order = np.argsort(-probabilities, kind="stable")[:, : self.top_k]
        labels, scores = order.tolist(), np.take_along_axis(probabilities, order, 1).tolist()
        return [
            [
                {"label": label, "class_name": self.classes[label], "score": score}
                for label, score in zip(*row, strict=True)
            ]
            for row in zip(labels, scores, strict=True)
        ]
