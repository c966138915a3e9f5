"""Turns whatever a network returns into logits or, if it is a backbone, into features."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.graph import Node

from stream_tta.errors import UsageError

_FEATURES = ("last_hidden_state", "x_norm_clstoken")
_MAKE_PROBABILITIES = {"Sigmoid", "Hardsigmoid", "Softmax", "Exp"}
_KEEP_PROBABILITIES = {
    *("View", "UnsafeView", "ReshapeAlias", "Alias", "Squeeze", "Unsqueeze", "Clone", "ToCopy"),
    *("Transpose", "Permute", "T", "Stack", "Cat"),
    *("Select", "Slice", "Index", "IndexSelect", "Unbind", "Split", "SplitWithSizes"),
    *("Clamp", "ClampMin", "ClampMax", "Add", "Rsub", "Mul", "Div", "Sum", "Mean", "Max", "Amax"),
}
"""Steps that pick, average or take from 1. A logit may lie between 0 and 1 by chance, so the
values alone do not tell."""


def _field(output: object, name: str) -> Any:
    return output.get(name) if isinstance(output, Mapping) else getattr(output, name, None)


def _unwrapped(output: object, *names: str) -> Any:
    for name in names:
        if (found := _field(output, name)) is not None:
            return found
    return output[0] if isinstance(output, tuple | list) and output else output


def scores_in(output: object) -> Tensor | None:
    """One row for each image, if the output has that."""
    scores = _unwrapped(output, "logits")
    if not (isinstance(scores, Tensor) and scores.ndim and scores.is_floating_point()):
        return None
    return scores.reshape(scores.shape[0], -1) if set(scores.shape[2:]) <= {1} else None


def refuse_detector(name: str) -> UsageError:
    return UsageError(
        f"{name} finds objects within an image, as a detector or a segmenter does, and stream-tta "
        "adapts classifiers, which name a whole one. To watch one part of a camera's view, give "
        "a classifier and --region."
    )


def finds_objects(output: object) -> bool:
    first = _unwrapped(output)
    return any(_field(first, name) is not None for name in ("boxes", "pred_boxes", "pred_masks"))


def map_in(output: object) -> tuple[Tensor | None, bool]:
    """Its values for each place, if it has such, and whether it calls them scores."""
    named = any(_field(output, name) is not None for name in ("logits", "out"))
    found = _unwrapped(output, "logits", "out")
    spatial = isinstance(found, Tensor) and found.ndim == 4 and min(found.shape[2:]) > 1
    return found if spatial else None, named


def _undo_softmax(scores: Tensor) -> Tensor:
    return scores.clamp(min=1e-30).log()


def _undo_sigmoid(scores: Tensor) -> Tensor:
    return scores.clamp(min=1e-30).log() - (1 - scores).clamp(min=1e-8).log()


@dataclass(frozen=True)
class ToLogits:
    """A hook for a network's output."""

    undo: Callable[[Tensor], Tensor] | None

    def __call__(self, _: nn.Module, inputs: tuple[Tensor, ...], output: object) -> Tensor:
        scores = _unwrapped(output, "logits").reshape(inputs[0].shape[0], -1)
        logits = self.undo(scores.float()) if self.undo else scores.float()
        return torch.cat([-logits, logits], 1) / 2 if logits.shape[1] == 1 else logits


def find_conversion(run: Callable[[Tensor], object], images: Tensor) -> ToLogits | None:
    """None if the network returns logits as they should be, or no scores at all."""
    if (scores := scores_in(output := run(images))) is None:
        return None
    undo = None
    if 0 <= scores.min() <= scores.max() <= 1:
        slack = max(1e-4, 4 * torch.finfo(scores.dtype).eps)
        if scores.shape[1] > 1 and (scores.float().sum(1) - 1).abs().max() <= slack:
            undo = _undo_softmax
        else:
            with torch.enable_grad():
                traced = scores_in(run(images.clone().requires_grad_()))
            squashed = traced is not None and _makes_probabilities(traced.grad_fn)
            undo = _undo_sigmoid if squashed else None
    plain = isinstance(output, Tensor) and output.dtype == torch.float32 and output.ndim == 2
    # A bare squeeze() shows only on a single image.
    plain = plain and scores.shape[1] > 1 and getattr(run(images[:1]), "ndim", 0) == 2
    return None if plain and not undo else ToLogits(undo)


def _makes_probabilities(step: Node | None) -> bool:
    """Going back from an output, through the steps that autograd has noted."""
    if step is None:
        return False
    if (name := step.name().partition("Backward")[0]) in _KEEP_PROBABILITIES:
        return all(_makes_probabilities(one) for one, _ in step.next_functions if one)
    return name in _MAKE_PROBABILITIES


def features_in(output: object) -> Tensor | None:
    """Of tokens, the first and the mean. Of a map, the mean."""
    found = _unwrapped(output, *_FEATURES)
    if not (isinstance(found, Tensor) and 1 <= found.ndim <= 4):
        return None
    if found.ndim == 3:
        return torch.cat([found[:, 0], found.mean(1)], 1)
    if found.ndim == 4:
        channels_last = found.shape[3] > 2 * max(found.shape[1:3])
        return found.mean((1, 2) if channels_last else (2, 3))
    return found.reshape(-1, found.shape[-1])


class Headed(nn.Module):
    """A backbone with a linear head of ours."""

    HEAD = "fitted_head.weight"

    def __init__(self, backbone: nn.Module, features: int, classes: int) -> None:
        super().__init__()
        self.backbone = backbone
        self.fitted_head = nn.utils.skip_init(nn.Linear, features, classes)
        for parameter in self.fitted_head.parameters():
            nn.init.constant_(parameter, -1)

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.fitted_head(features_in(self.backbone(images)))
        return logits
