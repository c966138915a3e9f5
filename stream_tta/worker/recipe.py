"""The settings that a partition's state was made under, and what a commit notes about it."""

import hashlib
from collections.abc import Mapping
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from stream_tta.settings import as_flag
from stream_tta.transport.log import Commit

_MAX_NOTE = 4096
"""Kafka's limit for an offset's metadata."""
_SHAPING = ("bundle", "method", "mode", "batch_size", "window", "flip", "seed")
_TUNABLE = (
    "frozen",
    "shadow",
    "class_prior",
    "update_interval",
    "learning_rate_scale",
    "adapt_every",
)
_Tuning = Annotated[
    tuple[bool, bool, bool, float, float, int],
    BeforeValidator(lambda values: (*values, 1)[:6]),  # it may be stored without adapt_every
]
_KEPT_STARTS = 20
_KEPT_TUNINGS = 10
HISTORY = {"earlier", "retuned"}
"""The fields that say how a recipe came about."""


class Recipe(BaseModel):
    """The settings that decide, with a sensor's records, what it answers."""

    model_config = ConfigDict(frozen=True)

    bundle: str
    """Its fingerprint."""
    method: str
    mode: str
    batch_size: int
    frozen: bool
    window: int | None = None
    seed: int | None = None
    """None for a method that draws nothing."""
    flip: bool = True
    shadow: bool = False
    class_prior: bool = True
    update_interval: float = 0
    learning_rate_scale: float = 1
    adapt_every: int = 1
    earlier: tuple[tuple[int, int], ...] = ()
    """Each fresh start's offset, with the batch size before it. Records from before the last were
    answered by models that are gone, and a replay needs only to cut their batches as they were."""

    retuned: tuple[tuple[int, _Tuning], ...] = ()
    """Each retuning's offset, with the tunable settings before it, for a replay from before."""

    def at(self, offset: int) -> "Recipe":
        """The recipe under which the record at this offset is answered."""
        before = next((values for until, values in self.retuned if offset < until), None)
        return self.model_copy(update=dict(zip(_TUNABLE, before, strict=True))) if before else self

    def bygone_size(self, offset: int) -> int | None:
        """The size of this record's batch, if the model that answered it is gone."""
        for until, size in self.earlier:
            if offset < until:
                return size
        return None

    def followed_by(self, wanted: "Recipe", offset: int) -> "Recipe":
        """The wanted recipe from this offset on, with this one as its history."""
        earlier, retuned = self.earlier, self.retuned
        if self.misfits(wanted):
            earlier, retuned = (*earlier, (offset, self.answered_together)), ()
        else:
            retuned = (*retuned, (offset, tuple(getattr(self, name) for name in _TUNABLE)))
        history = {"earlier": earlier[-_KEPT_STARTS:], "retuned": retuned[-_KEPT_TUNINGS:]}
        return wanted.model_copy(update=history)

    @property
    def answered_together(self) -> int:
        return 1 if self.mode == "live" or self.window else self.batch_size

    def misfits(self, wanted: "Recipe") -> list[str]:
        """How state made under this recipe is unfit for the wanted one, in the user's flags."""
        pairs = {name: (getattr(self, name), getattr(wanted, name)) for name in _SHAPING}
        if self.method != wanted.method:
            del pairs["seed"]  # which only some methods have
        return [as_flag(name, *pair) for name, pair in pairs.items() if pair[0] != pair[1]]


class Note(BaseModel):
    """What Kafka keeps with a committed offset, for when Redis or the log's start is gone."""

    recipe: Recipe
    waiting: dict[str, int] = {}
    """By a hash of each sensor's name, how far below the offset its first waiting frame lies."""

    def first_waiting(self, sensor: str, committed: int) -> int:
        """The offset from which the sensor's frames are unanswered."""
        return committed - self.waiting.get(_tag(sensor), 0)


def write_note(recipe: Recipe, offset: int, first_waiting: Mapping[str, int]) -> Commit:
    """About 200 sensors fit. Any others pass for having no frame waiting."""
    waiting = [(_tag(sensor), offset - first) for sensor, first in first_waiting.items()]
    while len(text := Note(recipe=recipe, waiting=dict(waiting)).model_dump_json()) > _MAX_NOTE:
        del waiting[len(waiting) * 3 // 4 :]
    return Commit(offset, text)


def read_note(commit: Commit, fallback: Recipe) -> Note:
    try:
        return Note.model_validate_json(commit.note)
    except ValidationError:  # nothing is committed yet, or an operator has set the offset
        return Note(recipe=fallback)


def _tag(sensor: str) -> str:
    return hashlib.sha256(sensor.encode()).hexdigest()[:10]
