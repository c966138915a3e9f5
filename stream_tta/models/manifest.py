"""What a bundle says of itself. Reading it needs no torch."""

import hashlib
import json
import logging
import math
import re
import zlib
from pathlib import Path
from typing import Any, Final, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, ValidationError

from stream_tta.errors import UsageError, brief
from stream_tta.images import Interpolation, Pixels, fit, view_of, width_and_height
from stream_tta.sample import SAMPLE_BUNDLE
from stream_tta.settings.preparation import MOST_CROP, Side

log = logging.getLogger(__name__)

MANIFEST = "manifest.json"
CHECKPOINTS = Path("checkpoints")
VERSION: Final = 3
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
_LEAST_KEPT = 0.6
"""Of a frame. A square holds 0.56 of a view of 16 to 9."""


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Preprocessing(_Part):
    """How an image becomes a network's input."""

    size: Side | tuple[Side, Side]
    """The side of a square input, or the width and the height, in pixels."""
    crop: float = Field(default=1.0, gt=0, le=MOST_CROP)
    """Share of an image's short side that a square input covers. Over 1, there is a border."""
    mean: tuple[float, float, float] = (0.0, 0.0, 0.0)
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (1.0, 1.0, 1.0)
    interpolation: Interpolation = "bilinear"
    squash: bool = False
    """Whether an image is squeezed to the input's proportions, and not cut to them."""
    pad: bool = False
    """Whether it is kept whole, with a border of the mean's colour."""
    whole_pixels: bool = False
    """Whether it is scaled whole and then cut, as transformers does it."""
    colours: Literal["rgb", "bgr", "grey"] = "rgb"
    """What the network takes. `mean` and `std` are for RGB all the same."""

    @property
    def shape(self) -> tuple[int, int]:
        """The height and the width."""
        return width_and_height(self.size)[::-1]

    @property
    def least_side(self) -> float:
        """Of a large image that is decoded smaller: with room for `fit` to smooth it."""
        return max(512, 2 * max(self.shape) / self.crop)

    @property
    def view(self) -> int:
        """Equal for those that make the same pixels of an image."""
        return zlib.crc32(self.model_dump_json(exclude={"mean", "std", "colours"}).encode())

    def fit(self, pixels: Pixels) -> Pixels:
        colour = (
            tuple(min(255, max(0, round(255 * one))) for one in self.mean) if self.pad else None
        )
        ways = {"squash": self.squash, "whole_pixels": self.whole_pixels}
        return fit(pixels, self.size, self.crop, self.interpolation, **ways, border=colour)

    def fit_frame(self, pixels: Pixels) -> Pixels:
        """A camera's. Unlike a photograph, it may have its subject at the edge."""
        if (own := pixels.shape[1::-1]) != self.shape[::-1] and self not in _warned:
            view = view_of(own, self.shape[::-1], self.crop, squash=self.squash, pad=self.pad)
            if (kept := math.prod(map(min, view, own)) / math.prod(own)) < _LEAST_KEPT:
                _warned.add(self)
                log.warning(
                    "The model sees only the middle %.0f%% of frames of %dx%d pixels, and nothing "
                    "at their edges. If those matter, prepare it with --fit pad or --fit squash.",
                    *(100 * kept, *own),
                )
        return self.fit(pixels)

    def __str__(self) -> str:
        way = "padded" if self.pad else "squashed" if self.squash else "cropped"
        mean, std = (", ".join(f"{one:g}" for one in own) for own in (self.mean, self.std))
        return (
            f"{self.shape[1]}x{self.shape[0]} pixels in {self.colours.upper()}, {way} to fit with "
            f"a crop of {self.crop:g}, and normalised from 0 to 1 by mean {mean} and std {std}"
        )


_warned = set[Preprocessing]()


class Learning(_Part):
    """What suits the network. The defaults are the papers', which are for ResNets."""

    trains: Literal["all", "norms"] = "all"
    """Of the parameters that a method would train."""
    rate: float = Field(default=1, ge=0)
    """Multiplies the methods' learning rates."""


class Block(_Part):
    """A residual block, and how well the class prototypes stood up to training it."""

    name: str
    selected: bool
    similarity: float | None = None
    """Mean cosine between prototypes before and after. None without source data."""
    score: float | None = None
    """The similarity, min-max scaled over the blocks; of a rechecked block, its lowest."""


class Manifest(_Part):
    """The content of a bundle's manifest.json."""

    version: Literal[1, 2, 3] = VERSION
    architecture: str
    preprocessing: Preprocessing
    classes: list[str] = Field(min_length=2)
    source_weights_sha256: str
    """Of the checkpoint that the bundle was prepared from."""
    blocks: list[Block]
    flip: bool = True
    """Whether an image's mirror image has the same class."""
    preparation: dict[str, Any]
    """The settings and source data of `prepare`, for the reader."""
    files: dict[str, str] = {}
    """SHA-256 of each tensor file, by its name."""
    config: dict[str, Any] | None = None
    """What the architecture is built from, if its name does not say."""
    learning: Learning = Learning()
    least_frozen_weight: float = Field(default=0, ge=0, le=1)
    """The share of a live answer that the frozen model keeps, however the sensor has changed."""
    additions: dict[str, str] = {}
    """Like `files`, for methods that were added later. No sensor's state depends on them."""

    @property
    def selected_blocks(self) -> tuple[str, ...]:
        return tuple(block.name for block in self.blocks if block.selected)

    @property
    def imagenet_scale(self) -> bool:
        """Whether the benchmark's ImageNet constants apply, and not its CIFAR ones."""
        return len(self.classes) > 100

    @property
    def batch_size(self) -> int:
        """The benchmark's, for a stream."""
        return 64 if self.imagenet_scale else 200

    @property
    def source_batch_size(self) -> int:
        """The paper's, for preparing."""
        return 64 if self.imagenet_scale else 128

    def by_scale(self, cifar10: float, cifar100: float, imagenet: float) -> float:
        """The constant of the benchmark whose number of classes is the next up."""
        return imagenet if self.imagenet_scale else cifar100 if len(self.classes) > 10 else cifar10

    @property
    def fingerprint(self) -> str:
        """Equal for bundles that answer alike. Snapshots hold it, so its formula must stay."""
        inputs = self.preprocessing
        facts: list[object] = [self.architecture, inputs.size, inputs.crop, inputs.mean, inputs.std]
        facts += inputs.model_dump(
            include={"interpolation", "squash", "pad", "whole_pixels", "colours"},
            exclude_defaults=True,
        ).items()
        if self.learning != Learning():
            facts.append(("learning", self.learning.model_dump()))
        if self.least_frozen_weight:
            facts.append(("least_frozen_weight", self.least_frozen_weight))
        text = json.dumps([*facts, self.selected_blocks, self.files], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]


def default_folder(spec: str) -> Path:
    return CHECKPOINTS / re.sub(r"[^\w.-]", "-", spec)


def locate_bundle(name: str) -> Path:
    """The folder that a BUNDLE argument means: the sample, a path, or a name in checkpoints/."""
    if name == "sample":
        return SAMPLE_BUNDLE
    for folder in (Path(name).expanduser(), CHECKPOINTS / name, default_folder(name)):
        if (folder / MANIFEST).is_file():
            return folder
    raise UsageError(
        f"No bundle at {name} (a folder with {MANIFEST}). "
        "Make one with 'stream-tta prepare', or use --bundle sample."
    )


def classes_of(bundle: str | None) -> list[str] | None:
    return read_manifest(locate_bundle(bundle)).classes if bundle else None


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    try:
        return Manifest.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except ValidationError as error:
        first = error.errors()[0]
        if first["loc"] == ("version",):
            raise UsageError(
                f"{path} has format version {first['input']!r}, and this release reads up to "
                f"version {VERSION}. Upgrade stream-tta."
            ) from error
        cause = ": ".join([*map(str, first["loc"]), first["msg"]])
    except (OSError, UnicodeError) as error:
        cause = brief(error)
    raise UsageError(
        f"Cannot read {path} ({cause}). Restore it, or run 'stream-tta prepare' again."
    )
