"""Every command's settings. Each field is also a flag, a variable and a key in a TOML file."""

import re
import tomllib
from keyword import iskeyword
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AliasChoices,
    BeforeValidator,
    Field,
    ModelWrapValidatorHandler,
    PositiveFloat,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, InitSettingsSource, NoDecode, SettingsConfigDict
from pydantic_settings import PydanticBaseSettingsSource as Source

from stream_tta.durations import parse_duration
from stream_tta.errors import UsageError, brief, unknown_name

MAX_SENSORS = 1000
"""In one replay, and in one partition."""
MAX_WINDOWS = 2000
"""Of simulated time, for one sensor."""
MAX_CONFIG_BYTES = 2**20

_SECRETS = ("redis", "sasl_password", "ssl_password")
_Channels = BeforeValidator(lambda v: re.findall(r"[^\s,()\[\]]+", v) if isinstance(v, str) else v)
_Names = BeforeValidator(
    lambda v: v if isinstance(v, list | tuple | None) else re.split(r"\s*,\s*", str(v).strip(" ,"))
)
_PerCent = Annotated[float, Field(ge=0, le=100)]
_Seed = Annotated[int, Field(ge=0, lt=2**32)]


def flag(field: str) -> str:
    return "--" + field.rstrip("_").replace("_", "-")


def as_flag(field: str, value: object, wanted: object) -> str:
    """How a setting was given, for a message that says that it is not as wanted."""
    if isinstance(value, bool):
        return flag(field if value else f"no_{field}")
    if value is None:
        return f"no {flag(field)}"
    return f"{flag(field)} {value}" + ("" if wanted is None else f" (not {wanted})")


class Settings(BaseSettings):
    """Arguments win over STREAM_TTA_* variables, and those over the file."""

    model_config = SettingsConfigDict(
        env_prefix="STREAM_TTA_",
        env_ignore_empty=True,
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
    )

    config: Path | None = None
    """A TOML file of settings. Flags and STREAM_TTA_* variables win over it."""

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: Source,
        env_settings: Source,
        dotenv_settings: Source,
        file_secret_settings: Source,
    ) -> tuple[Source, ...]:
        path = (env_settings() | init_settings()).get("config")
        values = _read_config(Path(path).expanduser()) if path else {}
        own = {key: value for key, value in values.items() if key in cls.model_fields}
        return init_settings, env_settings, InitSettingsSource(settings_cls, own)

    @model_validator(mode="wrap")
    @classmethod
    def _name_the_mistake(cls, values: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        try:
            return validate(values)
        except ValidationError as error:
            first = error.errors()[0]
        name = str(first["loc"][0]).replace("STREAM_TTA_FROM", "from_")
        if first["type"] == "extra_forbidden":
            raise unknown_name("setting", name, cls.model_fields)
        if first["type"] == "missing" and len(first["loc"]) == 1:
            raise UsageError(f"{flag(name)} is required: {cls.model_fields[name].description}")
        cause = first["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        given = "" if name in _SECRETS or "@" in str(first["input"]) else f" {first['input']!r}"
        raise UsageError(f"Cannot use {flag(name)}{given}: {cause}.")


class _Seeded(Settings):
    seed: _Seed = 0
    """Seed of all that is random."""


class _Compute(_Seeded):
    device: str = "auto"
    """auto (a GPU where there is one), cpu, cuda or cuda:N."""
    threads: int | None = Field(default=None, ge=1, le=1024)
    """CPU threads, by default one for each core. Runs repeat bit for bit on the same number."""


class _Cached(Settings):
    cache: Path | None = None
    """The folder for what is downloaded. By default, stream-tta in the user's cache folder."""


class StreamSettings(_Cached, _Seeded):
    data: str = Field(min_length=1)
    """sample, cifar10-c, cifar100-c, imagenet-c, such an archive's folder, an .npz file, or a
    folder of class folders."""
    scenario: str = "continual"
    """continual, gradual, correlated, mixed, recurring, reset-each-shift, or a TOML file."""
    from_: str | None = Field(
        default=None, validation_alias=AliasChoices("from_", "STREAM_TTA_FROM")
    )
    """Start at this simulated time, such as 11d."""
    per_segment: int | None = Field(default=None, ge=1)
    """Images for each corruption and severity. By default, all."""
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


class PreviewSettings(StreamSettings):
    out: Path
    """The PNG file to write."""


class ModelSettings(_Compute):
    bundle: str = Field(min_length=1)
    """A folder made by 'stream-tta prepare', its name in checkpoints/, or sample."""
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

    @field_validator("window")
    @classmethod
    def _not_live(cls, window: int | None, given: ValidationInfo) -> int | None:
        if window and given.data.get("mode") == "live":
            raise UsageError("--window is a protocol of batch mode. Leave out it or --mode live.")
        return window

    @field_validator("shadow")
    @classmethod
    def _needs_frozen(cls, shadow: bool, given: ValidationInfo) -> bool:
        if shadow and given.data.get("frozen") is False:
            raise UsageError("--shadow publishes the frozen model's answer. Leave out --no-frozen.")
        return shadow


class _Named(Settings):
    name: str
    """The pipeline's name, with which its topics and Redis keys begin."""

    @field_validator("name")
    @classmethod
    def _topic_name(cls, name: str) -> str:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,199}", name):
            raise ValueError(
                "use up to 200 letters, digits, '.', '_' and '-', a letter or digit first"
            )
        return name


class KafkaSettings(_Named):
    kafka: str = "127.0.0.1:9092"
    """The Kafka brokers, as HOST:PORT, with commas between several."""
    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    """PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL."""
    sasl_mechanism: Literal["SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN"] = "SCRAM-SHA-512"
    """SCRAM-SHA-512, SCRAM-SHA-256 or PLAIN."""
    sasl_username: str | None = None
    """The user to log in to Kafka as."""
    sasl_password: SecretStr | None = None
    """That user's password. Prefer STREAM_TTA_SASL_PASSWORD: other users can see flags."""
    ssl_cafile: Path | None = None
    """The CA that signed the brokers' certificates, as PEM. By default, the system's CAs."""
    ssl_certfile: Path | None = None
    """A client certificate, as PEM, for brokers that ask for one."""
    ssl_keyfile: Path | None = None
    """Its key, if that is a file of its own."""
    ssl_password: SecretStr | None = None
    """The key's password, if it has one."""

    @field_validator("kafka")
    @classmethod
    def _brokers(cls, kafka: str) -> str:
        brokers = [broker.strip() for broker in kafka.split(",")]
        for broker in brokers:
            match = re.fullmatch(r"(?:[\w.-]+|\[[0-9a-fA-F:]+\]):([0-9]{1,5})", broker)
            if not (match and 0 < int(match[1]) < 2**16):
                raise ValueError("give HOST:PORT, such as 127.0.0.1:9092")
        return ",".join(brokers)

    @field_validator("security_protocol", "sasl_mechanism", mode="before")
    @classmethod
    def _upper_case(cls, value: object) -> object:
        return value.upper() if isinstance(value, str) else value

    @property
    def uses_tls(self) -> bool:
        return self.security_protocol.endswith("SSL")

    @property
    def uses_sasl(self) -> bool:
        return self.security_protocol.startswith("SASL")

    def model_post_init(self, context: Any) -> None:
        """A credential that the protocol would ignore is a mistake, and so is one that it lacks."""
        protocol = f"--security-protocol {self.security_protocol}"
        for name in ("sasl_username", "sasl_password"):
            if self.uses_sasl and getattr(self, name) is None:
                raise UsageError(f"{protocol} needs {flag(name)}, or STREAM_TTA_{name.upper()}.")
            if not self.uses_sasl and getattr(self, name) is not None:
                raise UsageError(f"{protocol} has no use for {flag(name)}. Set it to SASL_SSL.")
        if self.ssl_keyfile is not None and self.ssl_certfile is None:
            raise UsageError("--ssl-keyfile is the key of a certificate. Give --ssl-certfile too.")
        for name in ("ssl_cafile", "ssl_certfile", "ssl_keyfile"):
            if not self.uses_tls and getattr(self, name) is not None:
                raise UsageError(
                    f"{protocol} has no use for {flag(name)}. Set it to SSL or SASL_SSL."
                )


class _Role(KafkaSettings):
    partitions: int = Field(default=6, ge=1, le=1000)
    """Partitions of each topic, if this role is the one to create them."""


class _Member(_Role):
    session_timeout: float = Field(default=10, ge=1, le=300)
    """Seconds until a dead process's partitions move on. Most brokers want 6 or more."""


class RedisSettings(_Named):
    redis: SecretStr = SecretStr("redis://127.0.0.1:6379")
    """The Redis server's URL."""


class PrepareSettings(_Cached, _Compute):
    model: str
    """timm:NAME, torchvision:NAME, robustbench:DATASET/NAME, python:MODULE:FACTORY, or
    cifar-resnet20 (any depth 6n+2)."""
    weights: Path | None = None
    """The model's checkpoint: a PyTorch or .safetensors file. By default, the model's own."""
    trust_pickle: bool = False
    """Load a checkpoint that safe loading refuses. This lets the file run code."""
    source: str | None = Field(default=None, min_length=1)
    """Clean, labelled training images, for the methods to prepare on: a path, cifar10 or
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


class RunSettings(_Gated, _Paced, _Trial):
    out: Path
    """The folder for results.json, predictions.csv and the final snapshot."""


class CompareSettings(_Trial):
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


class DemoSettings(RunSettings):
    bundle: str = "sample"
    """A folder made by 'stream-tta prepare', its name in checkpoints/, or sample."""
    data: str = "sample"
    """The images, as for 'stream-tta run'."""
    per_segment: int | None = Field(default=400, ge=1)
    """Images for each corruption and severity."""
    out: Path = Path("runs/demo")
    """The folder for results.json, predictions.csv and the final snapshot."""


class ProduceSettings(_Role, _Paced, StreamSettings):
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


class WorkerSettings(RedisSettings, _Member, ModelSettings):
    snapshot_interval: float = Field(default=10, ge=0)
    """Seconds between snapshots, and so the most work that a crash makes the worker repeat."""
    idle_timeout: float = Field(default=300, ge=0)
    """Seconds of silence after which a saved sensor leaves memory, until its next record."""
    start_afresh: bool = False
    """Where a snapshot does not fit these settings, go on with unadapted models."""


class EvaluateSettings(RedisSettings, _Member):
    horizon: int = Field(default=100_000, ge=20_000)
    """Predictions in its partition after which a record stops waiting for its partner."""


class StatusSettings(_Gated, RedisSettings, KafkaSettings):
    pass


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


def _read_config(path: Path) -> dict[str, Any]:
    """A file's settings. One file may serve all commands, so any command's keys are valid."""
    try:
        if path.stat().st_size > MAX_CONFIG_BYTES:
            raise ValueError(f"it is over {MAX_CONFIG_BYTES >> 20} MiB")
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(
            f"Cannot read {path}: {brief(error)}. Give --config a TOML file in UTF-8."
        ) from error
    commands = (
        PrepareSettings,
        RunSettings,
        CompareSettings,
        ProduceSettings,
        WorkerSettings,
        EvaluateSettings,
        TailSettings,
        LabelsSettings,
        ExportSettings,
    )
    known = sorted({name for command in commands for name in command.model_fields} - {"config"})
    values = {}
    for key, value in content.items():
        name = key.lower().replace("-", "_") + "_" * iskeyword(key.lower())
        if isinstance(value, dict):
            raise UsageError(f"{path} has the table [{key}]. Put every setting at the top level.")
        if name not in known:
            raise UsageError(f"{path}: {unknown_name('setting', key, known)}")
        if name in values:
            raise UsageError(f"{path} sets {name} twice. Keep one.")
        values[name] = value
    return values
