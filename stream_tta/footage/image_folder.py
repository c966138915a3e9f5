"""Image files as footage."""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from PIL import ExifTags, Image

from stream_tta.footage.recording import LostFrameError, Recording, Take, digest_of
from stream_tta.images import FILE_FORMATS, BadImageError, Pixels

Decode = Callable[[Path], Pixels]


class ImageFolder(Recording):
    def __init__(self, folder: Path, names: Sequence[str], decode: Decode) -> None:
        """`names` are the files' paths within the folder, in order."""
        self._folder, self.names, self.length = folder, names, len(names)
        self._decode = decode
        self.sha256 = digest_of(names, [(folder / name).lstat().st_size for name in names])

    def takes(self) -> Iterator[Take]:
        for name in self.names:
            path = self._folder / name
            yield Take(_time_taken(path), partial(_read, self._decode, path))


def _read(decode: Decode, path: Path) -> Pixels:
    try:
        return decode(path)
    except BadImageError as error:
        raise LostFrameError("damaged", str(error)) from error


def _time_taken(path: Path) -> int | None:
    """By the camera's own clock, which is read as UTC."""
    tags = ExifTags.Base
    try:
        with Image.open(path, formats=FILE_FORMATS) as image:
            exif = image.getexif()
            fields = {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}
        written = fields.get(tags.DateTimeOriginal) or fields[tags.DateTime]
        taken = datetime.strptime(written[:19], "%Y:%m:%d %H:%M:%S").replace(tzinfo=UTC)
        fraction = float("0." + str(fields.get(tags.SubsecTimeOriginal, "")).strip(" \0"))
    except Exception:  # there is no time, or Pillow cannot read it, which it says in many ways
        return None
    return max(0, round(1000 * (taken.timestamp() + fraction)))
