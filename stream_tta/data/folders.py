"""A folder with one folder of images for each class."""

import hashlib
import logging
import os
from pathlib import Path

from PIL import Image

from stream_tta.data.image_sets import ImageSet
from stream_tta.data.labels import Labels
from stream_tta.errors import UsageError
from stream_tta.images import FILE_FORMATS, BadImageError, Pixels, decode

log = logging.getLogger(__name__)

IMAGE_SUFFIXES = {
    suffix for suffix, kind in Image.registered_extensions().items() if kind in FILE_FORMATS
}
VIDEO_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".ts", ".mts", ".m2ts", ".mpg", ".mpeg"),
    *(".wmv", ".asf", ".flv", ".3gp", ".ogv", ".dav", ".h264", ".h265", ".hevc", ".mjpeg", ".mjpg"),
}
RECORDING_SUFFIXES = {*VIDEO_SUFFIXES, ".npz"}
_SYSTEM_CLUTTER = {
    *("__macosx", "thumbs.db", "desktop.ini", "$recycle.bin", "system volume information"),
    *("@eadir", "#recycle", "#snapshot", "@recycle", "@recently-snapshot", "lost+found"),
}
"""What desktops and file servers leave among a user's files. producers/camera.py has these too."""


def looks_like_footage(name: str, sign: str) -> UsageError:
    return UsageError(
        f"{name} {sign}, and looks like footage. Play it with --footage, in run, compare or "
        "produce. Here, give labelled images: CLASS/IMAGE.jpg, or an .npz file with 'labels'."
    )


def open_class_folders(
    root: Path, name: str, bit_depth: int | None, *, need_labels: bool = True
) -> ImageSet:
    entries = visible_entries(root)
    folders, suffixes = [e for e in entries if e.is_dir()], {e.suffix.lower() for e in entries}
    if files := image_files(folders):
        labels = Labels.from_names(name, [f.parent.name for f in files], [f.name for f in folders])
    elif not (need_labels or folders) and (files := image_files([root])):
        labels = Labels.unknown(name, len(files))
    elif suffixes & {*IMAGE_SUFFIXES, *VIDEO_SUFFIXES}:
        raise looks_like_footage(name, "has no class folders")
    else:
        raise UsageError(f"{name} has no images in class folders. Lay it out as CLASS/IMAGE.jpg.")
    listing = "\n".join(f"{f.parent.name}/{f.name} {f.stat().st_size}" for f in files)
    listing += f"\n{bit_depth} bits" if bit_depth else ""
    digest = hashlib.sha256(os.fsencode(listing)).hexdigest()
    return ImageSet(labels, lambda index: read_image(files[index], bit_depth), digest)


def image_files(folders: list[Path]) -> list[Path]:
    files: list[Path] = []
    skipped: list[Path] = []
    for folder in folders:
        entries = visible_entries(folder)
        if nested := next((entry for entry in entries if entry.is_dir()), None):
            raise UsageError(
                f"{folder} holds the folder {nested.name!r}, where images are expected. "
                "Give the folder whose layout is CLASS/IMAGE."
            )
        for entry in entries:
            (files if entry.suffix.lower() in IMAGE_SUFFIXES else skipped).append(entry)
    if files and skipped:
        log.warning("Skipped %d files with no image suffix, such as %s.", len(skipped), skipped[0])
    return files


def read_image(path: Path, bit_depth: int | None = None) -> Pixels:
    try:
        return decode(path, bit_depth)
    except BadImageError as error:
        raise UsageError(f"Cannot read {path}: {error}. Replace or remove it.") from error


def visible_entries(folder: Path) -> list[Path]:
    """Without pipes and devices, whose reading may never end. A broken link is a lost file."""
    with os.scandir(folder) as entries:
        return sorted(
            Path(entry)
            for entry in entries
            if not entry.name.startswith(".") and entry.name.lower() not in _SYSTEM_CLUTTER
            if entry.is_file() or entry.is_dir() or not Path(entry).exists()
        )
