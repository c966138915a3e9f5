"""Classifiers that exist only as ONNX files. Each is checked against ONNX Runtime."""

import ast
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from stream_tta.errors import UsageError, brief
from stream_tta.images import Size, width_and_height
from stream_tta.models import onnx_graph
from stream_tta.models.architecture import Architecture, Published
from stream_tta.models.factories import in_order
from stream_tta.models.manifest import Preprocessing
from stream_tta.models.onnx_engine import open_session
from stream_tta.models.onnx_network import OnnxNetwork, Step
from stream_tta.models.outputs import refuse_detector

GRAPH = "onnx"
"""The key of the graph, in the `config` of its bundle."""
TOLERANCE = 1e-3
"""In a logit. Beyond logits of 10, it grows with them."""
_CLASS_KEYS = ("names", "classes", "labels", "class_names", "id2label")
_CHANNELS = (1, 3)


def onnx_architecture(
    file: str, saved: Mapping[str, Any] | None = None, size: Size | None = None
) -> Architecture:
    """With the `config` that a bundle has saved, the file is not read."""
    spec = f"onnx:{file}"
    if not find_spec("onnx2pytorch"):
        raise UsageError(f"{spec} needs onnx2pytorch. Install it: pip install 'stream-tta[onnx]'")
    if saved:
        build = partial(_build, spec, saved[GRAPH])
        return Architecture(spec, build, None, fixed_classes=True, config=dict(saved))

    original = _read(spec, Path(file).expanduser())
    shape, channels_last = _input_shape(spec, original, size)
    with _naming_the_file(spec):
        model = onnx_graph.simplified(original, shape)
    if len(scores := onnx_graph.shape_of(model.graph.output[0])) > 2 and set(scores[2:]) != {1}:
        raise refuse_detector(spec)
    with _naming_the_file(spec):
        if channels_last:
            onnx_graph.put_channels_first(model)
        unfolded = onnx_graph.unfold_batch_norms(model)
        onnx_graph.rename(model)
        network = _checked(model, original, channels_last)

    metadata = {one.key: one.value for one in original.metadata_props}
    height, width = shape[1:3] if channels_last else shape[2:]
    own_size: Size = width if width == height else (width, height)
    ultralytics = "ultralytics" in metadata.get("author", "").lower()
    return replace(
        onnx_architecture(file, {GRAPH: onnx_graph.packed(model)}),
        preprocessing=Preprocessing(size=own_size) if ultralytics else None,
        published=lambda: Published(network, _classes_in(metadata)),
        size=own_size,
        needs_source=bool(unfolded),
    )


def _build(spec: str, graph: str, _: int) -> nn.Module:
    with _naming_the_file(spec):
        return OnnxNetwork(onnx_graph.unpacked(graph))


@contextmanager
def _naming_the_file(spec: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the libraries raise many types
        cause = error if isinstance(error, UsageError) else brief(error)
        raise UsageError(
            f"Cannot adapt {spec}: {cause}. Export it otherwise, or give the PyTorch model."
        ) from error


def _read(spec: str, path: Path) -> onnx.ModelProto:
    try:
        model = onnx.load(path, "protobuf")
    except Exception as error:  # protobuf and onnx raise types of their own
        raise UsageError(
            f"Cannot read {spec}: {brief(error)}. Give an ONNX file, with any .data file beside it."
        ) from error
    if not (model.graph.node and model.graph.output):
        raise UsageError(f"{spec} holds no graph. Give an ONNX file.")
    kinds = (node.op_type for node in model.graph.node)
    halved = any(one.data_type == onnx.TensorProto.FLOAT16 for one in model.graph.initializer)
    if halved or any("quantize" in kind.lower() or kind.startswith("QLinear") for kind in kinds):
        raise UsageError(f"{spec} is quantised or in half precision. Export it in float32.")
    return model


def _input_shape(spec: str, model: onnx.ModelProto, size: Size | None) -> tuple[list[int], bool]:
    """And whether its channels come last."""
    weights = {one.name for one in model.graph.initializer}
    inputs = [one for one in model.graph.input if one.name not in weights]
    shape = onnx_graph.shape_of(inputs[0]) if len(inputs) == 1 else []
    last = len(shape) == 4 and shape[1] not in _CHANNELS and shape[3] in _CHANNELS
    if len(shape) != 4 or not (last or shape[1] in (*_CHANNELS, None)):
        raise UsageError(f"{spec} does not take one batch of images. Give an image classifier.")
    if inputs[0].type.tensor_type.elem_type != onnx.TensorProto.FLOAT:
        raise UsageError(f"{spec} does not take its pixels as float32. Export it so.")
    sides = shape[1:3] if last else shape[2:]
    height, width = width_and_height(size)[::-1] if size else sides
    if not (height and width):
        raise UsageError(f"{spec} takes images of any size. Give --input-size.")
    if any(own not in (None, side) for own, side in zip(sides, (height, width), strict=True)):
        raise UsageError(f"{spec} takes only {sides[1]}x{sides[0]} pixels. Leave out --input-size.")
    rows, channels = shape[0] or 1, shape[3 if last else 1] or 3
    return [rows, height, width, channels] if last else [rows, channels, height, width], last


@torch.no_grad()
def _checked(model: onnx.ModelProto, original: onnx.ModelProto, channels_last: bool) -> OnnxNetwork:
    """Its network, once that takes any number of images and answers as the original does."""
    shape = [size or 1 for size in onnx_graph.shape_of(model.graph.input[0])]
    noise = torch.rand(2, *shape, generator=torch.Generator().manual_seed(0))
    batches = noise[0], 4 * noise[1].cumsum(-1) / shape[-1] - 1
    network = OnnxNetwork(model).eval()
    values = _values(network, batches[0])
    wanted = [_in_onnx_runtime(original, x.movedim(1, -1) if channels_last else x) for x in batches]
    if not _agree(network(batches[0]), wanted[0][0]):
        kind = _first_misfit(model, network, values, batches[0])
        raise UsageError(f"its operator {kind} answers otherwise in PyTorch than in ONNX Runtime")

    def free(step: Step, _: nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        before, target = values[step.inputs[0]].shape, values[step.outputs[0]].shape
        own = onnx_graph.for_any_rows(target, before, inputs[0].shape)
        onnx_graph.set_shape(model, step.outputs[0], own)
        return inputs[0], own

    for step, operator in network.steps():
        if step.kind == "Reshape":
            operator.register_forward_pre_hook(partial(free, step))
    with suppress(RuntimeError, StopIteration):
        network(both := torch.cat(batches))
        network = OnnxNetwork(model).eval()
        if _agree(network(both), torch.cat([outputs[0] for outputs in wanted])):
            return network
    raise UsageError("its graph holds the number of images in a way that cannot be undone")


def _values(network: OnnxNetwork, images: Tensor) -> dict[str, Tensor]:
    """All that it computes from them, by name."""
    values = {}

    def note(step: Step, _: nn.Module, inputs: Sequence[Any], output: Any) -> None:
        values[step.inputs[0]] = inputs[0]
        values[step.outputs[0]] = output if isinstance(output, Tensor) else output[0]

    with ExitStack() as hooks:
        for step, operator in network.steps():
            hooks.enter_context(operator.register_forward_hook(partial(note, step)))
        try:
            network(images)
        except Exception as error:  # the library's operators raise many types
            kind = next(step.kind for step, _ in network.steps() if step.outputs[0] not in values)
            raise UsageError(f"its operator {kind} fails in PyTorch ({brief(error)})") from error
    return values


def _first_misfit(
    model: onnx.ModelProto, network: OnnxNetwork, values: Mapping[str, Tensor], images: Tensor
) -> str:
    steps = [step for step, _ in network.steps()]
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=step.outputs[0]) for step in steps)
    pairs = zip(steps, _in_onnx_runtime(model, images), strict=True)
    misfits = (step for step, wanted in pairs if not _agree(values[step.outputs[0]], wanted))
    return next(misfits, steps[-1]).kind


def _in_onnx_runtime(model: onnx.ModelProto, images: Tensor) -> list[Tensor]:
    session = open_session(model.SerializeToString(), torch.get_num_threads(), {})
    given = {session.get_inputs()[0].name: images.contiguous().numpy()}
    return [torch.tensor(one) for one in session.run(None, given)]


def _agree(found: Tensor, wanted: Tensor) -> bool:
    slack = TOLERANCE * max(1, float(wanted.abs().max()) / 10)
    return found.shape == wanted.shape and bool(((found - wanted).abs() <= slack).all())


def _classes_in(metadata: Mapping[str, str]) -> list[str] | None:
    """A list or a dict, as Python or JSON spells it."""
    for text in filter(None, map(metadata.get, _CLASS_KEYS)):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, RecursionError, MemoryError):
                if isinstance(names := parse(text), list | dict):
                    return in_order(names)
    return None
