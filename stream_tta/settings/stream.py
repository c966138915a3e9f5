"""The settings of a replay, and of a trial of a model on one."""

from pydantic import AliasChoices, Field, field_validator

from stream_tta.durations import parse_duration
from stream_tta.settings.common import Cached, Seeded
from stream_tta.settings.model import AdaptationSettings, ModelSettings

MAX_SENSORS = 1000
"""In one replay, and in one partition."""
MAX_WINDOWS = 2000
"""Of simulated time, for one sensor."""


class StreamSettings(Cached, Seeded):
    data: str = Field(min_length=1)
    """sample, cifar10, cifar100, cifar10-c, cifar100-c, imagenet-c, such an archive's folder, an
    .npz file, or a folder of class folders."""
    scenario: str = "continual"
    """continual, gradual, correlated, mixed, recurring, reset-each-shift, or a TOML file."""
    from_: str | None = Field(
        default=None, validation_alias=AliasChoices("from_", "STREAM_TTA_FROM")
    )
    """Start at this simulated time, such as 11d."""
    per_segment: int | None = Field(default=None, ge=1)
    """Images for each corruption and severity, or for a scenario file to draw on. By default,
    all."""
    sensors: int = Field(default=1, ge=1, le=MAX_SENSORS)
    """Sensors, each of which plays the whole scenario in its own order."""
    laps: int = Field(default=5, ge=1, le=10_000)
    """How many times the scenario recurring goes round."""
    size: int | None = None
    """Corrupt clean images at 32 or 224 pixels. By default, 32 for images of up to 64."""

    @field_validator("from_")
    @classmethod
    def _a_time(cls, time: str | None) -> str | None:
        parse_duration(time or 0)
        return time

    @field_validator("size")
    @classmethod
    def _benchmark_size(cls, size: int | None) -> int | None:
        if size not in (None, 32, 224):
            raise ValueError("it should be 32 or 224")
        return size


class ExperimentSettings(StreamSettings, AdaptationSettings):
    """What all the trials of a comparison share."""

    clean: str | None = Field(default=None, min_length=1)
    """Clean, labelled images, on which to measure the model's accuracy after the stream."""


class TrialSettings(ExperimentSettings, ModelSettings):
    """With the method."""
