"""Notices when batch mode has ruined a model. The paper's protocol goes on all the same."""

from functools import cached_property

import torch
from torch import Tensor

from stream_tta.adaptation.guard import health
from stream_tta.adaptation.state import SensorStatus
from stream_tta.methods.training import adaptable_copy
from stream_tta.models.classifier import Classifier

RUINED, RECOVERED = 0.2, 0.4
"""Of health. The first is lower than live mode's limit, since a batch need not be balanced."""
PERIOD = 10
"""In steps. Judging takes a pass, so it is otherwise done only where one class dominates."""
LEAST_FRAMES = 16


class CollapseJudge:
    """One serves all sensors. A sensor has a health only while it is found to be ruined."""

    def __init__(self, source: Classifier) -> None:
        self._source = source

    @cached_property
    def _unadapted(self) -> Classifier:
        return adaptable_copy(self._source)

    @torch.no_grad()
    def finds_collapse(self, status: SensorStatus, images: Tensor, logits: Tensor) -> bool:
        """After a step. It is true once for each collapse."""
        frames, classes = logits.shape
        top_share = logits.argmax(1).cpu().bincount().max() / frames
        dominated = top_share > (1 + 1 / classes) / 2 and status.health is None
        if frames < LEAST_FRAMES or not (dominated or status.model_version % PERIOD == 0):
            return False
        unadapted, before = self._unadapted(images), status.health
        # Where the source's weights see one class too, there is nothing to judge by.
        if unadapted.argmax(1).cpu().bincount().max() > 0.8 * frames:
            return False
        score = health(logits, unadapted)
        status.health = score if score < (RUINED if before is None else RECOVERED) else None
        return before is None and status.health is not None


def describe_collapse(score: float | None) -> str:
    return (
        f"HAS COLLAPSED: its answers are little better than chance (health {score:.2f}). Reset "
        "it, and lower --learning-rate-scale or use --mode live"
    )
