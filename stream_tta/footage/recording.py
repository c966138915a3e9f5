"""What every kind of footage gives: its frames, one at a time, each read only when asked for."""

import hashlib
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple, NoReturn

from stream_tta.data.labels import Labels
from stream_tta.images import Pixels

Loss = Literal["damaged", "overrun", "outage"]
_SAMPLED_BYTES = 2**20


class LostFrameError(Exception):
    def __init__(self, loss: Loss, cause: str) -> None:
        super().__init__(cause)
        self.loss = loss


class Take(NamedTuple):
    """A frame's place in the footage."""

    time: int | None
    """In milliseconds, if the footage says."""
    read: Callable[[], Pixels]
    """It may raise a `LostFrameError`."""


def lost(loss: Loss, cause: str) -> Take:
    return Take(None, partial(_raise, loss, cause))


def _raise(loss: Loss, cause: str) -> NoReturn:
    raise LostFrameError(loss, cause)


class Recording(ABC):
    """One sensor's footage."""

    sha256: str
    query_sha256: str | None = None
    """Of what a URL's query asks for, if anything."""
    length: int | None = None
    """In frames. For a video it is what the header says, which may be nothing."""
    names: Sequence[str] = ()
    """The frames' ids, if they are not their numbers."""
    labels: Labels | None = None
    endless = False
    """Whether it is a camera's stream, which cannot be read a second time."""

    @abstractmethod
    def takes(self) -> Iterator[Take | None]:
        """From the start. While a stream is silent, there is a None now and then."""


def digest_of(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def digest_of_ends(path: Path) -> str:
    """Enough to tell one recording from another, without reading gigabytes."""
    with path.open("rb") as file:
        head, size = file.read(_SAMPLED_BYTES), file.seek(0, os.SEEK_END)
        file.seek(max(0, size - _SAMPLED_BYTES))
        return digest_of(size, hashlib.sha256(head + file.read()).hexdigest())
