"""What is done for each frame is done in NumPy, where a small operation costs a third as much."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

Array = NDArray[Any]


def mean(values: Array, axis: int | tuple[int, ...] | None = None) -> Array:
    """As NumPy's own, without the checks that take most of its time."""
    total: Array = np.add.reduce(values, axis)
    return total * (total.size / max(1, values.size))


def follow(average: Array, value: Array, share: float) -> None:
    average += share * (value - average)


def push(latest: Array, rows: Array) -> None:
    """Put rows at the end, and drop as many from the start."""
    latest[: -len(rows)] = latest[len(rows) :]
    latest[-len(rows) :] = rows


def softmax(logits: Array) -> Array:
    with np.errstate(invalid="ignore"):
        odds = np.exp(logits - logits.max(-1, keepdims=True))
    probabilities: Array = odds / odds.sum(-1, keepdims=True)
    return probabilities


def pooled(grey: Array, side: int) -> Array:
    """Grey images, made so small."""
    return torch.nn.functional.adaptive_avg_pool2d(torch.from_numpy(grey), side).numpy()
