"""Tries tracking under each family of faults, on lopsided mixes of classes.

Live mode has no labels, and judges by confidence. Here there are labels, which show how far that
judge errs for this model: a tracker that has taken a fault for a class is wrong and sure of it.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from stream_tta.adaptation.arrays import Array
from stream_tta.adaptation.drift import Baseline
from stream_tta.adaptation.live.policy import POLICY
from stream_tta.adaptation.live.statistics import NORMALISING, untracked
from stream_tta.adaptation.live.tracking import FullGroup, Tracker
from stream_tta.adaptation.runner import Runner
from stream_tta.corruptions.effects import apply_effect
from stream_tta.methods.class_statistics import expectations
from stream_tta.methods.source_data import SourceData
from stream_tta.models.bundle import Bundle
from stream_tta.models.classifier import to_images
from stream_tta.models.engines import Engines
from stream_tta.models.norms import read_statistics
from stream_tta.models.twin import SOURCE, Twin
from stream_tta.progress import OnProgress

FAMILIES = {
    "noise": ("speckle_noise", 5),
    "blur": ("gaussian_blur", 4),
    "dirt": ("spatter", 4),
    "haze": ("smudges", 5),
    "darkness": ("darkness", 4),
}
"""None is among the benchmark's 15 corruptions, so those stay a fair test."""
FRAMES, FRAMES_A_MIX = 160, 40
"""The least of each family, and of each mix."""
MOST_MIXES = 10
"""Two of ten classes would not do: in noise a frozen model names one class, and may be right."""
DOMINANT = 0.9


def try_tracking(
    bundle: Bundle, source: SourceData, seed: int, progress: OnProgress, effort: float = 1
) -> dict[str, Tensor]:
    """`KnownFaults`' fields, and each family's `errors`, tracked and frozen."""
    gaps, biases, errors, generator = [], [], [], np.random.default_rng(seed)
    for number, (effect, severity) in enumerate(FAMILIES.values()):
        chosen = _lopsided(source.labels.numpy(), generator, effort)
        seeds = [(seed, number, place) for place in range(len(chosen))]
        clean = source.pixels(chosen).astype(np.float32)
        frames = apply_effect(effect, clean, severity, (seed, number), seeds).astype(np.uint8)
        answers, gap = _play(bundle, frames)
        right = answers.argmax(2) == source.labels[chosen[POLICY.group_frames :]].numpy()
        ours, theirs = right - answers.max(2)
        gaps.append(gap)
        biases.append(_beyond_chance(ours - theirs))
        errors.append(100 - 100 * right.mean(1))
        progress("Trying tracking", number + 1, len(FAMILIES))
    found: dict[str, Any] = {"gaps": gaps, "biases": biases, "errors": errors}
    return {name: torch.from_numpy(np.nan_to_num(rows)) for name, rows in found.items()}


def describe(found: Mapping[str, Tensor]) -> list[dict[str, Any]]:
    """For a bundle's manifest."""
    return [
        {"fault": name, "error": error, "frozen_error": frozen_error}
        for name, (error, frozen_error) in zip(FAMILIES, found["errors"].tolist(), strict=True)
    ]


def _lopsided(labels: Array, generator: np.random.Generator, effort: float) -> list[int]:
    """The commonest classes dominate in turn, as far as their images go."""
    counts, group, chosen = np.bincount(labels), POLICY.group_frames, []
    mixes = max(2, min(int((counts >= FRAMES_A_MIX).sum()), round(effort * MOST_MIXES)))
    length = max(FRAMES_A_MIX, group * math.ceil(effort * FRAMES / mixes / group))
    commonest = np.argsort(-counts, kind="stable")[: max(mixes, (2 * counts >= counts.max()).sum())]
    for label in np.resize(generator.permutation(commonest), mixes):
        order = generator.permutation(len(labels))
        own = order[labels[order] == label][: round(DOMINANT * length)]
        others = order[labels[order] != label]
        mix = np.resize(np.concatenate([own, others]), length)
        chosen += generator.permutation(mix).tolist()
    return chosen


@torch.no_grad()
def _play(bundle: Bundle, frames: Array) -> tuple[Array, Array]:
    """The tracked and the frozen model's probabilities, and the frames' gap from the source.

    The first group is left out of those, since it is answered before anything has been tracked.
    """
    model, expected = bundle.model, expectations(bundle.model, bundle.prepared)
    baseline, tracker = (
        Baseline(expected, len(bundle.manifest.classes)),
        Tracker(model, expected, POLICY),
    )
    runner, twin, drift = (
        Runner(baseline, Engines(model)),
        Twin(model),
        baseline.new_drift(math.inf),
    )
    statistics, answers = untracked(read_statistics(model.network).numpy(force=True)), []
    for number, pixels in enumerate(np.split(frames, len(frames) // POLICY.group_frames), start=1):
        drift.add(theirs := runner.ask_frozen(list(pixels)))
        ours = theirs.probabilities
        if number > 1:
            twin.table.copy_(torch.tensor(statistics[NORMALISING]))
            ours = twin.model(to_images(pixels, model.device)).softmax(1).numpy(force=True)
            answers.append([ours, theirs.probabilities])
        if (tracked := number * len(pixels)) < len(frames):
            group = FullGroup(list(pixels), list(ours), tracked)
            statistics = tracker.follow(statistics, SOURCE, group)
    return np.concatenate(answers, 1), drift.departure().gap


def _beyond_chance(values: Array) -> float:
    """Their mean, less its standard error."""
    mean, error = values.mean(), values.std() / math.sqrt(len(values))
    return float(np.sign(mean) * max(0, abs(mean) - error))
