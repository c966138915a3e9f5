"""Every command's settings. Each field is also a flag, a variable and a key in a TOML file."""

import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import (
    AliasChoices,
    BeforeValidator,
    Field,
    PositiveFloat,
    ValidationInfo,
    field_validator,
)
from pydantic_settings import NoDecode

from stream_tta.durations import parse_duration
from stream_tta.errors import UsageError
from stream_tta.settings.base import Settings as Settings
from stream_tta.settings.base import as_flag as as_flag
from stream_tta.settings.base import flag as flag
from stream_tta.settings.servers import KafkaSettings as KafkaSettings
from stream_tta.settings.servers import MemberSettings, PageSettings, RoleSettings
from stream_tta.settings.servers import RedisSettings as RedisSettings

MAX_SENSORS = 1000
"""In one replay, and in one partition."""
MAX_WINDOWS = 2000
"""Of simulated time, for one sensor."""

_Channels = BeforeValidator(lambda v: re.findall(r"[^\s,()\[\]]+", v) if isinstance(v, str) else v)
_Names = BeforeValidator(
    lambda v: v if isinstance(v, list | tuple | None) else re.split(r"\s*,\s*", str(v).strip(" ,"))
)
_PerCent = Annotated[float, Field(ge=0, le=100)]
_Seed = Annotated[int, Field(ge=0, lt=2**32)]


class _Seeded(Settings):
    seed: _Seed = 0
    """Seed of all that is random."""


class _Compute(_Seeded):
    device: str = "auto"
    """auto (a GPU where there is one), cpu, cuda or cuda:N."""
    threads: int | None = Field(default=None, ge=1, le=1024)
    """CPU threads: by default one for each core, or half as many in live mode. Runs repeat bit for
    bit on the same number."""


class _Cached(Settings):
    cache: Path | None = None
    """The folder for what is downloaded. By default, stream-tta in the user's cache folder."""


class StreamSettings(_Cached, _Seeded):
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


class _Paced(Settings):
    speed: Annotated[PositiveFloat | None, BeforeValidator(lambda v: v and str(v).rstrip("x"))] = (
        None
    )
    """Simulated seconds in a real one. By default, as many as can be."""


class _Gated(Settings):
    fail_above: Annotated[_PerCent | None, BeforeValidator(lambda v: v and str(v).rstrip(" %"))] = (
        None
    )
    """Exit with 1 if the error over all frames is above so many per cent."""


class _Shown(Settings):
    thumbnails: bool = True
    """Keep small copies of each sensor's latest frames, for the dashboard and the report."""


class PreviewSettings(StreamSettings):
    out: Path = Field(title="FILE.png")
    """The PNG file to write."""


class ModelSettings(_Compute):
    bundle: str = Field(min_length=1)
    """A folder made by 'stream-tta prepare', its name in checkpoints/, its --model, or sample."""
    method: str = "dplot"
    """source, bn, tent, adacontrast, cotta, eata, sar, rmt, dplot, eta, rdumb, roid or
    python:MODULE:CLASS, with any options, as in dplot+consistency=off."""
    mode: Literal["batch", "live"] = "batch"
    """batch, the paper's protocol, or live, for real sensors: answers at once, with a guard."""
    batch_size: int | None = Field(default=None, ge=1, le=65_536)
    """Frames for each update. By default 200, or 64 for a model of over 100 classes."""
    window: int | None = Field(default=None, ge=1, le=65_536)
    """The paper's single-sample protocol: answer each frame at once, among the last so many."""
    frozen: bool = True
    """Let the unadapted model answer alongside."""
    shadow: bool = False
    """Publish the unadapted model's answer. The adapted one is only scored."""
    flip: bool = True
    """Let methods mirror images, if the bundle does."""
    class_prior: bool = True
    """In live mode, lean towards the classes just seen, on streams where that helps."""
    update_interval: float = Field(default=0, ge=0, le=1e9)
    """The least seconds between a sensor's updates, by its records' time."""
    learning_rate_scale: float = Field(default=1, gt=0)
    """Multiplies the method's learning rates."""
    adapt_every: int = Field(default=1, ge=1, le=1_000_000)
    """Learn from one batch in so many. The others take one pass of the student."""
    precision: Literal["float32", "bf16"] = "float32"
    """float32 or bf16: the arithmetic of the networks that learn."""
    compile: bool = False
    """Compile DPLOT's passes for the full batch. It takes minutes at the start, and is for GPUs."""
    pinned: bool = False
    """Copy frames to a GPU, and snapshots from it, through pinned memory and beside the step."""
    reuse_memory: bool = False
    """Keep freed memory for the next step. Faster for large images on a CPU, at a higher peak."""

    @field_validator("window")
    @classmethod
    def _not_live(cls, window: int | None, given: ValidationInfo) -> int | None:
        if window and given.data.get("mode") == "live":
            raise UsageError("--window is a protocol of batch mode. Leave out it or --mode live.")
        return window

    @field_validator("compile")
    @classmethod
    def _fixed_batches(cls, compiled: bool, given: ValidationInfo) -> bool:
        if compiled and given.data.get("mode") == "live":
            raise UsageError("--compile is for batches of one size. Leave out it or --mode live.")
        return compiled

    @field_validator("shadow")
    @classmethod
    def _needs_frozen(cls, shadow: bool, given: ValidationInfo) -> bool:
        if shadow and given.data.get("frozen") is False:
            raise UsageError("--shadow publishes the frozen model's answer. Leave out --no-frozen.")
        return shadow


class PrepareSettings(_Cached, _Compute):
    model: str
    """timm:NAME, torchvision:NAME, robustbench:DATASET/NAME, python:MODULE:FACTORY,
    cifar-resnet20 (any depth 6n+2), or sample."""
    weights: Path | None = None
    """The model's checkpoint: a PyTorch or .safetensors file. By default, the model's own."""
    trust_pickle: bool = False
    """Load a checkpoint that safe loading refuses. This lets the file run code."""
    source: str | None = Field(default=None, min_length=1)
    """Clean, labelled training images, for the methods to prepare on: a path, sample, cifar10 or
    cifar100."""
    out: Path | None = None
    """The bundle's folder. By default, checkpoints/MODEL."""
    mean: Annotated[tuple[float, float, float] | None, NoDecode, _Channels] = None
    """R,G,B means that the model was trained with, if not the architecture's usual ones."""
    std: Annotated[
        tuple[PositiveFloat, PositiveFloat, PositiveFloat] | None, NoDecode, _Channels
    ] = None
    """R,G,B deviations, likewise."""
    input_size: int | None = Field(default=None, ge=1, le=4096)
    """The side of the model's square input, in pixels, likewise."""
    crop: float | None = Field(default=None, gt=0, le=1)
    """The share of an image's short side that the input covers, likewise."""
    classes: Annotated[tuple[str, ...] | None, NoDecode, _Names] = None
    """The classes' names in the model's order, with commas between."""
    blocks: Annotated[tuple[str, ...] | None, NoDecode, _Names] = None
    """The blocks that DPLOT trains by entropy: their names, or a number of the shallowest."""
    flip: bool = True
    """Let methods mirror images. Turn it off if a mirror changes the class, as with text."""
    batch_size: int | None = Field(default=None, ge=2, le=65_536)
    """Source images in a batch. By default 128, or 64 for a model of over 100 classes."""
    threshold: float = Field(default=0.75, ge=0, lt=1)
    """Select the blocks whose scaled score is above this."""
    rechecks: int = Field(default=4, ge=0, le=100)
    """How many more times a block that only just passes must pass. The paper has 0."""
    warmup_samples: int = Field(default=50_000, ge=0)
    """Source images to warm up on. A smaller set is repeated."""
    methods: Annotated[tuple[str, ...] | None, NoDecode, _Names] = None
    """The methods to prepare, with commas between. By default, all of ours. dplot always is."""
    window: int | None = Field(default=None, ge=1, le=65_536)
    """Prepare eata and rmt for a sliding window of so many frames."""


class _Trial(StreamSettings, ModelSettings):
    clean: str | None = Field(default=None, min_length=1)
    """Clean, labelled images, on which to measure the model's accuracy after the stream."""


class RunSettings(_Gated, _Paced, _Trial, PageSettings, _Shown):
    out: Path
    """The folder for report.html, results.json, predictions.csv and the final snapshot."""
    dashboard: bool = False
    """Serve a live page while it runs."""


class CompareSettings(_Trial):
    method: str = "dplot"
    """Not used here: --methods takes its place."""
    methods: Annotated[tuple[str, ...], NoDecode, _Names] = Field(min_length=1, max_length=100)
    """The table's rows: methods as for --method, with commas between. all is all of ours."""
    seeds: Annotated[tuple[_Seed, ...] | None, NoDecode, _Names] = Field(
        default=None, min_length=1, max_length=100
    )
    """One run for each of these, with commas between. By default, one with --seed."""
    out: Path
    """The folder for the tables, the plot and the runs. Runs that it holds are not repeated."""


class ConformSettings(_Cached, _Compute):
    method: str
    """The method to check, as for 'stream-tta run'."""
    bundle: str = "sample"
    """The bundle to check it on."""
    data: str = "sample"
    """Clean images that suit the bundle."""


class BenchSettings(_Cached, ModelSettings):
    data: str = "sample"
    """Clean images for the frames. Only live mode's speed depends on what they show."""
    rounds: int = Field(default=7, ge=1, le=1000)
    """Timed steps of each kind, after two to warm up."""
    sensor_rate: float = Field(default=5, gt=0)
    """Frames a second from one sensor."""


class DemoSettings(RunSettings):
    bundle: str = "sample"
    """A folder made by 'stream-tta prepare', its name in checkpoints/, its --model, or sample."""
    data: str = "sample"
    """The images, as for 'stream-tta run'."""
    per_segment: int | None = Field(default=400, ge=1)
    """Images for each corruption and severity."""
    out: Path = Path("runs/demo")
    """The folder for report.html, results.json, predictions.csv and the final snapshot."""


class ProduceSettings(RoleSettings, _Paced, StreamSettings):
    rate: float | None = Field(default=None, gt=0)
    """Frames a second, over all sensors. By default, as fast as they can be made."""
    bundle: str | None = None
    """Check the labels against this bundle's classes, and match the two by name."""
    resume: bool = False
    """Finish the replay that this name holds, if one was begun with the same settings."""

    @field_validator("rate")
    @classmethod
    def _one_pace(cls, rate: float | None, given: ValidationInfo) -> float | None:
        if rate and given.data.get("speed"):
            raise UsageError("--rate and --speed both set the pace. Give one.")
        return rate


class WorkerSettings(RedisSettings, MemberSettings, ModelSettings, _Shown):
    snapshot_interval: float = Field(default=10, ge=0)
    """Seconds between snapshots, and so the most work that a crash makes the worker repeat."""
    idle_timeout: float = Field(default=300, ge=0)
    """Seconds of silence after which a saved sensor leaves memory, until its next record."""
    start_afresh: bool = False
    """Where a snapshot does not fit these settings, go on with unadapted models."""


class EvaluateSettings(RedisSettings, MemberSettings):
    horizon: int = Field(default=100_000, ge=20_000)
    """Predictions in its partition after which a record stops waiting for its partner."""


class StatusSettings(_Gated, RedisSettings, KafkaSettings):
    pass


class DoctorSettings(RedisSettings, KafkaSettings):
    pass


class DashboardSettings(PageSettings, RedisSettings, KafkaSettings):
    pass


class ReportSettings(RedisSettings, KafkaSettings):
    kafka: str = "127.0.0.1:9092"
    """Not used here: all that a report shows is in Redis."""
    out: Path = Field(default=Path("report.html"), title="FILE.html")
    """The file to write."""


class TailSettings(KafkaSettings):
    follow: bool = False
    """Do not stop at the end of the topic, but wait for more."""


class SendSettings(KafkaSettings):
    partition: int | None = Field(default=None, ge=0)
    """The sensor's partition, if its frames are not placed by Kafka's default partitioner."""


class LabelsSettings(SendSettings):
    sensor: str | None = Field(default=None, min_length=1)
    """The sensor of the rows that name none."""
    bundle: str | None = None
    """Take truths as the names of this bundle's classes too, and check them."""


class ExportSettings(RedisSettings):
    sensor: str | None = None
    """Export this sensor alone."""
    out: Path | None = None
    """The folder to write to. By default, checkpoints/NAME."""
