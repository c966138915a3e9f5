"""How much of its trials a quick preparation makes."""

from stream_tta.models.alignment import alignments
from stream_tta.models.alignment_places import has_batch_norm
from stream_tta.models.classifier import Classifier
from stream_tta.models.structure import count_operations

_LIGHT_OPERATIONS = 1.2e9
"""Of a pass. ConvNeXt-atto has fewer, and ViT-S eight times as many."""
_LEAST = 0.25


def effort_for(model: Classifier) -> float:
    """Up to 1. A network with BatchNorm trains all its weights, so it needs the whole trial."""
    if has_batch_norm(model) and not alignments(model):
        return 1
    return min(1, max(_LEAST, _LIGHT_OPERATIONS / max(1, count_operations(model))))
