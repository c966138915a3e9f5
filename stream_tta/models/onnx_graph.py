"""Rewrites an exported ONNX graph for adapting, and packs it for a bundle."""

import base64
import math
import zlib
from collections import Counter
from collections.abc import Sequence
from itertools import count

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx_ir import from_proto, to_proto
from onnx_ir.passes.common import InlinePass, LiftConstantsToInitializersPass
from onnxscript import optimizer

_EPSILON = 1e-5
_OTHER_NORMS = {"GroupNormalization", "InstanceNormalization", "LayerNormalization", "Sqrt"}
"""The last is of any of those, as older opsets spell them out."""
_FOLDED_SIZE = 2**24


def shape_of(value: onnx.ValueInfoProto) -> list[int | None]:
    """None for an axis of any length."""
    return [dim.dim_value or None for dim in value.type.tensor_type.shape.dim]


def simplified(model: onnx.ModelProto, shape: Sequence[int]) -> onnx.ModelProto:
    """For inputs of this shape, with all that depends on no pixel worked out."""
    (own := onnx.ModelProto()).CopyFrom(model)
    graph, weights = own.graph, {one.name for one in own.graph.initializer}
    (image,) = (one.name for one in graph.input if one.name not in weights)
    output = graph.output[0].name
    del graph.input[:], graph.output[:], graph.value_info[:]
    graph.input.append(helper.make_tensor_value_info(image, onnx.TensorProto.FLOAT, shape))
    graph.output.append(helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, None))
    editable = InlinePass()(from_proto(own)).model
    limits = {"input_size_limit": _FOLDED_SIZE, "output_size_limit": _FOLDED_SIZE}
    while optimizer.fold_constants(editable, onnx_shape_inference=True, **limits).modified:
        optimizer.remove_unused_nodes(editable)
    optimizer.remove_unused_nodes(editable)
    LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(editable)
    _spell_out_reshapes(own := onnx.shape_inference.infer_shapes(to_proto(editable)))
    return own


def _spell_out_reshapes(model: onnx.ModelProto) -> None:
    """PyTorch writes some, as after ConvNeXt's pooling, as a Gather of each value in its order."""
    shapes = {one.name: shape_of(one) for one in model.graph.value_info}
    constants = {one.name: one for one in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type == "Gather" and node.input[1] in constants:
            places = numpy_helper.to_array(constants[node.input[1]])
            whole = shapes.get(node.input[0]) == [places.size]
            if whole and np.array_equal(places.ravel(), np.arange(places.size)):
                node.op_type = "Reshape"
                del node.attribute[:]
                set_shape(model, node.output[0], places.shape)


def put_channels_first(model: onnx.ModelProto) -> None:
    """For a graph that takes them last, as Keras' do."""
    graph = model.graph
    (rows, height, width, channels), last = shape_of(graph.input[0]), graph.input[0].name
    shape, first = (rows, channels, height, width), f"{last}, channels first"
    graph.input[0].CopyFrom(helper.make_tensor_value_info(first, onnx.TensorProto.FLOAT, shape))
    graph.node.insert(0, helper.make_node("Transpose", [first], [last], perm=[0, 2, 3, 1]))


def unfold_batch_norms(model: onnx.ModelProto) -> int:
    """Put one that changes nothing after each convolution that may have swallowed one.

    `prepare` then gives them the source images' statistics. It returns their number.
    """
    graph, added = model.graph, 0
    kinds = Counter(node.op_type for node in graph.node)
    if kinds.keys() & _OTHER_NORMS:
        return 0
    shapes = {one.name: shape_of(one) for one in graph.value_info}
    normalised = {node.input[0] for node in graph.node if node.op_type == "BatchNormalization"}
    for place, node in reversed(list(enumerate(graph.node))):
        name, biased = node.output[0], node.op_type == "Conv" and len(node.input) > 2
        _, channels, *sides = shapes.get(name) or (0, 0)
        # One on a single pixel is a head, or part of a squeeze and excitation.
        if biased and channels and set(sides) != {1} and name not in normalised:
            numbers = {"scale": 1, "shift": 0, "mean": 0, "variance": 1 - _EPSILON}
            inputs = [f"{name}, {part}" for part in ("unfolded", *numbers)]
            for key, number in zip(inputs[1:], numbers.values(), strict=True):
                values = np.full(channels, number, np.float32)
                graph.initializer.append(numpy_helper.from_array(values, key))
            node.output[0], added = inputs[0], added + 1
            norm = helper.make_node("BatchNormalization", inputs, [name], epsilon=_EPSILON)
            graph.node.insert(place + 1, norm)
    return added


def rename(model: onnx.ModelProto) -> None:
    """Values go by number, and nothing but the computation is kept."""
    graph, numbers = model.graph, count()
    names = {"": ""}

    def short(name: str) -> str:
        return names[name] if name in names else names.setdefault(name, f"value_{next(numbers)}")

    for node in graph.node:
        node.input[:], node.output[:] = list(map(short, node.input)), list(map(short, node.output))
        for field in ("metadata_props", "doc_string", "name"):
            node.ClearField(field)
    for one in (*graph.initializer, *graph.input, *graph.output):
        one.name = short(one.name)
        one.ClearField("metadata_props")
    del graph.value_info[:], graph.metadata_props[:], model.metadata_props[:]


def for_any_rows(target: Sequence[int], before: Sequence[int], now: Sequence[int]) -> list[int]:
    """A reshaping to `target`, with -1 along the images. More of them made `before` into `now`.

    They stay behind as many values as they were, and rather on an axis of their own.
    """
    axis = next(n for n, sizes in enumerate(zip(before, now, strict=True)) if len(set(sizes)) > 1)

    def misfit(place: int) -> tuple[bool, bool]:
        moved = math.prod(target[:place]) != math.prod(before[:axis])
        return target[place] != 1, moved

    chosen = min(range(max(1, len(target) - 1)), key=misfit)
    return [-1 if place == chosen else size for place, size in enumerate(target)]


def set_shape(model: onnx.ModelProto, output: str, shape: Sequence[int]) -> None:
    """Of the Reshape that makes this value."""
    node = next(one for one in model.graph.node if one.output[0] == output)
    node.input[1] = f"{output}_shape"
    model.graph.initializer.append(numpy_helper.from_array(np.array(shape), node.input[1]))


def packed(model: onnx.ModelProto) -> str:
    """Without its weights, which a bundle has."""
    (own := onnx.ModelProto()).CopyFrom(model)
    for tensor in filter(_is_weight, own.graph.initializer):
        tensor.ClearField("raw_data")
        tensor.ClearField("float_data")
    return base64.b64encode(zlib.compress(own.SerializeToString(), 9)).decode()


def unpacked(text: str) -> onnx.ModelProto:
    """With zeros for its weights."""
    model = onnx.load_from_string(zlib.decompress(base64.b64decode(text)))
    for tensor in filter(_is_weight, model.graph.initializer):
        tensor.raw_data = bytes(4 * math.prod(tensor.dims))
    return model


def _is_weight(tensor: onnx.TensorProto) -> bool:
    return tensor.data_type == onnx.TensorProto.FLOAT and math.prod(tensor.dims) > 4
