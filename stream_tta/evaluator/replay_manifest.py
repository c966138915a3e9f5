"""Checks what a producer says that it replays, as far as results and reports rely on it."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from stream_tta.durations import LONGEST
from stream_tta.transport.records import BadRecordError

_MOST_REPEATS = 10_000

_Time = Annotated[int, Field(ge=0, le=LONGEST)]
_Length = Annotated[int, Field(gt=0, le=LONGEST)]


class _Part(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False)


class _Event(_Part):
    event: str
    at: _Time
    every: _Length | None
    sensors: list[str]


class _Simulation(_Part):
    duration: _Length
    window: _Length
    interval: float = Field(ge=1, le=LONGEST)
    error_limit: float
    drift_limit: float
    events: list[_Event]

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if any(one.every and self.duration / one.every > _MOST_REPEATS for one in self.events):
            raise ValueError("an event comes too often")
        return self


class _Manifest(_Part):
    scenario: str = ""
    footage: str = ""
    start: _Time = Field(default=0, alias="from")
    total_frames: int | None = None
    simulation: _Simulation | None = None
    method: None = None
    mode: None = None
    """Both are the worker's to say."""


def check_manifest(manifest: Mapping[str, Any]) -> None:
    try:
        _Manifest.model_validate(manifest)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        raise BadRecordError(f"bad replay: {first['loc'][-1]}: {first['msg']}") from error
