"""A frame's answer: what a sensor makes, an `Adapter` returns and the predictions topic holds."""

from functools import cached_property
from typing import Annotated, Literal

import msgpack
from pydantic import Field
from typing_extensions import TypedDict

from stream_tta.record import VERSION, Count, Name, Record

Share = Annotated[float, Field(ge=0, le=1)]


class Choice(TypedDict):
    label: int
    class_name: str
    score: float


class Prediction(Record):
    """A frame's answer. It has the frame's key and headers. Read it with read_committed."""

    kind: Literal["prediction"] = "prediction"
    id: str
    sensor: str
    time: int
    """The frame's."""
    label: Count
    confidence: float
    """The class's number, and its probability."""
    frozen_label: Count | None
    """The unadapted model's answer."""
    model_version: int
    """How often the sensor's weights had changed when it answered."""
    shadow_label: Count | None = None
    """The adapted answer, where `label` is the frozen one."""
    state: Name = "adapting"
    """adapting, or why the frame was not learned from: frozen (paused), blank, repeated or
    set_aside."""
    drift: float | None = None
    """How far the latest frames are from the source images. Sound ones stay under 0.02."""
    health: float | None = None
    """How well the last update agreed with the frozen model: about 1 if sound, and 0 if ruined."""
    rollbacks: int = 0
    """How often an update has been refused or undone."""
    frozen_weight: float | None = None
    """The frozen model's share in the adapted answer, from 0 to 1."""
    condition: int | None = None
    """Which of the sensor's remembered conditions the frame was taken to be in."""
    level: Name | None = None
    """How far a live sensor had adapted to such frames: frozen, tracking or learning."""
    risk: Share | None = None
    frozen_risk: Share | None = None
    """The estimated chance that the adapted answer is wrong, and that the frozen one is."""
    risk_margin: Share | None = None
    """How far the mean of many risks may be off, as an angle: the arcsine of a share's root."""
    calibrated: bool = False
    """Whether the risks were fitted to this model's mistakes. If not, they are rough."""
    diagnosis: Name | None = None
    """How the sensor's latest frames have changed for the worse, if they have."""
    unlike_source: Name | None = None
    """How they differ from the source images, if that is nothing new for this camera."""
    class_name: str | None = None
    bundle: Name | None = None
    """The answer's name, and the fingerprint of the bundle that gave it."""
    top: list[Choice] | None = None
    """With --top-k: the likeliest classes, from the answer down."""

    @cached_property
    def scores(self) -> list[float] | None:
        """Each class's probability, from an `Adapter`. It is no part of the record."""
        return None

    def pack(self) -> bytes:
        fields = {name: value for name, value in vars(self).items() if name != "scores"}
        packed: bytes = msgpack.packb({"version": VERSION, **fields})
        return packed


def adapted_label(answer: Prediction) -> int:
    """Whether or not --shadow kept it from being published."""
    return answer.label if answer.shadow_label is None else answer.shadow_label


def is_changed(answer: Prediction) -> bool:
    """Whether adapting has given another answer than the frozen model's."""
    return answer.frozen_label not in (None, adapted_label(answer))
