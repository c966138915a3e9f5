"""One copy of a network for all sensors. Before each pass it is given their data."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from stream_tta.models.classifier import Classifier, scaled
from stream_tta.models.norms import read_statistics, statistics_in, use_statistics


@dataclass(frozen=True, eq=False)
class Weights:
    """Those that take the place of the source's, laid out as the source's are. None changes."""

    tensors: Mapping[str, Tensor]


SOURCE = Weights({})


def weights_of(network: nn.Module) -> dict[str, Tensor]:
    """Its own tensors, but for its norm layers' statistics."""
    layers = network.named_modules(remove_duplicate=False)
    kinds = {name: own for name, one in layers if (own := statistics_in(one))}
    moving = {f"{name}.{k}" for name, own in kinds.items() for k in (*own, "num_batches_tracked")}
    return {name: t for name, t in network.state_dict(keep_vars=True).items() if name not in moving}


class Twin(nn.Module):
    """It normalises each of so many `rows` with that row of its `table`, which is filled in place.

    With one row, any number of images share it.
    """

    def __init__(self, source: Classifier, *, mirrors: bool = False, rows: int = 1) -> None:
        super().__init__()
        shared = {id(one): nn.Parameter(one.data, False) for one in source.parameters()}
        self.model, self.rows, self._mirrors = copy.deepcopy(source, shared), rows, mirrors
        with torch.no_grad():  # so that whatever a network caches is of no sensor's weights
            self.model(source.blank(1))
        self.table = read_statistics(source.network).to(source.mean).repeat(rows, 1, 1)
        use_statistics(self.model.network, self.table.squeeze(0))
        self._places = weights_of(self.model.network)
        self.source = {name: tensor.data for name, tensor in self._places.items()}
        self._weights = SOURCE

    def extra_repr(self) -> str:
        return f"mirrors={self._mirrors}"

    def take(self, weights: Weights) -> None:
        """They are not copied."""
        if weights is not self._weights:
            for name, place in self._places.items():
                place.data = weights.tensors.get(name, self.source[name])
            self._weights = weights

    def forward(self, pixels: Tensor) -> Tensor:
        """A row for each frame, with its views' logits side by side."""
        return self.views(scaled(pixels)).transpose(0, 1).flatten(1)

    def views(self, images: Tensor) -> Tensor:
        """The logits of the images, and of any mirror images: (views, images, classes)."""
        views = [images, images.flip(3)] if self._mirrors else [images]
        if self.rows == 1:
            logits = self.model(torch.cat(views))
            return logits.view(len(views), -1, logits.shape[1])
        with _RowByRow():  # a pass for each view, since rounding depends on the number of rows
            return torch.stack([self.model(view) for view in views])


class _RowByRow(TorchFunctionMode):
    """Lets BatchNorm take statistics for each row, whatever else its layer's class does."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        return (_batch_norm if func is functional.batch_norm else func)(*args, **(kwargs or {}))


def _batch_norm(
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    *,
    eps: float,
    **_: object,
) -> Tensor:
    scale = (variance + eps).rsqrt() * (1 if weight is None else weight)
    shift = (0 if bias is None else bias) - mean * scale
    shape = *mean.shape, *[1] * (x.ndim - 2)
    return torch.addcmul(shift.view(shape), x, scale.view(shape))
