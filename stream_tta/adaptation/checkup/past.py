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
from stream_tta.adaptation.checkup.measures import BRIGHTNESS, CONTRAST, MEASURES, SIDE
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
    _looks: Array = stored("looks")
    """Mean measures: the first ones, and then the latest nights'. Unused rows are NaN."""
    _marks: Array = stored("marks")
    _first_size: float = stored("first_size")
    """Of the first look's change from the source. Infinite until there is one."""
    _night: Array = stored("night")
    """The darkest look of the present night."""
    _wander: Array = stored("wander")
    """The light's variance from one part of a look to the next, and the looks behind that."""

    def __init__(self, view: int) -> None:
        """`view` stands for how frames are cut and scaled, on which their measures depend."""
        self._view = view
        self.forget()

    def forget(self) -> None:
        self._looks = np.full((_FIRST_LOOKS + _NIGHTS, MEASURES), np.nan, np.float32)
        self._night, self._marks = self._looks[0].copy(), np.zeros((2, SIDE**2), np.float32)
        self._first_size, self._wander = np.inf, np.zeros(2)

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        if int(state["view"]) == self._view:
            super().load_state_dict(state)

    def news(self, source: Appearance, sight: Sight, change: Change) -> str | None:
        """The diagnosis of frames that have this change from the source."""
        if change.size <= 1:
            return None
        known = self._looks[~np.isnan(self._looks[:, 0])]
        if not len(known):
            return name_change(change) if self._first_size < np.inf or is_grainy(change) else None
        if change.size < _CLEANED * self._first_size:
            return None
        own, foreign = source, _DAYLIGHT * self._first_size**2
        if self._first_size > 1:
            usual = np.nanmean(self._looks[:_FIRST_LOOKS], 0, float), self._marks.astype(float)
            own = source._replace(mean=torch.from_numpy(usual[0]), marks=torch.from_numpy(usual[1]))
        tolerance = min(_DAYLIGHT, max(foreign, _WANDERING * self._wander[0]))
        change = own.change_in(sight, np.vstack([source.mean.numpy(), known]), tolerance)
        return name_change(change) if change.size > 1 else None

    def note(self, source: Appearance, sight: Sight, size: float, diagnosis: str | None) -> None:
        """Take in a look, which shares no frame with the one before."""
        measures, begun = sight.measures.numpy(), not np.isnan(self._looks[0, 0])
        look = measures.mean(0)
        if diagnosis == "dark" and not self._night[BRIGHTNESS] <= look[BRIGHTNESS]:
            self._night[:] = look
        if diagnosis == "noisy" and not begun:
            self._first_size = 0  # so only a look like the source's can be its first
        if diagnosis:
            return
        if not begun or (self._first_size > 1 and size < _CLEANED * self._first_size):
            self.forget()
            self._first_size, self._marks[:] = size, sight.marks.numpy()
        if len(free := np.flatnonzero(np.isnan(self._looks[:_FIRST_LOOKS, 0]))):
            self._looks[free[0]] = look
        if not np.isnan(self._night[0]):
            nights = self._looks[_FIRST_LOOKS:]
            nights[:], self._night[:] = [self._night, *nights[:-1]], np.nan
        light = measures[:, _LIGHT].reshape(_PARTS, -1, len(_LIGHT))
        apart = light.mean(1).var(0, ddof=1) - light.var(1, ddof=1).mean(0) / light.shape[1]
        wander = (apart / source.covariance.diagonal()[_LIGHT].numpy()).mean()
        self._wander[1] = min(_WANDER_LOOKS, self._wander[1] + 1)
        self._wander[0] += (wander - self._wander[0]) / self._wander[1]
