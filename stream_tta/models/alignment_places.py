"""Finds where a network needs alignment layers, and how its inputs are laid out there."""

from collections import defaultdict
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from stream_tta.models.alignment import Alignment, Inputs, Layout, Options, attach, first_input
from stream_tta.models.classifier import Classifier
from stream_tta.models.mixing import Mixing, groups_for
from stream_tta.models.norms import NORMS, has_statistics
from stream_tta.models.structure import find_blocks

_MOST_NORMS = 5
"""A module with more is several blocks in one."""
_POOLED_LAYERS = 3
"""The first layers show drift, which single tokens would bury in noise."""
_SHORT_SEQUENCE = 64
"""Of tokens. In a longer one, a token's place says too little to be worth the memory."""
_MIXED_SHARE = 2 / 3
"""Of the layers. In the last ones, correlations say more of the classes than of the sensor."""


def has_batch_norm(model: Classifier) -> bool:
    """Enough of it to follow a sensor by: one layer for every two blocks."""
    return 2 * sum(map(has_statistics, model.modules())) >= len(find_blocks(model))


@torch.no_grad()
def add_alignments(model: Classifier, widest: int = 0, *, mixed: bool = False) -> None:
    """Before each block. They have yet to be told what to expect.

    Each token gets statistics of its own, if they come to no more than `widest` in a layer.
    """
    seen: defaultdict[nn.Module, list[object]] = defaultdict(list)

    def note(host: nn.Module, inputs: Inputs, options: Options) -> None:
        x = first_input(inputs, options)
        seen[host].append(x.clone() if isinstance(x, Tensor) else None)

    hooks = [host.register_forward_pre_hook(note, with_kwargs=True) for host in _hosts(model)]
    model(torch.cat([model.blank(1), model.blank(1) + 1]))
    for hook in hooks:
        hook.remove()
    class_tokens: dict[int, int] = {}
    for depth, (host, (x, *again)) in enumerate(seen.items()):
        if isinstance(x, Tensor) and x.is_floating_point() and x.ndim > 1 and not again:
            layout = _layout_of(host, x, class_tokens)
            tokens, channels = x.shape[layout.token_axis], x.shape[layout.channel_axis]
            short = x.ndim == 3 and layout.channel_axis == 2 and tokens <= _SHORT_SEQUENCE
            if short and depth >= _POOLED_LAYERS and tokens * channels <= widest:
                layout = layout._replace(apart=tokens)
            shallow, groups = depth < _MIXED_SHARE * len(seen), groups_for(channels)
            mixes = mixed and shallow and x.ndim > 2
            mixing = Mixing(groups, channels // groups) if mixes and groups else None
            attach(host, Alignment(layout, layout.groups * channels, mixing).to(x))


def _hosts(model: Classifier) -> Iterator[nn.Module]:
    for block in map(model.network.get_submodule, find_blocks(model)):
        norms = [layer for layer in block.modules() if isinstance(layer, NORMS)]
        # A Sequential would run a layer that is kept in it a second time.
        whole = len(norms) <= _MOST_NORMS and not isinstance(block, nn.Sequential)
        yield from [block] if whole else norms


def _layout_of(host: nn.Module, x: Tensor, class_tokens: dict[int, int]) -> Layout:
    """From the input of a black and a white image.

    Class tokens are alike for both where they first appear. `class_tokens` then notes how many
    there are, for the later sequences of that length.
    """
    layers = [layer for layer in host.modules() if isinstance(layer, _BY_CHANNEL)]
    first = layers[0] if layers else None
    if x.ndim != 3 or isinstance(first, nn.Conv1d | nn.GroupNorm):
        width = getattr(first, "in_features", None) or getattr(first, "normalized_shape", [0])[-1]
        return Layout(x.ndim - 1 if x.shape[-1] == width else 1)
    axis = 0 if len(x) != 2 and x.shape[1] == 2 else 1
    first_image, *_, last_image = x.movedim(axis, 1)
    alike = int((first_image == last_image).all(1).cumprod(0).sum()) % x.shape[axis]
    if alike:
        class_tokens[x.shape[axis]] = alike
    return Layout(2, axis, class_tokens.get(x.shape[axis], 0), int(alike > 0))


_BY_CHANNEL = (nn.Linear, nn.LayerNorm, nn.GroupNorm, nn.Conv1d, nn.Conv2d)
