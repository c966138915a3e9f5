"""What runs a live pass, where PyTorch's own overhead would be most of the cost."""

import logging
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from stream_tta.errors import UsageError, brief
from stream_tta.models.classifier import Classifier
from stream_tta.models.devices import is_out_of_memory
from stream_tta.models.twin import SOURCE, Twin, Weights

log = logging.getLogger(__name__)

Engine = Callable[[Tensor, Weights], Tensor]
"""Runs one module on 8-bit frames. A `Twin` has these weights, and what its table holds now."""

TORCH, ONNX_RUNTIME, CUDA_GRAPHS = "torch", "onnxruntime", "cuda-graphs"
_TOLERANCE = 1e-3
"""Of the output's largest number."""


def in_torch(module: nn.Module) -> Engine:
    def run(pixels: Tensor, weights: Weights) -> Tensor:
        if isinstance(module, Twin):
            module.take(weights)
        with torch.inference_mode():
            output: Tensor = module(pixels)
        return output

    return run


class Engines(NamedTuple):
    """Makes them for the modules that are built around one model."""

    model: Classifier
    name: str = TORCH
    threads: int = 1
    cache: Path | None = None

    def make(self, module: nn.Module, rows: int = 1) -> tuple[str, Engine]:
        """It comes with the name of the one that it really is."""
        try:
            if self.name == CUDA_GRAPHS:
                engine = _CudaGraph(module, noise(self.model, rows))
                check(engine, module, self.model, rows)
                return self.name, engine
            if self.name == ONNX_RUNTIME:
                from stream_tta.models.onnx_engine import OnnxEngine

                return self.name, OnnxEngine(module, self.model, rows, self.threads, self.cache)
        except Exception as error:  # a user's model can raise anything
            if is_out_of_memory(error):
                raise
            message = "PyTorch answers, since the engine %s cannot run this model (%s)."
            log.warning(message, self.name, brief(error.__cause__ or error))
        return TORCH, in_torch(module)


def noise(model: Classifier, rows: int, top: int = 256) -> Tensor:
    """Frames to try a pass on."""
    generator = torch.Generator().manual_seed(0)
    pixels = torch.randint(top, (rows, *model.shape, 3), generator=generator, dtype=torch.uint8)
    return pixels.to(model.device)


def check(engine: Engine, module: nn.Module, model: Classifier, rows: int) -> None:
    """Raise unless it answers as plain PyTorch does, also with other statistics and weights."""
    table, other = torch.zeros(0), SOURCE
    if isinstance(module, Twin):
        small = {n: t for n, t in module.source.items() if t.ndim == 1 and t.is_floating_point()}
        table = module.table
        other = Weights({name: 0.9 * t for name, t in small.items()}) if rows == 1 else SOURCE
    for top, factor, weights in ((50, 2, other), (256, 1, SOURCE)):
        table.mul_(factor)
        pixels = noise(model, rows, top)
        found, wanted = engine(pixels, weights), in_torch(module)(pixels, weights)
        table.div_(factor)
        if not (found - wanted).abs().max() <= _TOLERANCE * wanted.abs().max():
            raise ValueError("it answers otherwise there")


class _CudaGraph:
    """A graph reads fixed memory. So frames are copied into it, and so are a lone row's weights."""

    def __init__(self, module: nn.Module, pixels: Tensor) -> None:
        self._module, self._pixels = module, pixels  # the graph reads whatever the module caches
        self._source = module.source if isinstance(module, Twin) and module.rows == 1 else {}
        self._copies = Weights({name: tensor.clone() for name, tensor in self._source.items()})
        run, device = partial(in_torch(module), pixels, self._copies), pixels.device
        self._graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream(device)
        side.wait_stream(torch.cuda.current_stream(device))
        with torch.cuda.stream(side):
            run()
            _refuse_waits(run)
            with torch.cuda.graph(self._graph, stream=side, capture_error_mode="thread_local"):
                self._output = run()

    def __call__(self, pixels: Tensor, weights: Weights) -> Tensor:
        self._pixels.copy_(pixels)
        if wanted := [weights.tensors.get(name, tensor) for name, tensor in self._source.items()]:
            torch._foreach_copy_(list(self._copies.tensors.values()), wanted)
        self._graph.replay()
        return self._output.clone()


def _refuse_waits(run: Callable[[], object]) -> None:
    """One would break the capture, and CUDA is not sure to recover from that."""
    with warnings.catch_warnings(record=True, action="always") as said:
        torch.cuda.set_sync_debug_mode("warn")
        try:
            run()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    if any("called a synchronizing" in str(one.message) for one in said):
        raise ValueError("its pass waits for the GPU")


def choose_engine(wanted: str, model: Classifier) -> str:
    """By a rule, since a trial of speed could choose otherwise in a replay."""
    fastest = ONNX_RUNTIME if model.device.type == "cpu" else CUDA_GRAPHS
    if wanted not in ("auto", TORCH, fastest):
        raise UsageError(f"--engine {wanted} does not run on {model.device}. Leave it out.")
    return fastest if wanted == "auto" else wanted
