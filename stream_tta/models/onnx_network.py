"""An ONNX graph as a PyTorch network, whose operators are onnx2pytorch's.

That library's own network is flat, and finds its shapes in tensors as it runs. This one has
residual blocks and plain norm layers, so that it adapts, and can be exported, like any other.
Bundles hold its tensors' names, so how a graph is cut into blocks must stay as it is.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, groupby
from typing import Any, NamedTuple

import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from stream_tta.errors import UsageError, brief

_TAKE_NUMBERS = {"Clip", "Pad", "ReduceMean", "Reshape", "Slice", "Split", "Squeeze", "Unsqueeze"}
"""Their constants are given as plain numbers, which a GPU need not be asked for."""
_HOLD_WEIGHTS = {"BatchNormalization", "Conv", "ConvTranspose", "Gemm", "InstanceNormalization"}
_HOLD_WEIGHTS |= {"LayerNormalization", "MatMul"}


class Step(NamedTuple):
    kind: str
    inputs: list[Any]
    """Each is the name of a value or of a constant, or else numbers."""
    outputs: list[str]


class Block(nn.Module):
    """A stretch of the graph with one input and one output."""

    def __init__(self, steps: Sequence[tuple[Step, nn.Module]], held: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.steps = [step for step, _ in steps]
        self.operators = nn.ModuleList(operator for _, operator in steps)
        names = dict.fromkeys(name for step in self.steps for name in _names_in(step))
        self._input = next(name for name in names if name not in held)
        for name in names.keys() & held.keys():
            self.register_buffer(name, held[name].clone())

    def extra_repr(self) -> str:
        return repr(self.steps)

    def forward(self, x: Tensor) -> Tensor:
        values = {self._input: x, **dict(self.named_buffers(recurse=False))}
        for step, operator in zip(self.steps, self.operators, strict=True):
            found = operator(*(values[one] if isinstance(one, str) else one for one in step.inputs))
            several = isinstance(found, tuple | list)
            values.update(zip(step.outputs, found if several else [found], strict=False))
        return values[self.steps[-1].outputs[0]]


class OnnxNetwork(nn.Module):
    def __init__(self, model: onnx.ModelProto) -> None:
        """The graph's shapes are constants, and its values' names are identifiers."""
        super().__init__()
        tensors = model.graph.initializer
        held = {one.name: torch.tensor(numpy_helper.to_array(one)) for one in tensors}
        pieces = _pieces(list(_steps(model, held)), held)
        self.blocks = nn.Sequential(*(Block(steps, held) for steps in _blocks(pieces, held)))

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.blocks(images)
        return logits

    def steps(self) -> Iterator[tuple[Step, nn.Module]]:
        for block in self.blocks:
            assert isinstance(block, Block)
            yield from zip(block.steps, block.operators, strict=True)


_Piece = list[tuple[Step, nn.Module]]


def _names_in(step: Step) -> list[str]:
    return [one for one in step.inputs if isinstance(one, str)]


def _pieces(steps: _Piece, held: Mapping[str, Tensor]) -> Iterator[_Piece]:
    """The graph, cut wherever a single value is all that the rest needs."""
    last_use = {n: place for place, (one, _) in enumerate(steps) for n in _names_in(one)}
    start, needed_until = 0, 0
    for place, (step, _) in enumerate(steps):
        others = [name for name in (*_names_in(step), *step.outputs[1:]) if name not in held]
        needed_until = max([needed_until, *(last_use.get(name, 0) for name in others)])
        if needed_until <= place:
            yield steps[start : place + 1]
            start = place + 1
        needed_until = max(needed_until, last_use.get(step.outputs[0], 0))


def _blocks(pieces: Iterator[_Piece], held: Mapping[str, Tensor]) -> Iterator[_Piece]:
    """Each piece with a skip connection, and each run of others. Attention takes the next along."""

    def skips(piece: _Piece) -> bool:
        added = (step for step, _ in piece if step.kind == "Add")
        return any(not held.keys() & set(step.inputs) for step in added)

    joined: list[_Piece] = []
    for piece in pieces:  # a Swin reshapes between the two halves of each block
        if joined and all(step.kind == "Reshape" for step, _ in piece):
            joined[-1] += piece
        else:
            joined.append(piece)
    for residual, run in groupby(joined, skips):
        left = list(run)
        while left:
            attends = any(step.kind in ("Attention", "Softmax") for step, _ in left[0])
            count = 1 + attends if residual else len(left)
            yield list(chain(*left[:count]))
            del left[:count]


def _steps(model: onnx.ModelProto, held: Mapping[str, Tensor]) -> Iterator[tuple[Step, nn.Module]]:
    from onnx2pytorch.convert.model import get_opset_version
    from onnx2pytorch.convert.operations import convert_operations

    (graph := onnx.GraphProto()).CopyFrom(model.graph)  # the library joins a MatMul and its bias
    converted = convert_operations(graph, get_opset_version(model), enable_pruning=False)
    for node in graph.node:
        if node.domain not in ("", "ai.onnx") or not onnx.defs.has(node.op_type):
            raise UsageError(f"its operator {node.op_type} is not a standard one")
    place = 0
    while place < len(graph.node):
        node, place = graph.node[place], place + 1
        try:
            *_, operator = next(converted)
            operator = _plainer(node, held) or operator
        except Exception as error:  # the library raises many types
            cause = f"its operator {node.op_type} cannot be converted ({brief(error)})"
            raise UsageError(cause) from error
        inputs: list[Any] = [name or None for name in node.input]
        if node.op_type in _HOLD_WEIGHTS:
            inputs = [name for name in inputs if name and name not in held]
        elif node.op_type in _TAKE_NUMBERS or isinstance(operator, _Select):
            inputs = [held[name].tolist() if name in held else name for name in inputs]
        yield Step(node.op_type, inputs, list(node.output)), operator


def _plainer(node: onnx.NodeProto, held: Mapping[str, Tensor]) -> nn.Module | None:
    """Where the library's operator could not adapt, be exported, or take any number of images."""
    given = {one.name: onnx.helper.get_attribute_value(one) for one in node.attribute}
    weights, eps = [held[name] for name in node.input if name in held], given.get("epsilon", 1e-5)
    match node.op_type:
        case "BatchNormalization":
            names = "weight", "bias", "running_mean", "running_var"
            return _holding(_BatchNorm(len(weights[0]), eps), names, weights)
        case "LayerNormalization":
            layer = nn.LayerNorm(weights[0].shape, eps, bias=len(weights) > 1)
            return _holding(layer, ("weight", "bias"), weights)
        case "Concat":
            return _Function(partial(_concatenate, given["axis"]))
        case "ReduceMean":
            return _Function(partial(_mean, given.get("axes"), bool(given.get("keepdims", 1))))
        case "Slice" if len(node.input) > 1:
            return _Function(_slice)
        case "Gather" if node.input[1] in held and not held[node.input[1]].ndim:
            return _Select(given.get("axis", 0))
    return None


def _holding(layer: nn.Module, names: Sequence[str], weights: Sequence[Tensor]) -> nn.Module:
    layer.load_state_dict(dict(zip(names, weights, strict=False)), strict=False)
    return layer


class _BatchNorm(nn.BatchNorm2d):
    def _check_input_dim(self, _: Tensor) -> None:
        """ONNX has one operator for maps and for vectors."""


class _Function(nn.Module):
    def __init__(self, function: Callable[..., Tensor]) -> None:
        super().__init__()
        self._function = function

    def extra_repr(self) -> str:
        return repr(getattr(self._function, "args", ""))

    def forward(self, *inputs: Any) -> Tensor:
        return self._function(*inputs)


class _Select(nn.Module):
    def __init__(self, axis: int) -> None:
        super().__init__()
        self._axis = axis

    def forward(self, x: Tensor, index: int) -> Tensor:
        return x.select(self._axis, index)


def _concatenate(axis: int, *parts: Tensor) -> Tensor:
    """A constant, such as a class token, is there for one image, and serves them all."""
    shape = list(torch.broadcast_shapes(*(one.narrow(axis, 0, 1).shape for one in parts)))
    shape[axis] = -1
    return torch.cat([one.expand(shape) for one in parts], axis)


def _mean(stated: list[int] | None, keep: bool, x: Tensor, axes: list[int] | None = None) -> Tensor:
    return x.mean(axes or stated, keep)


def _slice(
    x: Tensor,
    starts: list[int],
    ends: list[int],
    axes: list[int] | None = None,
    steps: list[int] | None = None,
) -> Tensor:
    cuts = [slice(None)] * x.ndim
    for place, axis in enumerate(axes or range(len(starts))):
        cuts[axis] = slice(starts[place], ends[place], steps[place] if steps else 1)
    return x[tuple(cuts)]
