"""DPLOT's block selection: which blocks can learn a new domain and leave the classes in place."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity

from stream_tta.errors import UsageError, unknown_name
from stream_tta.methods.source_data import SourceData, prototypes
from stream_tta.methods.training import adam, adaptable_copy, entropy, minimise
from stream_tta.models.classifier import Classifier
from stream_tta.models.manifest import Block
from stream_tta.models.structure import find_anatomy, find_blocks
from stream_tta.progress import OnProgress

PROTOTYPE_BATCHES = 501
TRAINING_BATCHES = 2000
NOISE_DEVIATION = 0.5
RATE = 1e-3
MARGIN = 0.15
"""A score this little above the threshold is in doubt: between passes it varies by some 0.06."""

Remember = Callable[[str, Callable[[], Mapping[str, Tensor]]], Mapping[str, Tensor]]
"""Does a named piece of work, unless it has the result from before a stop."""


def measure_blocks(
    model: Classifier,
    blocks: Sequence[str],
    source: SourceData,
    generator: torch.Generator,
    progress: OnProgress,
    remember: Remember = lambda _, work: work(),
) -> dict[str, float]:
    """For each block, the prototypes' mean cosine before and after training it on noisy images."""
    clean = source.one_pass(generator, PROTOTYPE_BATCHES)
    passes = [source.one_pass(generator, TRAINING_BATCHES) for _ in blocks]
    total = len(clean) * (len(blocks) + 1) + sum(map(len, passes))
    anatomy, done = find_anatomy(model), 0

    def tick() -> None:
        nonlocal done
        progress("Selecting blocks", done := done + 1, total)

    def measure(block: str | None, batches: list[list[int]]) -> dict[str, Tensor]:
        trial = adaptable_copy(model)
        if block:
            optimiser = adam(trial.block_parameters((block,)), RATE)
            for batch in batches:
                images = source.load(batch)
                noise = torch.randn(images.shape, generator=generator).to(images)
                minimise(entropy(trial(images + NOISE_DEVIATION * noise)).mean(), optimiser)
                tick()
        return {"prototypes": prototypes(trial, anatomy, source, clean, tick)}

    found = []
    for block, batches in [(None, []), *zip(blocks, passes, strict=True)]:
        after = done + len(batches) + len(clean)
        found.append(remember(block or "", partial(measure, block, batches))["prototypes"])
        done = after
    pairs = zip(blocks, found[1:], strict=True)
    return {block: cosine_similarity(found[0], own).mean().item() for block, own in pairs}


def select_blocks(
    similarities: dict[str, float],
    threshold: float,
    measure_again: Callable[[list[str]], dict[str, float]],
    rechecks: int,
) -> list[Block]:
    """Select the blocks whose scaled score is above the threshold.

    One block too many costs far more than one too few, so a block that only just passes must pass
    `rechecks` times more. Its score is its lowest.
    """
    scores = _scaled(similarities)
    lowest = min(scores, key=scores.__getitem__)  # it sets the scale, and so most of the noise
    for _ in range(rechecks):
        ceiling = min(1, threshold + MARGIN)
        if doubtful := [name for name, score in scores.items() if threshold < score < ceiling]:
            again = _scaled(similarities | measure_again([*doubtful, lowest]))
            scores |= {name: min(scores[name], again[name]) for name in doubtful}
    return [
        Block(name=name, selected=score > threshold, similarity=similarities[name], score=score)
        for name, score in scores.items()
    ]


def _scaled(similarities: dict[str, float]) -> dict[str, float]:
    """Min-max scaled. If all tie, the first block alone scores."""
    low, high = min(similarities.values()), max(similarities.values())
    return {
        name: (similarity - low) / (high - low) if high > low else float(index == 0)
        for index, (name, similarity) in enumerate(similarities.items())
    }


def shallow_blocks(model: Classifier) -> list[Block]:
    """The choice without source data: the first third of the blocks, rounded up."""
    names = find_blocks(model)
    return [Block(name=name, selected=3 * i < len(names)) for i, name in enumerate(names)]


def choose_blocks(model: Classifier, wanted: Sequence[str]) -> list[Block]:
    """The user's choice: blocks' names, names of modules that hold blocks, or how many."""
    names = find_blocks(model)
    if len(wanted) == 1 and wanted[0].isdecimal():
        if not 1 <= (first := int(wanted[0])) <= len(names):
            raise UsageError(f"The model has {len(names)} blocks. Give --blocks 1 to {len(names)}.")
        wanted = names[:first]
    chosen: set[str] = set()
    for choice in wanted:
        if not (inside := {name for name in names if f"{name}.".startswith(f"{choice}.")}):
            raise unknown_name("block", choice, names)
        chosen |= inside
    return [Block(name=name, selected=name in chosen) for name in names]
