"""Ways to run a network in less time or memory. Each rounds differently."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor, nn

from stream_tta.models.recomputation import Piece, recomputing


@dataclass(frozen=True)
class Acceleration:
    bf16: bool = False
    """Of the arithmetic. The weights, their moments and the logits stay float32."""
    compiled_rows: int | None = None
    """The batch size to compile for. Any other, such as a flushed batch's, runs as it is."""
    pieces: tuple[Piece, ...] = ()
    """Those that are recomputed."""

    def run(self, network: nn.Module, inputs: Tensor) -> Tensor:
        # Unless asked to compile, len() is not called: it would fix an export's batch size.
        full = self.compiled_rows and len(inputs) == self.compiled_rows
        call = _compiled_call() if full else _call
        with recomputing(network, self.pieces):
            if not self.bf16:
                return call(network, inputs)
            with torch.autocast(inputs.device.type, torch.bfloat16, cache_enabled=False):
                return call(network, inputs).float()


def _call(network: nn.Module, inputs: Tensor) -> Tensor:
    logits: Tensor = network(inputs)
    return logits


@cache
def _compiled_call() -> Callable[[nn.Module, Tensor], Tensor]:
    """The weights are arguments, so all sensors share one compilation."""
    from torch._functorch import config

    config.donated_buffer = False  # or the first backward pass overwrites what the second needs
    return torch.compile(_call, dynamic=False)
