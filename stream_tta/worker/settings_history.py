"""The settings that each offset of a partition was answered under, and what a commit notes."""

import hashlib
from collections.abc import Mapping
from typing import NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError

from stream_tta.adaptation.state import StateSettings, Tuning
from stream_tta.transport.log import Commit
from stream_tta.worker.staleness import Skips

_MAX_NOTE = 4096
"""Kafka's limit for an offset's metadata."""
_SURELY_WHOLE = 50
"""A note of fewer sensors has had none cut."""
_KEPT_STARTS = 20
_KEPT_TUNINGS = 10

T = TypeVar("T")


class Warming(NamedTuple):
    """Each sensor gets its latest so many frames below an offset."""

    until: int
    frames: int


class SettingsHistory(StateSettings):
    """The present settings, and as much of the earlier ones as a replay needs."""

    earlier: tuple[tuple[int, int], ...] = ()
    """Each fresh start's offset, with the batch size before it. Records from before the last were
    answered by models that are gone, and a replay needs only to batch them as they were."""
    retuned: tuple[tuple[int, Tuning], ...] = ()
    """Each retuning's offset, with the tuning before it."""
    generation: int = 0
    """The number of the latest upgrade."""
    warming: Warming | None = None
    """Of the models at the last fresh start, if that was an upgrade."""

    @property
    def last_change(self) -> int:
        return max((offset for offset, _ in (*self.earlier, *self.retuned)), default=-1)

    def tuning_at(self, offset: int) -> Tuning:
        return _before(self.retuned, offset) or self.tuning

    def bygone_batch_size(self, offset: int) -> int | None:
        """The size of this record's batch, if the model that answered it is gone."""
        return _before(self.earlier, offset)

    def followed_by(
        self,
        wanted: StateSettings,
        offset: int,
        generation: int = 0,
        warming: Warming | None = None,
    ) -> "SettingsHistory":
        """The wanted settings from this offset on. `warming` is for a fresh start."""
        earlier, retuned = self.earlier, self.retuned
        if afresh := self.misfits(wanted):
            earlier, retuned = (*earlier, (offset, self.answered_together)), ()
        elif self.tuning != wanted.tuning:
            retuned = (*retuned, (offset, self.tuning))
        return SettingsHistory(
            **dict(wanted),
            earlier=earlier[-_KEPT_STARTS:],
            retuned=retuned[-_KEPT_TUNINGS:],
            generation=max(generation, self.generation),
            warming=warming if afresh else self.warming,
        )


def _before(changes: tuple[tuple[int, T], ...], offset: int) -> T | None:
    for until, value in changes:
        if offset < until:
            return value
    return None


class Note(BaseModel):
    """What Kafka keeps with a committed offset, for when Redis or the log's start is gone."""

    recipe: SettingsHistory
    """The settings, under the name that they were released with."""
    waiting: dict[str, int] | None = None
    """By a hash of each sensor's name, how far below the offset its first waiting frame lies."""
    skipped: Skips = Skips()

    def first_waiting(self, sensor: str, committed: int) -> int | None:
        """The offset from which the sensor's frames are unanswered, if the note says."""
        if self.waiting is None:
            return None
        below = self.waiting.get(_tag(sensor), 0 if len(self.waiting) < _SURELY_WHOLE else None)
        return None if below is None else committed - below


def write_note(
    settings: SettingsHistory,
    offset: int,
    first_waiting: Mapping[str, int],
    skipped: Skips,
) -> Commit:
    """About 200 sensors fit."""
    waiting = [(_tag(sensor), offset - first) for sensor, first in sorted(first_waiting.items())]
    while True:
        note = Note(recipe=settings, waiting=dict(waiting), skipped=skipped)
        text = note.model_dump_json(exclude=None if skipped.stretches else {"skipped"})
        if len(text) <= _MAX_NOTE or not waiting:
            return Commit(offset, text)
        del waiting[len(waiting) * 3 // 4 :]


def read_note(commit: Commit, fallback: StateSettings) -> Note:
    try:
        return Note.model_validate_json(commit.note)
    except ValidationError:  # nothing is committed yet, or an operator has set the offset
        return Note(recipe=SettingsHistory(**dict(fallback)))


def _tag(sensor: str) -> str:
    return hashlib.sha256(sensor.encode()).hexdigest()[:10]
