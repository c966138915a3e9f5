"""How much memory an update takes, and the pieces to recompute so that it takes less."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from stream_tta.methods.base import Method
from stream_tta.methods.training import adaptable_copy
from stream_tta.models.alignment import NAME as ALIGNMENT
from stream_tta.models.classifier import Classifier, scaled
from stream_tta.models.engines import noise
from stream_tta.models.recomputation import Piece
from stream_tta.models.structure import find_blocks

ROOMY = 2**30
"""On a CPU, larger activations are recomputed whatever the budget. Each of their pages would be
faulted in anew, so that costs little time."""
_GRAPHS = 2
"""Of each frame at one time, such as DPLOT's of a frame and its mirror image."""
_SLACK = 1.4
"""For the gradients on their way back, and for the gaps in the heap."""
_IN_BF16 = 0.6
"""Of float32's activations."""
_COPIES = 12
"""Of the weights: the method's state, the same as it is read and written, gradients and judges."""
_PART_BYTES = 2**25
_TRIED = 2


class UpdatePlan(NamedTuple):
    bytes: int = 0
    """About its peak."""
    pieces: tuple[Piece, ...] = ()


def plan_update(method: Method, frames: int, room: float) -> UpdatePlan:
    """The quickest way that fits in so many bytes, or else the smallest. Nothing is trained."""
    source = method.bundle.model
    model, trained = adaptable_copy(source), next(iter(method.networks.values()))
    for ours, theirs in zip(model.parameters(), trained.parameters(), strict=True):
        ours.requires_grad_(theirs.requires_grad or not method.constants)
    slack = _SLACK * (_IN_BF16 if method.bundle.bf16 else 1)
    images, rows = scaled(noise(source, _TRIED)), _GRAPHS * frames
    fixed = _COPIES * sum(one.nbytes for one in source.parameters()) + 2 * rows * images[0].nbytes

    total = slack * rows * _Tape(model, images, []).saved[None]
    if fixed + total <= room and (total <= ROOMY or source.device.type != "cpu"):
        return UpdatePlan(round(fixed + total))

    tape = _Tape(model, images, list(_outside(model.network, "", find_blocks(source))))
    pieces, kept, largest = [], tape.saved[None], 0.0
    for name, given in tape.inputs.items():
        saved = tape.saved[name]
        if name in tape.changing or saved <= given:
            kept += saved
            continue
        part = math.ceil(_PART_BYTES / saved) if name in tape.separable else None
        pieces.append(Piece(name, part))
        kept, largest = kept + given, max(largest, saved * min(rows, part or rows))
    return UpdatePlan(round(fixed + slack * (rows * kept + largest)), tuple(pieces))


def _outside(module: nn.Module, path: str, blocks: tuple[str, ...]) -> Iterator[str]:
    """The blocks, and the largest modules beside them."""
    for name, child in module.named_children():
        if any(block.startswith(f"{path}{name}.") for block in blocks):
            yield from _outside(child, f"{path}{name}.", blocks)
        elif name != ALIGNMENT:
            yield path + name


class _Tape:
    """What one pass keeps for its gradient, in bytes for each image."""

    def __init__(self, model: Classifier, images: Tensor, names: list[str]) -> None:
        self.saved = defaultdict[str | None, float](float)
        """Within each of the named modules and, under None, outside them."""
        self.inputs: dict[str, float] = {}
        self.changing: set[str] = set()
        """Those that change their input, which then cannot serve again."""
        self.separable: set[str] = set()
        """Those that map a batch of images to one, row by row."""
        self._within: str | None = None
        self._version = 0
        self._seen = {one.untyped_storage().data_ptr() for one in model.parameters()}
        self._names = {model.network.get_submodule(name): name for name in names}
        for module in self._names:
            module.register_forward_pre_hook(self._enter)
            module.register_forward_hook(self._leave, with_kwargs=True)
        with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(self._note, lambda t: t):
            model(images)

    def _note(self, tensor: Tensor) -> Tensor:
        if (storage := tensor.untyped_storage()).data_ptr() not in self._seen:
            self._seen.add(storage.data_ptr())
            self.saved[self._within] += storage.nbytes() / _TRIED
        return tensor.detach()

    def _enter(self, module: nn.Module, inputs: tuple[object, ...]) -> None:
        if inputs and isinstance(batch := inputs[0], Tensor):
            self._within, self._version = self._names[module], batch._version
            self.inputs[self._within] = batch.nbytes / _TRIED

    def _leave(
        self, module: nn.Module, inputs: tuple[Tensor, ...], options: object, output: object
    ) -> None:
        if (name := self._within) is None:
            return
        self._within = None
        if inputs[0]._version != self._version:
            self.changing.add(name)
        plain = len(inputs) == 1 and not options and isinstance(output, Tensor)
        mixing = {own for own, layer in module.named_modules() if isinstance(layer, _BatchNorm)}
        if plain and inputs[0].ndim == 4 and mixing <= {ALIGNMENT}:
            self.separable.add(name)
