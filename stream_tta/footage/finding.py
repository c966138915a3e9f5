"""What a FOOTAGE argument names: which sensors, and what kind of recording each has."""

import logging
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from natsort import natsorted, ns

from stream_tta.data.folders import IMAGE_SUFFIXES, RECORDING_SUFFIXES, visible_entries
from stream_tta.data.urls import SCHEMES, host_of, is_url
from stream_tta.errors import UsageError, brief
from stream_tta.footage.arrays import Arrays
from stream_tta.footage.camera_stream import open_url
from stream_tta.footage.image_folder import ImageFolder
from stream_tta.footage.recording import Recording, digest_of_ends
from stream_tta.footage.video import Video
from stream_tta.images import decode
from stream_tta.settings import MAX_SENSORS

log = logging.getLogger(__name__)

MAX_DEPTH = 8
"""Of the folders within a sensor's."""
_FORMS = (
    "a video, an .npz file, a folder of images, a folder of those, "
    f"or a URL that starts with {', '.join(SCHEMES[:-1])} or {SCHEMES[-1]}"
)


class Reading(NamedTuple):
    bit_depth: int | None
    least_side: float | None
    fps: float | None


def find_recordings(footage: str, reading: Reading) -> dict[str, Recording]:
    """By their sensors' names."""
    if is_url(footage):
        if not footage.startswith(SCHEMES):
            raise UsageError(f"Cannot use that URL as --footage. Give {_FORMS}.")
        if not host_of(footage):
            raise UsageError(
                "The host of the URL in --footage is unclear. Percent-encode signs in its user, "
                "password and query: # as %23, ? as %3F, / as %2F, [ as %5B, ] as %5D and @ as %40."
            )
        return {host_of(footage): open_url(footage, reading.bit_depth, reading.fps)}
    path = Path(os.path.abspath(Path(footage).expanduser()))  # noqa: PTH100 (a link keeps its name)
    try:
        found = {path.stem: _open_file(path, reading)} if path.is_file() else {}
        found = _open_folder(path, reading) if path.is_dir() else found
    except OSError as error:
        raise UsageError(f"Cannot read {error.filename or footage}: {brief(error)}.") from error
    if not found:
        raise UsageError(f"No footage at {footage}. Give {_FORMS}.")
    return found


def _open_file(path: Path, reading: Reading) -> Recording:
    if path.suffix.lower() in IMAGE_SUFFIXES - {".gif"}:
        raise UsageError(f"{path} is one image. Give --footage the folder that holds it.")
    if path.suffix.lower() == ".npz":
        return Arrays(path)
    return Video(path, digest_of_ends(path), reading.bit_depth)


def _open_folder(folder: Path, reading: Reading) -> dict[str, Recording]:
    """Images that lie in the folder itself are one sensor's, which has the folder's name."""
    entries = natsorted(visible_entries(folder), key=lambda entry: entry.name)
    others = [e for e in entries if e.is_dir() or e.suffix.lower() in RECORDING_SUFFIXES]
    if len(others) > MAX_SENSORS:
        raise UsageError(f"{folder} holds over {MAX_SENSORS:,} sensors. Play fewer at once.")
    loose = sorted(set(entries) - set(others))
    named = [(folder.name, _open_sensor(folder, [entry.name for entry in loose], reading))]
    for entry in others:
        if entry.is_dir():
            files = list(_files_below(entry, MAX_DEPTH))
            named.append((entry.name, _open_sensor(entry, files, reading)))
        else:
            named.append((entry.stem, _open_file(entry, reading)))
    found: dict[str, Recording] = {}
    for name, recording in named:
        if recording and found.setdefault(name, recording) is not recording:
            raise UsageError(f"{folder} holds two recordings named {name!r}. Rename one.")
    return found


def _open_sensor(folder: Path, files: list[str], reading: Reading) -> Recording | None:
    suffixes = {name: Path(name).suffix.lower() for name in files}
    images = [name for name in files if suffixes[name] in IMAGE_SUFFIXES]
    recordings = [name for name in files if suffixes[name] in RECORDING_SUFFIXES]
    if len(recordings) + bool(images) > 1:
        raise UsageError(
            f"{folder} holds {recordings[0]} and other footage, where one sensor's is expected. "
            "Keep either its images or one video there."
        )
    if strays := [name for name in files if suffixes[name] in (".heic", ".heif", ".avif", ".dng")]:
        log.warning("Skipped %d files, such as %s. Convert them to JPEG.", len(strays), strays[0])
    if images:
        read = partial(decode, bit_depth=reading.bit_depth, least_side=reading.least_side)
        return ImageFolder(folder, natsorted(images, alg=ns.PATH | ns.IGNORECASE), read)
    return _open_file(folder / recordings[0], reading) if recordings else None


def _files_below(folder: Path, depth: int) -> Iterator[str]:
    if depth < 0:
        raise UsageError(f"{folder} is over {MAX_DEPTH} folders deep. Move its images up.")
    for entry in visible_entries(folder):
        if entry.is_dir():
            yield from (f"{entry.name}/{name}" for name in _files_below(entry, depth - 1))
        else:
            yield entry.name
