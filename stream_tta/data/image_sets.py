"""The two kinds of labelled images, wherever they are kept: clean, and corrupted already."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from stream_tta.data.labels import Labels
from stream_tta.images import Pixels

SEVERITIES = 5


@dataclass(frozen=True)
class ImageSet:
    labels: Labels
    read: Callable[[int], Pixels]
    """The image with this index, at its own size."""
    sha256: str
    """Identifies the content in a run's manifest."""
    official: str | None = None
    """Its name, if it came from the official file, with its checksum."""

    def __len__(self) -> int:
        return len(self.labels.values)

    @property
    def labelled(self) -> bool:
        """Only source images may lack labels."""
        return bool(self.labels.values[0] >= 0)


class Archive(Protocol):
    labels: Labels
    sha256: str
    size: int
    official: str | None
    """Its name, if it came from the official files, with their checksums."""

    def __len__(self) -> int: ...

    def read(self, corruption: str, severity: int, indices: Sequence[int]) -> Pixels: ...

    def check(self, corruption: str, severity: int, indices: Sequence[int]) -> None:
        """Raise now what `read` would raise for a missing file."""
