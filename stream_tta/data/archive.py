"""Images that are corrupted already."""

from collections.abc import Sequence
from typing import Protocol

from stream_tta.data.labels import Labels
from stream_tta.images import Pixels

SEVERITIES = 5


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
