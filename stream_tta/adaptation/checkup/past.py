"""What a camera has looked like, so that only a change in it gets a diagnosis.

Its own looks are those of its first frames, and of the nights that it has come out of. No later
look is taken in, or a lens that fouls slowly would never be found.
"""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from stream_tta.adaptation.arrays import Array
from stream_tta.adaptation.checkup.appearance import Appearance, Change, Sight
from stream_tta.adaptation.checkup.diagnosis import is_grainy, name_change
from stream_tta.adaptation.checkup.measures import BRIGHTNESS, CONTRAST, SIDE
from stream_tta.adaptation.stateful import Stateful, stored

_FIRST_LOOKS, _NIGHTS = 3, 4
_LIGHT, _PARTS = [BRIGHTNESS, CONTRAST], 5
_DAYLIGHT = 0.08
"""Of the variance among sound frames: how far weather and seasons move a real camera's looks.
A camera is allowed less only if it began much like the source, and its light is steady."""
_WANDERING = 0.5
"""Of how far its light wanders within a look, what is allowed for between looks."""
_WANDER_LOOKS = 20
_CLEANED = 0.25
"""A camera that comes so much nearer to the source than it began was not sound then."""


class Past(Stateful):
    _view: int = stored("view")
    _first: list[Array] = stored("first")
    _nights: list[Array] = stored("nights")
    """The mean measures of its first looks, and of its latest nights."""
    _night: list[Array] = stored("night")
    """The darkest look of the present night, if it is one."""
    _marks: Array = stored("marks")
    _first_size: float = stored("first_size")
    """Of the first look's change from the source."""
    _faulty: bool = stored("faulty")
    """It began with a fault, so only a look like the source's can be its first."""
    _wander: Array = stored("wander")
    """The light's variance from one part of a look to the next, and the looks behind that."""

    def __init__(self, view: int) -> None:
        """`view` stands for how frames are cut and scaled, on which their measures depend."""
        self._view = view
        self.forget()

    def forget(self) -> None:
        self._first, self._nights, self._night = [], [], []
        self._marks, self._wander = np.zeros((2, SIDE**2), np.float32), np.zeros(2)
        self._first_size, self._faulty = 0.0, False

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        if int(state["view"]) == self._view:
            super().load_state_dict(state)

    def news(self, source: Appearance, sight: Sight, change: Change) -> str | None:
        """The diagnosis of frames that have this change from the source."""
        if change.size <= 1:
            return None
        if not self._first:
            return name_change(change) if self._faulty or is_grainy(change) else None
        if change.size < _CLEANED * self._first_size:
            return None
        own, foreign = source, _DAYLIGHT * self._first_size**2
        if self._first_size > 1:
            usual = np.mean(self._first, 0, float), self._marks.astype(float)
            own = source._replace(mean=torch.from_numpy(usual[0]), marks=torch.from_numpy(usual[1]))
        tolerance = min(_DAYLIGHT, max(foreign, _WANDERING * self._wander[0]))
        known = np.vstack([source.mean.numpy(), *self._first, *self._nights])
        change = own.change_in(sight, known, tolerance)
        return name_change(change) if change.size > 1 else None

    def note(self, source: Appearance, sight: Sight, size: float, diagnosis: str | None) -> None:
        """Take in a look, which shares no frame with the one before."""
        measures = sight.measures.numpy()
        look = measures.mean(0)
        if diagnosis == "dark":
            self._night = [min([*self._night, look], key=lambda one: one[BRIGHTNESS])]
        self._faulty |= diagnosis == "noisy" and not self._first
        if diagnosis:
            return
        if not self._first or (self._first_size > 1 and size < _CLEANED * self._first_size):
            self.forget()
            self._first_size, self._marks[:] = size, sight.marks.numpy()
        self._first = [*self._first, look][:_FIRST_LOOKS]
        self._nights, self._night = [*self._night, *self._nights][:_NIGHTS], []
        light = measures[:, _LIGHT].reshape(_PARTS, -1, len(_LIGHT))
        apart = light.mean(1).var(0, ddof=1) - light.var(1, ddof=1).mean(0) / light.shape[1]
        wander = (apart / source.covariance.diagonal()[_LIGHT].numpy()).mean()
        self._wander[1] = min(_WANDER_LOOKS, self._wander[1] + 1)
        self._wander[0] += (wander - self._wander[0]) / self._wander[1]
