"""Whatever `run`, `compare` and `produce` can play."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

from stream_tta.errors import UsageError
from stream_tta.models.manifest import Manifest
from stream_tta.scenarios.catalogue import SCENARIOS
from stream_tta.scenarios.script import Shot
from stream_tta.scenarios.stream import Stream
from stream_tta.settings.stream import ReplaySettings


class Playable(Protocol):
    sensors: Sequence[str]
    length: int | None
    """About how many shots it has, if that is known."""
    endless: bool
    """Whether it is a camera's stream. That goes on from now, wherever it is asked to start."""
    labelled: bool

    def describe(self) -> dict[str, Any]:
        """For the results' manifest."""

    def identity(self) -> dict[str, Any]:
        """What decides the frames and labels. Where the files lie does not."""

    def play(self, start: int = 0) -> Iterator[list[Shot]]:
        """The shots from number `start` on, counted over all sensors, a handful at a time."""

    def count_frames(self) -> int:
        """Once it has been played."""


def open_replay(settings: ReplaySettings, bundle: Manifest | None) -> Playable:
    """With a bundle, truths are numbers of its classes, and footage is brought to its size."""
    classes = bundle.classes if bundle else None
    if settings.footage is None:
        return Stream(settings, classes, bundle.preprocessing.size if bundle else None)

    from stream_tta.footage.camera import open_cameras  # which loads FFmpeg
    from stream_tta.scenarios.footage_stream import FootageStream
    from stream_tta.scenarios.simulation.footage import DegradedFootage

    degraded = "scenario" in settings.model_fields_set
    if degraded and settings.scenario in SCENARIOS:
        raise UsageError(
            f"--scenario {settings.scenario} shuffles its images, and footage keeps its order. "
            "Leave it out, or give a scenario file."
        )
    fit = bundle.preprocessing.fit_frame if bundle else lambda pixels: pixels
    least_side = bundle.preprocessing.least_side if bundle else None
    return (DegradedFootage if degraded else FootageStream)(
        settings, open_cameras(settings, classes, least_side), fit
    )
