"""The settings of real footage."""

import re
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import Field, field_validator
from pydantic_settings import NoDecode

from stream_tta.settings.common import Decoded


class Region(NamedTuple):
    x: int
    y: int
    width: int
    height: int


class FootageSettings(Decoded):
    footage: str | None = Field(default=None, min_length=1, repr=False, title="PATH_OR_URL")
    """Real frames, played in their own order, in place of --data: a video, an RTSP or HTTP stream,
    a folder of images or an .npz file; or a folder of those, each named for its sensor."""
    labels: Path | None = Field(default=None, title="FILE.csv")
    """The classes of some of the footage's frames: a CSV file with the columns sensor, truth, and
    either id (a file name or a frame number) or start and end (times)."""
    region: Annotated[list[str] | None, NoDecode] = Field(default=None, title="X,Y,W,H")
    """Use only this part of the footage's frames: left, top, width and height, in pixels. For one
    sensor, give SENSOR=X,Y,W,H. It can be given several times."""
    fps: float | None = Field(default=None, ge=1e-6, le=1000)
    """The footage's frames a second, in place of the times that it holds."""
    sensor: str | None = Field(default=None, min_length=1)
    """The name of the footage's one sensor. By default, that of its file, folder or host."""

    @field_validator("region", mode="before")
    @classmethod
    def _readable(cls, given: Any) -> Any:
        if isinstance(given, list | tuple) and all(isinstance(part, int) for part in given):
            given = ",".join(map(str, given))
        entries = given.split(";") if isinstance(given, str) else given
        if entries and len(dict(map(_read_region, entries))) < len(entries):
            raise ValueError("a sensor has two regions")
        return entries

    @property
    def regions(self) -> dict[str | None, Region]:
        """By sensor. The one under None is for all others."""
        return dict(map(_read_region, self.region or ()))


def _read_region(entry: object) -> tuple[str | None, Region]:
    sensor, _, box = str(entry).rpartition("=")
    numbers = re.fullmatch(" *, *".join([r"([0-9]{1,6})"] * 4), box.strip())
    if not (numbers and int(numbers[3]) and int(numbers[4])):
        raise ValueError("give the left, top, width and height in whole pixels, as in 40,0,320,240")
    return sensor.strip() or None, Region(*map(int, numbers.groups()))
