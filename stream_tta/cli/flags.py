"""Flags from a settings class, so that each setting is defined in one place."""

from inspect import Parameter
from typing import Annotated

import typer
from pydantic import SecretStr
from pydantic.fields import FieldInfo

from stream_tta.settings import Settings, flag

_PLACEHOLDERS = {
    **dict.fromkeys(("config", "weights"), "FILE"),
    **dict.fromkeys(("out", "cache"), "DIR"),
    **dict.fromkeys(("clean", "source"), "DATA"),
    **dict.fromkeys(("mean", "std"), "R,G,B"),
    **dict.fromkeys(("interval", "timeout"), "SECONDS"),
    "from": "TIME",
    "above": "PERCENT",
    "methods": "A,B,C",
    "seeds": "N,N,N",
    "model": "SPEC",
    "kafka": "HOST:PORT",
    "redis": "URL",
}
"""By a flag's last word. A field's title overrides it."""
_INPUTS = (
    "model",
    "weights",
    "source",
    "bundle",
    "footage",
    "labels",
    "data",
    "scenario",
    "methods",
)
_NEGATED = ("class_prior",)
"""Switches that are off by default, and have a --no- flag too."""
_FIRST = (*_INPUTS, "out", "kafka", "redis", "name")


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
        negated = default or name in _NEGATED
        names = f"{flag(name)}/{flag('no_' + name)}" if negated else flag(name)
        switch = typer.Option(names, help=field.description, show_default=False)
        return Annotated[bool | None, switch]
    note = " Required." if field.is_required() else f" Default: {default}."
    note = "" if default in (None, "") else note
    numeric = field.annotation in (int, float, int | None, float | None)
    word = flag(name).rpartition("-")[2]
    option = typer.Option(
        flag(name),
        help=f"{field.description}{note}",
        metavar=field.title or _PLACEHOLDERS.get(word, "N" if numeric else word.upper()),
        show_default=False,
    )
    if field.annotation == list[str] | None:  # which makes the flag repeatable
        return Annotated[list[str] | None, option]
    return Annotated[str | None, option]
