"""Runs a module in ONNX Runtime for all sensors, on one graph whose inputs are their weights."""

import hashlib
import logging
import sys
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from types import CodeType
from weakref import WeakKeyDictionary

import onnx
import onnxruntime
import torch
from torch import Tensor, nn

from stream_tta.downloads import cache_folder
from stream_tta.errors import UsageError
from stream_tta.files import staged_file
from stream_tta.models.classifier import Classifier
from stream_tta.models.engines import check, noise
from stream_tta.models.twin import Twin, Weights

log = logging.getLogger(__name__)

_IMAGE, _ROW = "the image", "the row"
_exporting = threading.Lock()
"""PyTorch's exporter keeps its state in the process."""


class OnnxEngine:
    """It raises whatever keeps a module from being exported, or from answering as in PyTorch.

    An export takes seconds, so its graph is kept in the cache. That holds none of the weights.
    """

    def __init__(
        self, module: nn.Module, source: Classifier, rows: int, threads: int, cache: Path | None
    ) -> None:
        self._module, self._source, self._rows, self._threads = module, source, rows, threads
        with _exporting:
            name = _digest_of(module, (rows, *source.shape))
            self._open(cache_folder(cache) / "graphs" / f"{name}.onnx")

    def _open(self, file: Path) -> None:
        with suppress(Exception):  # it is missing, damaged, or of other code under the same names
            self._use(file.read_bytes())
            return
        which = "adapted" if isinstance(self._module, Twin) else "frozen"
        log.info("Readying the %s model for ONNX Runtime. Later starts are quicker.", which)
        self._use(graph := _export(self._module, noise(self._source, self._rows)))
        with suppress(OSError, UsageError), staged_file(file, ".onnx") as draft:
            draft.write_bytes(graph)

    def _use(self, graph: bytes) -> None:
        """Weights that no sensor changes are built in, which is faster."""
        fixed = _weights_of(self._module)
        if isinstance(self._module, Twin):
            fixed = {name: t for name, t in self._module.named_parameters() if t.ndim > 1}
        fixed = {name: tensor.detach() for name, tensor in fixed.items()}
        self._session = cache(partial(_session_for, graph, self._threads, fixed))
        self._bindings = WeakKeyDictionary[Weights, _Binding]()
        check(self, self._module, self._source, self._rows)

    def __call__(self, pixels: Tensor, weights: Weights) -> Tensor:
        if weights not in self._bindings:
            if isinstance(self._module, Twin):
                self._module.take(weights)
            session = self._session(any(one.ndim > 1 for one in weights.tensors.values()))
            self._bindings[weights] = _Binding(session, _weights_of(self._module))
        return self._bindings[weights](pixels)


def _session_for(
    graph: bytes, threads: int, fixed: Mapping[str, Tensor], own_kernels: bool
) -> onnxruntime.InferenceSession:
    return open_session(graph, threads, {} if own_kernels else fixed)


class _Binding:
    def __init__(
        self, session: onnxruntime.InferenceSession, weights: Mapping[str, Tensor]
    ) -> None:
        self._session, self._binding = session, session.io_binding()
        wanted = {one.name for one in session.get_inputs()} - {_IMAGE}
        self._held = {name: weights[name].detach().contiguous() for name in wanted}
        for name, t in self._held.items():
            self._binding.bind_input(name, "cpu", 0, t.numpy().dtype, t.shape, t.data_ptr())
        self._binding.bind_output(_ROW)

    def __call__(self, pixels: Tensor) -> Tensor:
        self._binding.bind_cpu_input(_IMAGE, pixels.numpy())
        self._session.run_with_iobinding(self._binding)
        return torch.from_numpy(self._binding.copy_outputs_to_cpu()[0].copy())


def open_session(
    graph: bytes, threads: int, fixed: Mapping[str, Tensor]
) -> onnxruntime.InferenceSession:
    """The `fixed` inputs become constants, if a node reads them. ONNX Runtime refuses others."""
    model, options = onnx.load_from_string(graph), onnxruntime.SessionOptions()
    read = set(_names_read_in(model.graph))
    fixed = {name: tensor for name, tensor in fixed.items() if name in read}
    for one in [one for one in model.graph.input if one.name in fixed]:
        model.graph.input.remove(one)
        model.graph.initializer.add(
            name=one.name,
            data_type=one.type.tensor_type.elem_type,
            dims=fixed[one.name].shape,
            data_location=onnx.TensorProto.EXTERNAL,
        ).external_data.add(key="location", value="memory")
    values = [
        onnxruntime.OrtValue.ortvalue_from_numpy(t.contiguous().numpy()) for t in fixed.values()
    ]
    if fixed:
        options.add_external_initializers(list(fixed), values)
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    options.add_session_config_entry("session.force_spinning_stop", "1")  # the trainer needs them
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )


def _names_read_in(graph: onnx.GraphProto) -> Iterator[str]:
    for node in graph.node:
        yield from node.input
        for attribute in node.attribute:
            yield from _names_read_in(attribute.g)  # a branch, or the body of a loop


def _digest_of(module: nn.Module, shape: tuple[int, ...]) -> str:
    """Of all that its graph depends on: the code, its constants, and the weights' shapes."""
    weights, layers = _weights_of(module), list(module.modules())
    facts: list[object] = [torch.__version__, version("onnxscript"), module, shape]
    facts += [(name, tensor.shape) for name, tensor in weights.items()]
    facts += [t.tolist() for name, t in module.named_buffers() if name not in weights]
    facts += [v for one in layers for v in vars(one).values() if isinstance(v, int | float)]
    facts += [(code.co_code, code.co_names) for code in map(_code_of, layers) if code]
    digest = hashlib.sha256(repr(facts).encode())
    for name in sorted({type(layer).__module__ for layer in layers}):
        with suppress(OSError):  # a notebook has no file
            digest.update(Path(getattr(sys.modules.get(name), "__file__", "") or "").read_bytes())
    return digest.hexdigest()[:32]


def _code_of(layer: nn.Module) -> CodeType | None:
    return getattr(layer.forward, "__code__", None)


def _weights_of(module: nn.Module) -> dict[str, Tensor]:
    stored = module.state_dict(keep_vars=True)
    tensors: dict[str, Tensor] = dict(module.named_parameters()) | dict(module.named_buffers())
    return {name: t for name, t in tensors.items() if name in stored and t.is_floating_point()}


class _WithWeights(nn.Module):
    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        numbers = {id(t): number for number, t in enumerate(_weights_of(module).values())}
        # Each layer once. functional_call does not restore one that it reaches by two names.
        places = {
            name: numbers[id(t)]
            for prefix, layer in module.named_modules()
            for own in (layer.named_parameters, layer.named_buffers)
            for name, t in own(prefix, recurse=False, remove_duplicate=False)
            if id(t) in numbers
        }
        self._given = module, places  # in a tuple, it is no child

    def forward(self, image: Tensor, *weights: Tensor) -> Tensor:
        module, places = self._given
        named = {name: weights[number] for name, number in places.items()}
        row: Tensor = torch.func.functional_call(module, named, (image,), tie_weights=False)
        return row


def _export(module: nn.Module, image: Tensor) -> bytes:
    weights = {name: tensor.detach() for name, tensor in _weights_of(module).items()}
    with torch.no_grad(), exporting_quietly():
        program = torch.onnx.export(
            *(_WithWeights(module), (image, *weights.values())),
            input_names=[_IMAGE, *weights],
            output_names=[_ROW],
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()
    graph: bytes = program.model_proto.SerializeToString()
    return graph


@contextmanager
def exporting_quietly() -> Iterator[None]:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        yield
