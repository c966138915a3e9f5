"""The time that a step would take if all its arithmetic ran as fast as one large product does."""

from dataclasses import replace
from functools import partial

import torch
from torch.utils.flop_counter import FlopCounterMode

from stream_tta.methods.dplot import Dplot
from stream_tta.models.bundle import Bundle
from stream_tta.speed.workload import seconds_for

_COUNTED = 2


def operations_per_frame(bundle: Bundle) -> float:
    """In a DPLOT step's convolutions, matrix products and attention."""
    method, model = Dplot(replace(bundle, compile=False)), bundle.model
    with FlopCounterMode(display=False) as counter:
        method.step(model.blank(_COUNTED))
    total: int = counter.get_total_flops()
    return total / _COUNTED


def matrix_rate(device: torch.device, *, bf16: bool) -> float:
    """Operations a second: the best of a few products."""
    side = 8192 if device.type == "cuda" else 2048
    a = torch.rand(side, side, device=device, dtype=torch.bfloat16 if bf16 else torch.float32)
    # A 1x1 convolution is the same product by another library, which on some CPUs is the faster.
    rows, kernel = a.view(-1, 16, 16, side).permute(0, 3, 1, 2), a.view(side, side, 1, 1)
    products = partial(torch.mm, a, a), partial(torch.conv2d, rows, kernel)
    usual = torch.get_float32_matmul_precision()
    if device.type == "cuda":  # where float32 convolutions use TF32
        torch.set_float32_matmul_precision("high")
    try:
        best = min(seconds_for(product, device) for product in products for _ in range(2))
    finally:
        torch.set_float32_matmul_precision(usual)
    return 2 * float(side) ** 3 / best
