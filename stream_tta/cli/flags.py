"""Flags from a settings class, so that each setting is defined in one place."""

from inspect import Parameter
from typing import Annotated

import typer
from pydantic import SecretStr
from pydantic.fields import FieldInfo

from stream_tta.settings import Settings, flag

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]

_PLACEHOLDERS = {
    "config": "FILE",
    "weights": "FILE",
    "out": "DIR",
    "cache": "DIR",
    "clean": "DATA",
    "from_": "TIME",
    "fail_above": "PERCENT",
    "methods": "A,B,C",
    "seeds": "N,N,N",
    "model": "SPEC",
    "source": "DATA",
    "kafka": "HOST:PORT",
    "redis": "URL",
    "mean": "R,G,B",
    "std": "R,G,B",
    "snapshot_interval": "SECONDS",
    "update_interval": "SECONDS",
    "idle_timeout": "SECONDS",
    "session_timeout": "SECONDS",
    "stall_timeout": "SECONDS",
    "security_protocol": "PROTOCOL",
    "sasl_mechanism": "MECHANISM",
}
_FIRST = (
    "model",
    "weights",
    "source",
    "bundle",
    "data",
    "scenario",
    "methods",
    "out",
    "kafka",
    "redis",
    "name",
)


def flags_of(settings: type[Settings]) -> list[Parameter]:
    """Typer's parameters. Each is None unless given, and is parsed by the settings class."""
    fields = settings.model_fields
    names = dict.fromkeys([*(name for name in _FIRST if name in fields), *reversed(fields)])
    return [
        Parameter(
            name, Parameter.KEYWORD_ONLY, default=None, annotation=_option(name, fields[name])
        )
        for name in names
    ]


def _option(name: str, field: FieldInfo) -> object:
    default = field.default
    if isinstance(default, SecretStr):
        default = default.get_secret_value()
    if field.annotation is bool:
        names = f"{flag(name)}/{flag('no_' + name)}" if default else flag(name)
        return Annotated[
            bool | None, typer.Option(names, help=field.description, show_default=False)
        ]
    note = (
        " Required." if field.is_required() else "" if default is None else f" Default: {default}."
    )
    numeric = field.annotation in (int, float, int | None, float | None)
    option = typer.Option(
        flag(name),
        help=f"{field.description}{note}",
        metavar=field.title
        or _PLACEHOLDERS.get(name, "N" if numeric else name.rpartition("_")[2].upper()),
        show_default=False,
    )
    return Annotated[str | None, option]
