"""Trades time for memory: a piece keeps only its input, and runs again for its gradient."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint


class Piece(NamedTuple):
    name: str
    """Of a module."""
    rows: int | None = None
    """It takes so many of a batch at a time. Only one whose rows do not interact can."""


@contextmanager
def recomputing(network: nn.Module, pieces: Iterable[Piece]) -> Iterator[None]:
    """For the passes that begin meanwhile. A module's hooks stay outside its piece."""
    modules = {network.get_submodule(name): rows for name, rows in pieces}
    for module, rows in modules.items():
        vars(module)["forward"] = partial(_run, module.forward, rows)
    try:
        yield
    finally:
        for module in modules:
            del vars(module)["forward"]


def _run(forward: Callable[..., Any], rows: int | None, *inputs: Any, **options: Any) -> Any:
    run = partial(checkpoint, partial(forward, **options), use_reentrant=False)
    if not rows:
        return run(*inputs)
    batch: Tensor = inputs[0]
    return torch.cat([run(part) for part in batch.split(rows)])
