"""Finds a network's blocks and head by watching it run, so class names play no part."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils.flop_counter import FlopCounterMode

from stream_tta.errors import UsageError
from stream_tta.models.classifier import Classifier
from stream_tta.models.outputs import map_in

_COARSEST_MASK = 16
_ADDITIONS = (torch.add, Tensor.add, Tensor.add_, Tensor.__add__, Tensor.__iadd__)
_ATTENTIONS = (
    functional.scaled_dot_product_attention,
    functional.multi_head_attention_forward,
    torch.matmul,
    Tensor.matmul,
    Tensor.__matmul__,
)


class Anatomy(NamedTuple):
    head: str | None
    """The linear layer that runs last."""
    attends: bool
    """Whether it multiplies two matrices that both come from the input, as a transformer does."""

    def head_of(self, model: Classifier) -> nn.Linear:
        layer = model.network.get_submodule(self.head or "")
        if not isinstance(layer, nn.Linear):
            raise UsageError(
                "The model has no linear layer to take features from, as block selection, rmt and "
                "adacontrast must. Choose --blocks yourself, and another method."
            )
        return layer

    def features_and_logits(self, model: Classifier, images: Tensor) -> tuple[Tensor, Tensor]:
        """The features are the head's input."""
        seen: list[Tensor] = []
        with self.head_of(model).register_forward_pre_hook(lambda _, given: seen.append(given[0])):
            logits = model(images)
        return seen[-1].flatten(1).to(logits.dtype), logits


class _Trace(TorchFunctionMode):
    """Notes which modules add two paths from the input, and which linear layer runs last."""

    def __init__(self) -> None:
        super().__init__()
        self.running: list[tuple[str, nn.Module]] = []
        self.joins: list[str] = []
        self.layers: list[str] = []
        self.head: str | None = None
        self.attends = False

    def watch(self, name: str, module: nn.Module) -> None:
        def enter(*_: object) -> None:
            self.running.append((name, module))
            if any(parameter.ndim > 1 for parameter in module.parameters(recurse=False)):
                self.layers.append(name)
            if isinstance(module, nn.Linear):
                self.head = name

        def leave(*_: object) -> None:
            self.running.pop()

        module.register_forward_pre_hook(enter)
        module.register_forward_hook(leave)

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        # Only the input asks for a gradient, so requires_grad means "computed from the input".
        from_input = sum(getattr(a, "requires_grad", False) for a in args)
        self.attends |= func in _ATTENTIONS and from_input >= 2
        if func in _ADDITIONS and from_input == 2:
            owners = [name for name, module in self.running if _has_weight_matrix(module)]
            self.joins.extend(owners[-1:])
        return func(*args, **(kwargs or {}))


def _has_weight_matrix(module: nn.Module) -> bool:
    return any(parameter.ndim > 1 for parameter in module.parameters())


def _trace(model: Classifier) -> _Trace:
    probe = copy.deepcopy(model).eval().requires_grad_(False)
    trace = _Trace()
    for name, module in probe.network.named_modules():
        if name:
            trace.watch(name, module)
    with torch.enable_grad():
        images = model.blank(1).requires_grad_()
        with trace:
            probe(images)
    return trace


def find_blocks(model: Classifier) -> tuple[str, ...]:
    """The names of the residual blocks, shallow to deep.

    A block is a module with weights of its own in which a skip connection ends. Of two such
    modules, one inside the other, it is the outer. A network with no skip connection has its
    layers as blocks, but for the last.
    """
    trace = _trace(model)
    joins = dict.fromkeys(trace.joins or trace.layers[:-1] or trace.layers)
    blocks = tuple(name for name in joins if not any(name.startswith(f"{j}.") for j in joins))
    if not blocks:
        raise UsageError("The model has no layer with weights to adapt. Check --model.")
    return blocks


def ends_in_head(model: Classifier, outputs: int) -> bool:
    """Whether a layer outside its blocks gives so many outputs, as a head does.

    That is a linear one, or a convolution that narrows: a backbone's last one widens.
    """
    trace, blocks = _trace(model), find_blocks(model)
    for name in filter(None, (trace.head, *trace.layers[-1:])):
        layer = model.network.get_submodule(name)
        inside = trace.joins and any(name.startswith(f"{block}.") for block in blocks)
        narrows = isinstance(layer, nn.Conv2d) and layer.out_channels < layer.in_channels
        fits = (narrows or isinstance(layer, nn.Linear)) and not inside
        if fits and max(2, len(layer.get_parameter("weight"))) == outputs:
            return True
    return False


def find_anatomy(model: Classifier) -> Anatomy:
    trace = _trace(model)
    return Anatomy(trace.head, trace.attends)


@torch.no_grad()
def count_operations(model: Classifier) -> int:
    """Of one pass."""
    with FlopCounterMode(display=False) as counter:
        model(model.blank(1))
    return int(counter.get_total_flops())


def segments(model: Classifier, output: object) -> bool:
    """Whether it scores each place of an image. A backbone's map is coarser, with no head."""
    found, named = map_in(output)
    if found is None:
        return False
    stride = model.shape[0] / found.shape[2]
    scores = stride <= _COARSEST_MASK and ends_in_head(model, max(2, found.shape[1]))
    return named or stride <= 1 or scores
