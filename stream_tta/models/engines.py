"""What runs a network on one frame at a time, where PyTorch's own overhead is most of the cost."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from stream_tta.errors import UsageError, brief
from stream_tta.models.classifier import Classifier
from stream_tta.models.devices import is_machine_fault

log = logging.getLogger(__name__)

Run = Callable[[Tensor], Tensor]
Engine = Callable[[nn.Module], Run]
"""Readies a module, from an image to a row of numbers. The result follows what is changed in
place in the module's buffers. After any other change, it must be made again."""

TORCH, ONNX_RUNTIME, CUDA_GRAPHS = "torch", "onnxruntime", "cuda-graphs"
_WARM_UP = 2


def in_torch(module: nn.Module) -> Run:
    return torch.inference_mode()(module)


class Engines(NamedTuple):
    """Makes them for the modules that are built around one model."""

    model: Classifier
    name: str = TORCH
    threads: int = 1
    cache: Path | None = None

    def make(self, example: nn.Module) -> tuple[str, Engine]:
        """For the example and its copies. It comes with the name of the one that it really is."""
        if self.name == CUDA_GRAPHS:
            return self.name, self._as_cuda_graph
        if self.name == ONNX_RUNTIME:
            from stream_tta.models.onnx_engine import OnnxEngine

            try:
                return self.name, OnnxEngine(example, self.model, self.threads, self.cache)
            except Exception as error:  # a user's model can raise anything
                if is_machine_fault(error):
                    raise
                message = "PyTorch answers, since ONNX Runtime cannot run this model (%s)."
                log.warning(message, brief(error.__cause__ or error))
        return TORCH, in_torch

    def _as_cuda_graph(self, module: nn.Module) -> Run:
        run, device = in_torch(module), self.model.device
        image = self.model.blank(1).contiguous(memory_format=torch.channels_last)
        graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream(device)
        side.wait_stream(torch.cuda.current_stream(device))
        with torch.cuda.stream(side):
            for _ in range(_WARM_UP):
                run(image)
        # The trainer goes on meanwhile, on another thread.
        with torch.cuda.graph(graph, stream=side, capture_error_mode="thread_local"):
            row = run(image)

        def replay(given: Tensor) -> Tensor:
            image.copy_(given)
            graph.replay()
            return row.clone()

        return replay


def choose_engine(wanted: str, model: Classifier) -> str:
    """By a rule, since a trial of speed could choose otherwise in a replay.

    ONNX Runtime has measured slower than PyTorch on networks with depthwise convolutions.
    """
    on_cpu = model.device.type == "cpu"
    if wanted == "auto":
        depthwise = any(
            isinstance(layer, nn.Conv2d) and 1 < layer.groups == layer.in_channels
            for layer in model.modules()
        )
        return ONNX_RUNTIME if on_cpu and not depthwise else TORCH
    if wanted == (CUDA_GRAPHS if on_cpu else ONNX_RUNTIME):
        raise UsageError(f"--engine {wanted} does not run on {model.device}. Leave it out.")
    return wanted
