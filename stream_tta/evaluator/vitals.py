"""Whether a sensor's latest frames could be read, and since when they have had a diagnosis."""

from dataclasses import dataclass

from stream_tta.evaluator.sums import Evidence


@dataclass(slots=True)
class Vitals:
    time: int = 0
    """Of its latest answered frame."""
    damaged: int = 0
    refused: int = 0
    """Frames in a row that its producer, and that the worker, could not read."""
    damaged_position: int = 0
    damaged_time: int = 0
    """Of the last that its producer could not read. Earlier frames may be answered after that."""
    onset: str | None = None
    """The id of the first frame with a diagnosis, since the recent ones last had none."""
    lifetime: Evidence | None = None
    """Of version 2, until the account has taken it over."""

    def note_answer(self, time: int) -> None:
        if not self.time <= time < self.damaged_time:  # a clock that is set back starts anew
            self.damaged = 0
        self.time = time
