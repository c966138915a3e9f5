"""The settings from which a bundle is made."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveFloat
from pydantic_settings import NoDecode

from stream_tta.settings.common import Names
from stream_tta.settings.model import Compute


def _channels(given: Any) -> Any:
    """One value serves for all three, as for a grey model."""
    given = given.flatten().tolist() if hasattr(given, "flatten") else given
    values = re.findall(r"[^\s,()\[\]]+", given) if isinstance(given, str) else given
    values = [values] if isinstance(values, int | float) else values
    if isinstance(values, list | tuple) and len(values) not in (1, 3):
        raise ValueError("give one number, or three")
    return [*values] * 3 if isinstance(values, list | tuple) and len(values) == 1 else values


def _size(given: Any) -> Any:
    sides = re.split(r"\s*[xX\u00d7]\s*", given.strip()) if isinstance(given, str) else given
    if not isinstance(sides, list | tuple):
        return sides
    if len(different := {*map(str, sides)}) > 1 and len(sides) > 2:
        raise ValueError("give a side, or a width and a height")
    return sides[0] if len(different) == 1 else sides


_Channels = BeforeValidator(_channels)
Side = Annotated[int, Field(ge=1, le=4096)]
MOST_CROP = 2


class PreparationSettings(Compute):
    model: str
    """hf:NAME_OR_FOLDER, timm:NAME_OR_FOLDER, onnx:FILE, torchvision:NAME, python:MODULE:FACTORY,
    robustbench:DATASET/NAME, cifar-resnet20 (any depth 6n+2), or sample."""
    weights: Path | None = None
    """The model's checkpoint: a PyTorch or .safetensors file. By default, the model's own."""
    weights_key: str | None = Field(default=None, min_length=1)
    """Which weights to take from a checkpoint that has several sets, such as state_dict_ema."""
    trust_pickle: bool = False
    """Load a checkpoint that safe loading refuses. This lets the file run code."""
    source: str | None = Field(default=None, min_length=1)
    """Clean images like those that the model was trained on, with or without labels: a path,
    sample, cifar10 or cifar100."""
    validation: str | None = Field(default=None, min_length=1, title="DATA")
    """Clean, labelled images that the model was not trained on: a path, or sample. They calibrate
    the estimates of the error, for dplot and any --methods."""
    quick: bool = False
    """Do only what live mode needs, on up to 2,000 source images."""
    mean: Annotated[tuple[float, float, float] | None, NoDecode, _Channels] = None
    """R,G,B means that the model was trained with, if not the architecture's usual ones."""
    std: Annotated[
        tuple[PositiveFloat, PositiveFloat, PositiveFloat] | None, NoDecode, _Channels
    ] = None
    """R,G,B deviations that the model was trained with."""
    input_size: Annotated[Side | tuple[Side, Side] | None, NoDecode, BeforeValidator(_size)] = None
    """The model's input in pixels: a square's side, or WIDTHxHEIGHT."""
    crop: float | None = Field(default=None, gt=0, le=MOST_CROP)
    """The share of an image's short side that the input covers. Over 1, there is a border."""
    fit: Literal["crop", "squash", "pad"] | None = None
    """How a frame of other proportions fits the input: cut to them, squeezed, or with a border."""
    classes: Annotated[tuple[str, ...] | None, NoDecode, Names] = None
    """The classes' names in the model's order, with commas between."""
    blocks: Annotated[tuple[str, ...] | None, NoDecode, Names] = None
    """The blocks that DPLOT trains by entropy: their names, or a number of the shallowest."""
    flip: bool = True
    """Let methods mirror images. Turn it off if a mirror changes the class, as with text."""
    batch_size: int | None = Field(default=None, ge=2, le=65_536)
    """Source images in a batch. By default 128, or 64 for a model of over 100 classes."""
    threshold: float = Field(default=0.75, ge=0, lt=1)
    """Select the blocks whose scaled score is above this."""
    rechecks: int = Field(default=4, ge=0, le=100)
    """How many more times a block that only just passes must pass. The paper has 0."""
    warmup_samples: int = Field(default=50_000, ge=0)
    """Source images to warm up on. A smaller set is repeated."""
    methods: Annotated[tuple[str, ...] | None, NoDecode, Names] = None
    """The methods to prepare besides dplot, with commas between. By default all of ours, or with
    --quick none."""
    window: int | None = Field(default=None, ge=1, le=65_536)
    """Prepare eata and rmt for a sliding window of so many frames."""
