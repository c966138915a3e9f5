"""What an answer says in words, so that its reader needs no bundle."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import Tensor


class Naming(NamedTuple):
    classes: Sequence[str]
    bundle: str
    """Its fingerprint."""
    top_k: int | None

    def top(self, probabilities: Tensor) -> Sequence[list[dict[str, Any]] | None]:
        """Each answer's likeliest classes. Of equals, the first is the answer's own."""
        if not self.top_k:
            return [None] * len(probabilities)
        ordered = probabilities.sort(dim=1, descending=True, stable=True)
        scores, labels = (part[:, : self.top_k].tolist() for part in ordered)
        return [
            [
                {"label": label, "class_name": self.classes[label], "score": score}
                for label, score in zip(*row, strict=True)
            ]
            for row in zip(labels, scores, strict=True)
        ]
