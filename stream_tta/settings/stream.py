"""The settings of a replay, and of a trial of a model on one."""

from typing import Any

from pydantic import AliasChoices, Field, field_validator

from stream_tta.durations import parse_duration
from stream_tta.errors import UsageError
from stream_tta.settings.base import flag
from stream_tta.settings.common import Common
from stream_tta.settings.footage import FootageSettings
from stream_tta.settings.model import AdaptationSettings, ModelSettings

BENCHMARKS = ("continual", "gradual", "correlated", "mixed", "recurring", "reset-each-shift")
"""The built-in scenarios."""
MAX_SENSORS = 1000
"""In one replay, and in one partition."""
MAX_WINDOWS = 2000
"""Of simulated time, for one sensor."""


class StreamSettings(Common):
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


class ReplaySettings(StreamSettings, FootageSettings):
    """A scenario on a data set, or footage."""

    data: str = Field(default="", description=StreamSettings.model_fields["data"].description)

    def model_post_init(self, context: Any) -> None:
        super().model_post_init(context)
        given = {name for name in self.model_fields_set if getattr(self, name)}
        if not (self.footage or self.data):
            raise UsageError(
                "--data is required, or else --footage: labelled images to corrupt, or real frames."
            )
        if self.footage:
            unfit = [
                "data",
                "per_segment",
                "laps",
                *["sensors", "size"] * ("scenario" not in given),
            ]
            reason = "is for simulated streams, and --footage is played as it is"
        else:
            unfit, reason = ["labels", "region", "fps"], "is for --footage"
        if wrong := [name for name in unfit if name in given]:
            raise UsageError(f"{flag(wrong[0])} {reason}. Leave it out.")


class ExperimentSettings(ReplaySettings, AdaptationSettings):
    """What all the trials of a comparison share."""

    clean: str | None = Field(default=None, min_length=1)
    """Clean, labelled images, on which to measure the model's accuracy after the stream."""

    def _is_the_papers(self) -> bool:
        return super()._is_the_papers() or (not self.footage and self.scenario in BENCHMARKS)


class TrialSettings(ExperimentSettings, ModelSettings):
    """With the method."""
