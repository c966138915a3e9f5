"""A GPU's faster arithmetic is used only once it has agreed with plain PyTorch, at the start."""

import logging
from collections.abc import Callable

import torch
from torch import Tensor

from stream_tta.errors import brief
from stream_tta.methods.base import Method, changeable_state
from stream_tta.models.acceleration import Acceleration
from stream_tta.models.classifier import Classifier, scaled
from stream_tta.models.devices import is_out_of_memory, use_fused_attention
from stream_tta.models.engines import noise

log = logging.getLogger(__name__)

_FRAMES = 8
_TOLERANCE = 0.25
"""Of the logits' length. It is to find what is broken, since 16 bits are coarse anyway."""


@torch.no_grad()
def uses_bf16(precision: str, model: Classifier) -> bool:
    """For --precision."""
    if precision != "auto" or model.device.type != "cuda":
        return precision == "bf16"
    if not torch.cuda.is_bf16_supported(including_emulation=False):
        return False
    inputs = model.normalise(scaled(noise(model, _FRAMES)))

    def trial() -> None:
        _compare(Acceleration(bf16=True).run(model.network, inputs), model.network(inputs))

    return _passes(trial, "Learning is in float32, since bf16 fails")


def try_fused_attention(model: Classifier, new_method: Callable[[], Method]) -> None:
    """It stays on, for the whole process, if the method's step then repeats bit for bit."""
    images = scaled(noise(model, _FRAMES))

    def step() -> list[Tensor]:
        method = new_method()
        # A method may find nothing to learn from in noise, so a gradient is taken apart from it.
        with torch.enable_grad():
            (slope,) = torch.autograd.grad(model(own := images.clone().requires_grad_()).sum(), own)
        return [method.step(images), slope, *changeable_state(method).values()]

    def trial() -> None:
        wanted = step()[0]
        use_fused_attention(True)
        first, second = step(), step()
        _compare(first[0], wanted)
        if not all(map(torch.equal, first, second)):
            raise ValueError("its step does not repeat")

    use_fused_attention(_passes(trial, "Attention is slower, since its fused kernels fail"))


def _compare(found: Tensor, wanted: Tensor) -> None:
    if not (found - wanted).norm() <= _TOLERANCE * wanted.norm():
        raise ValueError("it answers otherwise")


def _passes(trial: Callable[[], None], warning: str) -> bool:
    try:
        trial()
    except Exception as error:  # a user's method or model can raise anything
        if is_out_of_memory(error):
            raise
        log.warning("%s with this model (%s).", warning, brief(error))
        return False
    return True
