"""A set of clean, labelled images, wherever they are kept."""

from collections.abc import Callable
from dataclasses import dataclass

from stream_tta.data.labels import Labels
from stream_tta.images import Pixels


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
