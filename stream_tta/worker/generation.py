"""Which of two workers with different bundles a partition is to follow.

Each upgrade has a number, its generation, and a partition only ever moves to a higher one. So
workers of two bundles can run side by side without moving it back and forth.
"""

from collections.abc import Collection

from stream_tta.adaptation.state import StateSettings
from stream_tta.worker.settings_history import SettingsHistory


class SupersededError(Exception):
    """A later upgrade has moved a partition on from this worker's settings."""


class Generation:
    def __init__(
        self,
        wanted: StateSettings,
        saved: Collection[SettingsHistory] = (),
        *,
        upgrade: bool = False,
    ) -> None:
        """`saved` are the settings of the partitions, as the worker starts."""
        self._upgrade = upgrade
        newest = max((one.generation for one in saved), default=0)
        self.number = max(
            (one.generation for one in saved if not one.misfits(wanted)), default=None
        )
        """None until the worker has seen a partition that it may answer."""
        self.is_newest = not any(one.generation == newest and one.misfits(wanted) for one in saved)
        if upgrade and not self.is_newest:
            self.number = newest + 1

    def follows(self, made: SettingsHistory) -> None:
        """For a partition that has the worker's settings."""
        self.number = max(self.number or 0, made.generation)

    def is_later(self, made: SettingsHistory) -> bool:
        return self.number is not None and self.number > made.generation

    def upgrades(self, made: SettingsHistory) -> bool:
        """Whether to move a partition that has other settings."""
        if self.number is None and self._upgrade:
            self.number = made.generation + 1
        if self.number is not None and self.number < made.generation:
            raise SupersededError(f"The pipeline has been upgraded to the bundle {made.bundle}")
        return self.is_later(made)
