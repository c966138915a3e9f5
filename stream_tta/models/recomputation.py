"""Trades time for memory: a piece keeps only its input, and runs again for its gradient."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm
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
        vars(module)["forward"] = partial(_run, module, module.forward, rows)
    try:
        yield
    finally:
        for module in modules:
            del vars(module)["forward"]


def _run(
    module: nn.Module, forward: Callable[..., Any], rows: int | None, *inputs: Any, **options: Any
) -> Any:
    def run(*given: Any) -> Any:
        piece = _Repeatable(module, partial(forward, **options))
        return checkpoint(piece, *given, use_reentrant=False)

    return torch.cat([run(part) for part in inputs[0].split(rows)]) if rows else run(*inputs)


class _Repeatable:
    """A later run has the layers in the modes of the first, and moves no statistics again."""

    def __init__(self, module: nn.Module, forward: Callable[..., Any]) -> None:
        self._forward, self._has_run = forward, False
        self._then = {layer: {"training": layer.training} for layer in module.modules()}

    def __call__(self, *inputs: Any) -> Any:
        if not self._has_run:
            self._has_run = True
            return self._forward(*inputs)
        with ExitStack() as undo:
            for layer, then in self._then.items():
                wanted = then | ({"momentum": 0.0} if isinstance(layer, _BatchNorm) else {})
                undo.callback(vars(layer).update, {name: vars(layer)[name] for name in wanted})
                vars(layer).update(wanted)
            return self._forward(*inputs)
