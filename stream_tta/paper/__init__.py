"""The DPLOT paper's figures, and whether a run may be set beside them.

figures.csv has the six tables of Yu et al., CVPR 2024, by our names for models and methods.
"""

import csv
from functools import cache
from pathlib import Path
from typing import Any

from stream_tta.models.manifest import Manifest

_FIGURES = Path(__file__).parent / "figures.csv"
_DATA_OF = {"cifar10": "cifar10-c", "cifar100": "cifar100-c", "imagenet": "imagenet-c"}
_PER_SEGMENT = {"cifar10-c": 10_000, "cifar100-c": 10_000, "imagenet-c": 5000}
_IMAGENET_TRAINING_IMAGES = 1_281_167
_PROTOCOL = {
    "mode": "batch",
    "sensors": 1,
    "from": None,
    "flip": True,
    "update_interval": 0,
    "learning_rate_scale": 1,
}
_PREPARATION = {"threshold": 0.75, "rechecks": 0, "warmup_samples": 50_000}


def departure(run: dict[str, Any], bundle: Manifest) -> str | None:
    """The first way in which a run, given by its manifest, is not the paper's experiment."""
    data, made = run.get("official_data"), bundle.preparation
    source, _, name = bundle.architecture.partition(":")
    if data is None:
        return "the data is not an official archive whose checksum was verified"
    if source != "robustbench" or _DATA_OF[name.partition("/")[0]] != data:
        return f"the model is not one of the paper's for {data}"
    if not made.get("as_published"):
        return "the model's weights or preprocessing are not RobustBench's own"
    usual = _PROTOCOL | {"per_segment": _PER_SEGMENT[data], "batch_size": bundle.batch_size}
    if wrong := [key for key, value in usual.items() if run.get(key) != value]:
        return f"{wrong[0]} is {run[wrong[0]]}, not {usual[wrong[0]]}"
    return _departure_in_preparation(run, bundle)


def _departure_in_preparation(run: dict[str, Any], bundle: Manifest) -> str | None:
    made, method = bundle.preparation, run["method"].partition("+")[0]
    if method not in ("dplot", "eata", "rmt"):
        return None
    whole = (
        made.get("source_images") == _IMAGENET_TRAINING_IMAGES
        if bundle.imagenet_scale
        else made.get("official_source") == run["official_data"].removesuffix("-c")
    )
    if not whole:
        return "the bundle was not prepared on the whole official training set"
    if method != "dplot":
        usual: dict[str, Any] = {"window": run["window"]}
        usual |= {"warmup_samples": _PREPARATION["warmup_samples"]} if method == "rmt" else {}
    elif bundle.blocks[0].score is None:
        return "the blocks were chosen, not selected by their scores"
    else:
        usual = _PREPARATION | {"batch_size": bundle.source_batch_size}
    if wrong := [key for key, value in usual.items() if made.get(key) != value]:
        return f"the bundle's {wrong[0]} is {made.get(wrong[0])}, not {usual[wrong[0]]}"
    return None


def figures_for(run: dict[str, Any]) -> dict[str, float]:
    """Error in per cent, by what it is the mean over. Empty if the paper has no such row."""
    model = run["architecture"].removeprefix("robustbench:")
    key = [model, run["scenario"], run["method"], str(run["window"] or "")]
    return {over: float(error) for _, *row, over, error in published_rows() if row == key}


@cache
def published_rows() -> list[list[str]]:
    with _FIGURES.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))[1:]
