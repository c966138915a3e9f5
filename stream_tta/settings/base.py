"""How settings are read from arguments, variables and a file, and how a mistake is named."""

import shlex
import tomllib
from keyword import iskeyword
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import ModelWrapValidatorHandler, SecretStr, ValidationError, model_validator
from pydantic_settings import BaseSettings, InitSettingsSource, SettingsConfigDict
from pydantic_settings import PydanticBaseSettingsSource as Source

from stream_tta.errors import UsageError, brief, reworded, unknown_name

MAX_CONFIG_BYTES = 2**20

_SECRETS = ("footage", "redis", "sasl_password", "ssl_password", "token", "webhook")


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
    log_format: Literal["text", "json"] = "text"
    """text, or json for one object a line."""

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
        cause = reworded(first["msg"])
        given = "" if name in _SECRETS or "@" in str(first["input"]) else f" {first['input']!r}"
        raise UsageError(f"Cannot use {flag(name)}{given}: {cause}.")


def as_command(name: str, settings: Settings, **instead: object) -> str:
    """The command line that gives these settings, with no secret and no need of a settings file."""
    words = ["stream-tta", name]
    for key, field in reversed(type(settings).model_fields.items()):
        value = instead.get(key, getattr(settings, key))
        unusual = key in settings.model_fields_set or value != field.default
        if value is None or key == "config" or isinstance(value, SecretStr):
            continue
        if isinstance(value, bool):
            words += [as_flag(key, value, None)] * (value != field.default)
        elif isinstance(value, list):
            words += (word for one in value for word in (flag(key), str(one)))
        elif unusual:
            words += (
                flag(key),
                ",".join(map(str, value)) if isinstance(value, tuple) else str(value),
            )
    return shlex.join(words)


def _fields_below(settings: type[Settings]) -> set[str]:
    return set(settings.model_fields).union(*map(_fields_below, settings.__subclasses__()))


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
    from stream_tta.commands import COMMANDS, load_command

    for command in COMMANDS:  # each declares its own settings
        load_command(command)
    known = sorted(_fields_below(Settings) - {"config"})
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
