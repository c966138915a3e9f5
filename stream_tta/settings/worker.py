"""The settings of a worker."""

from typing import Self

from pydantic import Field, model_validator

from stream_tta.errors import UsageError
from stream_tta.settings.base import Settings
from stream_tta.settings.common import Shown
from stream_tta.settings.model import ModelSettings
from stream_tta.settings.servers import MemberSettings, RecordFormat, RedisSettings

FLEET_STEP_SIZE = 32


class Kept(Settings):
    """How sensors' models are kept."""

    step_size: int = Field(default=FLEET_STEP_SIZE, ge=1, le=1024)
    """In live mode on a GPU, the frames in each pass, one from each sensor. Fewer are padded to so
    many, so lower it for a few sensors."""
    snapshot_interval: float = Field(default=10, ge=0)
    """Seconds between snapshots, and so the most work that a crash makes the worker repeat."""
    idle_timeout: float = Field(default=300, ge=0)
    """Seconds of silence after which a sensor leaves memory, until its next record."""
    start_afresh: bool = False
    """Where a snapshot does not fit these settings, go on with unadapted models."""


class WorkerSettings(Kept, RedisSettings, MemberSettings, ModelSettings, Shown):
    upgrade: bool = False
    """Move the pipeline on to this bundle or mode, from another. Its sensors are warmed first."""
    warm_frames: int = Field(default=1000, ge=0, le=100_000)
    """So many of each sensor's latest frames, at most, warm it for an upgrade."""
    max_staleness: float | None = Field(default=None, ge=0, le=1e6, title="SECONDS")
    """In live mode, skip a frame if its sensor has already sent one that is so much later."""
    record_format: RecordFormat = Field(default="msgpack", title="FORMAT")
    """msgpack or json: that of the predictions, events and dead letters. Both are always read."""

    @model_validator(mode="after")
    def _skips_only_live(self) -> Self:
        if self.max_staleness is not None and self.mode != "live":
            raise UsageError(
                "--max-staleness is for live mode. Leave it out, or add --mode live, with "
                "--upgrade if the pipeline is in batch mode."
            )
        return self
