"""What the methods share: losses, gradients, optimiser steps and the teacher update."""

import copy
import math
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn
from torch.optim import SGD, Adam, Optimizer

from stream_tta.methods.state import laid_out_like, parameters_of
from stream_tta.models.classifier import Classifier
from stream_tta.models.norms import use_batch_statistics


def adaptable_copy(model: Classifier, momentum: float = 1.0) -> Classifier:
    """A copy that normalises with batch statistics. No parameter asks for a gradient yet."""
    twin = copy.deepcopy(model).requires_grad_(False)
    use_batch_statistics(twin, momentum)
    return twin


def trainable(parameters: Iterable[Tensor]) -> list[Tensor]:
    return [parameter.requires_grad_() for parameter in parameters]


def adam(parameters: Iterable[Tensor], rate: float) -> Adam:
    return Adam(trainable(parameters), lr=rate, fused=True)


def sgd(
    parameters: Iterable[Tensor], rate: float, *, nesterov: bool = True, decay: float = 0
) -> SGD:
    return SGD(trainable(parameters), rate, momentum=0.9, nesterov=nesterov, weight_decay=decay)


def cross_entropy(target: Tensor, logits: Tensor) -> Tensor:
    """CE(target → logits) for each row. Both are logits, and gradient flows through both."""
    return -(target.softmax(1) * logits.log_softmax(1)).sum(1)


def entropy(logits: Tensor) -> Tensor:
    """H for each row."""
    return cross_entropy(logits, logits)


def entropy_limit(logits: Tensor) -> float:
    """E₀. An answer with less entropy counts as reliable."""
    return 0.4 * math.log(logits.shape[1])


def symmetric_cross_entropy(a: Tensor, b: Tensor) -> Tensor:
    """SCE for each row."""
    return (cross_entropy(a, b) + cross_entropy(b, a)) / 2


def gradient(loss: Tensor, optimiser: Optimizer, *, keep_graph: bool = False) -> Sequence[Tensor]:
    """The gradient for the optimiser's parameters. No other parameter's is computed."""
    return torch.autograd.grad(
        loss, parameters_of(optimiser), retain_graph=keep_graph, materialize_grads=True
    )


def descend(optimiser: Optimizer, gradients: Sequence[Tensor]) -> None:
    for parameter, grad in zip(parameters_of(optimiser), gradients, strict=True):
        same_layout = grad.stride() == parameter.stride()
        parameter.grad = grad if same_layout else laid_out_like(parameter, grad)
    optimiser.step()
    optimiser.zero_grad()


def minimise(loss: Tensor, optimiser: Optimizer) -> None:
    descend(optimiser, gradient(loss, optimiser))


def follow(average: Tensor, value: Tensor) -> None:
    """Move an average a tenth of the way to `value`. An empty one is undefined, and takes it."""
    value = value.detach()
    average.data = average.lerp(value, 0.1) if average.numel() else value.clone()


@torch.no_grad()
def update_teacher(teacher: nn.Module, student: nn.Module, momentum: float) -> None:
    """Move the teacher's parameters, and not its statistics, towards the student's."""
    torch._foreach_lerp_(list(teacher.parameters()), list(student.parameters()), 1 - momentum)


def views_of(images: Tensor, mirror: bool) -> Tensor:
    """The batch, followed if wanted by its mirror images."""
    return torch.cat([images, images.flip(3)]) if mirror else images
