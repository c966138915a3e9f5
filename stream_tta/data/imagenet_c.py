"""The official ImageNet-C tree: CORRUPTION/SEVERITY/WORDNET_ID/IMAGE.JPEG."""

import gzip
import hashlib
import logging
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from stream_tta.data.folders import image_files, read_image, visible_entries
from stream_tta.data.image_sets import SEVERITIES
from stream_tta.data.labels import Labels, wordnet_ids
from stream_tta.errors import UsageError
from stream_tta.images import Pixels

log = logging.getLogger(__name__)

BENCHMARK_LIST = Path(__file__).parent / "imagenet_c_list.txt.gz"
GROUPS = {
    "noise": ("gaussian_noise", "shot_noise", "impulse_noise"),
    "blur": ("defocus_blur", "glass_blur", "motion_blur", "zoom_blur"),
    "weather": ("snow", "frost", "fog", "brightness"),
    "digital": ("contrast", "elastic_transform", "pixelate", "jpeg_compression"),
}
"""The official archives, and the corruptions in each."""

_LEVELS = [str(severity) for severity in range(1, SEVERITIES + 1)]
_LAYOUT = "ImageNet-C's layout is CORRUPTION/SEVERITY/WORDNET_ID/IMAGE.JPEG"


def find_imagenet_c(root: Path) -> dict[str, Path]:
    """Each corruption's folder: in `root`, or one further down, as where archives were unpacked.

    A folder of images that is called snow or fog is a class, and no corruption.
    """
    found = {}
    for name in (name for group in GROUPS.values() for name in group):
        places = [root / name, *root.glob(f"[!._]*/{name}")]
        trees = [p for p in places if p.is_dir() and any(e.is_dir() for e in visible_entries(p))]
        if len(trees) > 1:
            first, second = sorted(trees)[:2]
            raise UsageError(f"{root} has {name} twice, as {first} and {second}. {_LAYOUT}.")
        if trees:
            found[name] = trees[0]
    return found


class ImageNetC:
    """The benchmark's 5,000 images in its order or, in a tree that lacks them, all that it has."""

    def __init__(self, folders: dict[str, Path], name: str, official: str | None = None) -> None:
        self._folders, self._name, self.official = folders, name, official
        tree = next(iter(folders.values()))
        first = next((tree / level for level in _LEVELS[::-1] if (tree / level).is_dir()), None)
        if first is None:
            raise UsageError(f"{tree} has no folder for a severity from 1 to 5. {_LAYOUT}.")
        self._files = gzip.decompress(BENCHMARK_LIST.read_bytes()).decode().split()
        if absent := [file for file in self._files if not (first / file).is_file()]:
            self._files, self.official = _all_files(first), None
            log.warning(
                "%s lacks %d of the benchmark's images, such as %s. Its own %d are played.",
                *(first, len(absent), absent[0], len(self._files)),
            )
        numbers = [wordnet_ids()[file.partition("/")[0]] for file in self._files]
        self.labels = Labels.from_array(name, np.array(numbers))
        # One image of each corruption stands for the rest.
        samples = (folder / first.name / self._files[0] for folder in folders.values())
        content = b"".join(path.read_bytes() for path in samples if path.is_file())
        self.sha256 = hashlib.sha256(os.fsencode("\n".join(self._files)) + content).hexdigest()
        self.size = len(read_image(first / self._files[0]))

    def __len__(self) -> int:
        return len(self._files)

    def read(self, corruption: str, severity: int, indices: Sequence[int]) -> Pixels:
        folder = self._segment(corruption, severity)
        return np.stack([self._read(folder / self._files[index]) for index in indices])

    def check(self, corruption: str, severity: int, indices: Sequence[int]) -> None:
        folder = self._segment(corruption, severity)
        for path in (folder / self._files[index] for index in indices):
            if not path.is_file():
                raise UsageError(f"{path} is missing, which other segments have. Unpack it again.")
        self.read(corruption, severity, indices[:1])

    def _segment(self, corruption: str, severity: int) -> Path:
        if corruption not in self._folders:
            group = next(group for group, names in GROUPS.items() if corruption in names)
            raise UsageError(
                f"{self._name} has no {corruption}/SEVERITY. Unpack {group}.tar there."
            )
        if not (folder := self._folders[corruption] / str(severity)).is_dir():
            raise UsageError(f"{folder} is missing. {_LAYOUT}.")
        return folder

    def _read(self, path: Path) -> Pixels:
        pixels = read_image(path)
        if pixels.shape[:2] != (self.size, self.size):
            raise UsageError(
                f"{path} is {pixels.shape[1]}x{pixels.shape[0]}. ImageNet-C's images are square, "
                "and all of one size. Unpack the official archives."
            )
        return pixels


def _all_files(segment: Path) -> list[str]:
    folders = [entry for entry in visible_entries(segment) if entry.is_dir()]
    if stray := next((folder for folder in folders if folder.name not in wordnet_ids()), None):
        raise UsageError(f"{stray} is not named for one of ImageNet's WordNet ids. {_LAYOUT}.")
    if not (files := image_files(folders)):
        raise UsageError(f"{segment} has no images in class folders. {_LAYOUT}.")
    return [f"{file.parent.name}/{file.name}" for file in files]
