"""A data set's labels, and how they line up with a model's classes."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_tta.errors import UsageError

log = logging.getLogger(__name__)

MAX_CLASSES = 1_000_000


@dataclass(frozen=True)
class Labels:
    origin: str
    """The data's name, for messages."""
    values: NDArray[np.int64]
    names: tuple[str, ...] | None = None
    """The name of each value, if the data gives any."""

    @classmethod
    def from_array(
        cls, origin: str, array: NDArray[Any], names: Sequence[str] | None = None
    ) -> "Labels":
        """Labels from a row or column of whole numbers, or of class names."""
        if array.ndim == 2 and 1 in array.shape:
            array = array.ravel()
        if array.ndim != 1:
            raise UsageError(
                f"The labels of {origin} have shape {array.shape}. Give one class number an image."
            )
        if array.dtype.kind in "US":
            return cls.from_names(origin, array.astype(str).tolist(), names)
        if array.dtype.kind not in "biuf":
            raise UsageError(f"The labels of {origin} are {array.dtype}. Give class numbers.")
        limit = len(names) if names else MAX_CLASSES
        numbers = array.astype(np.float64)
        wrong = array[(numbers != np.floor(numbers)) | (numbers < 0) | (numbers >= limit)]
        if wrong.size:
            raise UsageError(
                f"{origin} has the label {wrong[0]}, which is outside its classes. "
                f"Use whole numbers from 0 to {limit - 1}."
            )
        return cls(origin, array.astype(np.int64), tuple(names) if names else None)

    @classmethod
    def from_names(cls, origin: str, given: Sequence[str], names: Sequence[str] | None) -> "Labels":
        """Labels from class names. Names that are all numbers are those numbers."""
        known = list(names or sorted(set(given)))
        index = {name: i for i, name in enumerate(known)}
        if strays := sorted(set(given) - set(index)):
            raise UsageError(f"{origin} has the label {strays[0]!r}. Add it to its 'classes'.")
        if all(name.isdecimal() for name in known):
            return cls.from_array(origin, np.array([int(name) for name in given]))
        return cls(origin, np.array([index[name] for name in given], np.int64), tuple(known))

    def check_within(self, classes: int) -> None:
        if (top := int(self.values.max())) >= classes:
            name = f" ({self.names[top]!r})" if self.names else ""
            raise UsageError(
                f"{self.origin} has the label {top}{name}, but the model's classes are 0 to "
                f"{classes - 1}. Use data and a model that have the same classes."
            )

    def for_classes(self, classes: Sequence[str]) -> NDArray[np.int64]:
        """The labels as indices into a model's classes: by name if they share any, else as is."""
        index = {_plain(name): i for i, name in enumerate(classes)}
        found = [index.get(_plain(name), -1) for name in self.names or ()]
        identical = [_plain(n) for n in self.names or ()] == [_plain(n) for n in classes]
        if self.names is None or identical:
            self.check_within(len(classes))
            return self.values
        if max(found) < 0:
            self.check_within(len(classes))
            log.warning(
                "No class of %s has a name that the model knows, so they are taken in order: "
                "%r as %r, and so on.",
                *(self.origin, self.names[0], classes[0]),
            )
            return self.values
        matched = np.array(found, np.int64)[self.values]
        if (matched < 0).any():
            stray = self.names[self.values[matched < 0][0]]
            listed = ", ".join(classes[:12]) + (", ..." if len(classes) > 12 else "")
            raise UsageError(
                f"{self.origin} has the class {stray!r}, which is outside the model's classes "
                f"({listed}). Rename it or leave it out."
            )
        return matched


def _plain(name: str) -> str:
    """A name without case or punctuation: a folder cannot be called 'T-shirt/top'."""
    return "".join(filter(str.isalnum, name.casefold())) or name
