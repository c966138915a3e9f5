"""A data set's labels, and how they line up with a model's classes."""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_tta.errors import UsageError

log = logging.getLogger(__name__)

MAX_CLASSES = 1_000_000
IMAGENET_CLASSES = 1000


@dataclass(frozen=True)
class Labels:
    origin: str
    """The data's name, for messages."""
    values: NDArray[np.int64]
    names: tuple[str, ...] | None = None
    """The name of each value, if the data gives any."""
    numbered: bool = True
    """Whether the data gives the values too. If not, they only count its names alphabetically."""
    spelled: bool = False
    """Whether the values were read from names such as "7", which may be a model's names too."""

    @classmethod
    def unknown(cls, origin: str, images: int) -> "Labels":
        return cls(origin, np.full(images, -1))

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
            numbers = np.array([int(name) for name in given])
            return replace(cls.from_array(origin, numbers), spelled=True)
        values = np.array([index[name] for name in given], np.int64)
        return cls(origin, values, tuple(known), numbered=False)

    def check_within(self, classes: int) -> None:
        if (top := int(self.values.max())) >= classes:
            name = f" ({self.names[top]!r})" if self.names else ""
            raise UsageError(
                f"{self.origin} has the label {top}{name}, but the model's classes are 0 to "
                f"{classes - 1}. Use data and a model that have the same classes."
            )

    def for_classes(self, classes: Sequence[str] | None) -> NDArray[np.int64]:
        """The labels as indices into a model's classes: by name if they share any, else as is."""
        if self.spelled and classes:
            return self._for_numbered(classes)
        names = self.names or ()
        found = list(map(ClassNames(classes).find, names))
        if classes is None:
            return np.array(found)[self.values] if names and None not in found else self.values
        alike = [_plain(name) for name in names] == [_plain(name) for name in classes]
        if not names or (alike and all(at in (None, n) for n, at in enumerate(found))):
            self.check_within(len(classes))
            return self.values
        if found.count(None) == len(found):
            self._check_order(names, classes)
            self.check_within(len(classes))
            log.warning(
                "No class of %s has a name that the model knows, so they are taken in order: "
                "%r as %r, and so on.",
                *(self.origin, names[0], classes[0]),
            )
            return self.values
        matched = np.array([-1 if at is None else at for at in found], np.int64)[self.values]
        if (matched < 0).any():
            stray = names[self.values[matched < 0][0]]
            raise UsageError(
                f"{self.origin} has the class {stray!r}, which is outside the model's classes, or "
                f"names two of them ({_listed(classes)}). Rename it or leave it out."
            )
        return matched

    def _for_numbered(self, classes: Sequence[str]) -> NDArray[np.int64]:
        numbers, places = np.unique(self.values, return_inverse=True)
        found = list(map(ClassNames(classes).find, map(str, numbers)))
        if None not in found:
            return np.array(found, np.int64)[places]
        self.check_within(len(classes))
        if any(at not in (None, number) for at, number in zip(found, numbers, strict=True)):
            log.warning(
                "The model has no class named %r, so the classes of %s are taken for its outputs, "
                "counted from 0, and not for its classes of the same names.",
                *(str(numbers[found.index(None)]), self.origin),
            )
        return self.values

    def _check_order(self, names: Sequence[str], classes: Sequence[str]) -> None:
        """Order alone pairs names with classes only if those have no names, and are as many."""
        nameless = all(name.isdecimal() for name in classes)
        if not (self.numbered or (nameless and len(names) == len(classes))):
            raise UsageError(
                f"No class of {self.origin} ({_listed(names)}) is one of the model's "
                f"({_listed(classes)}). Name them as the model does, or by its numbers. "
                "If they are cameras, use --footage."
            )


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:12]) + (", ..." if len(names) > 12 else "")


def in_runs_like_footage(truths: NDArray[np.int64]) -> bool:
    """Whether classes stay for long, and come back. A data set is either shuffled or sorted."""
    runs = 1 + np.count_nonzero(np.diff(truths))
    counts = np.unique(truths, return_counts=True)[1]
    by_chance = len(truths) * (1 - np.square(counts / len(truths)).sum())
    return bool(2 * len(counts) < runs < by_chance / 4)


class ClassNames:
    """Finds a class by its name, by one of its synonyms, or by its WordNet id.

    A model with 1,000 classes is taken to have ImageNet's, in their usual order. So is no model.
    """

    def __init__(self, classes: Sequence[str] | None) -> None:
        self._imagenet = classes is None or len(classes) == IMAGENET_CLASSES
        self._exact: defaultdict[str, set[int]] = defaultdict(set)
        self._whole: defaultdict[str, set[int]] = defaultdict(set)
        self._synonyms: defaultdict[str, set[int]] = defaultdict(set)
        for number, name in enumerate(classes or ()):
            self._exact[name].add(number)
            self._whole[_plain(name)].add(number)
            for synonym in name.split(", "):
                self._synonyms[_plain(synonym)].add(number)

    def find(self, name: str) -> int | None:
        """None for a name that fits no class, or several."""
        plain = _plain(name)
        if numbers := self._exact.get(name) or self._whole.get(plain) or self._synonyms.get(plain):
            return next(iter(numbers)) if len(numbers) == 1 else None
        if self._imagenet and re.fullmatch(r"n[0-9]{8}", name):
            return wordnet_ids().get(name)
        return None


@cache
def wordnet_ids() -> dict[str, int]:
    from timm.data.imagenet_info import ImageNetInfo

    return {name: number for number, name in enumerate(ImageNetInfo().label_names())}


def _plain(name: str) -> str:
    """A name without case, punctuation or padding: a folder cannot be called 'T-shirt/top'.

    Where there are no letters, the signs are what tells -1 from 1, and 1.5 from 15.
    """
    if name.isdecimal():
        return name.lstrip("0") or "0"
    return "".join(filter(str.isalnum, name.casefold())) if any(map(str.isalpha, name)) else name
