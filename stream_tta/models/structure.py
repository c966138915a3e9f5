"""Finds a network's blocks and head by watching it run, so class names play no part."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from stream_tta.errors import UsageError
from stream_tta.models.classifier import Classifier

_ADDITIONS = (torch.add, Tensor.add, Tensor.add_, Tensor.__add__, Tensor.__iadd__)


class _Trace(TorchFunctionMode):
    """Notes which modules add two paths from the input, and which linear layer runs last."""

    def __init__(self) -> None:
        super().__init__()
        self.running: list[tuple[str, nn.Module]] = []
        self.joins: list[str] = []
        self.layers: list[str] = []
        self.head: str | None = None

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
        if func in _ADDITIONS and sum(getattr(a, "requires_grad", False) for a in args) == 2:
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
        images = torch.zeros(1, 3, model.size, model.size).to(model.mean).requires_grad_()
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


@contextmanager
def recording_features(model: Classifier) -> Iterator[list[Tensor]]:
    """Collect the input of the final linear layer, one entry for each forward pass."""
    head = _trace(model).head
    if head is None:
        raise UsageError(
            "The model has no linear layer to take features from. Choose --blocks yourself."
        )
    features: list[Tensor] = []
    layer = model.network.get_submodule(head)
    with layer.register_forward_pre_hook(lambda _, inputs: features.append(inputs[0].flatten(1))):
        yield features
