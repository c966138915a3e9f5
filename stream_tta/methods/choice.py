"""What a METHOD argument stands for: NAME or python:MODULE:CLASS, then any +OPTION=VALUE."""

import inspect
import json
import re
from collections.abc import Iterable
from dataclasses import asdict, fields, replace
from typing import Any, NamedTuple, get_type_hints

from pydantic import TypeAdapter, ValidationError

from stream_tta.errors import UsageError, brief, reworded, unknown_name
from stream_tta.methods import METHODS
from stream_tta.methods.base import Method
from stream_tta.models.bundle import Bundle
from stream_tta.models.factories import import_from_user

MAX_LENGTH = 200


class Choice(NamedTuple):
    name: str
    """One spelling for all that mean the same: options in their own order, and no defaults."""
    kind: type[Method]
    settings: Any

    def build(self, bundle: Bundle, seed: int = 0, batch_size: int | None = None) -> Method:
        return self.kind(bundle, self.settings, seed, batch_size)


def find_method(spec: str) -> Choice:
    if len(spec) > MAX_LENGTH or not re.fullmatch(r"[\w.:=+ -]+", spec):
        raise UsageError(
            f"Cannot use the method {spec[:MAX_LENGTH]!r}. Give one, as NAME or NAME+OPTION=VALUE, "
            f"in up to {MAX_LENGTH} characters."
        )
    name, *options = (part.strip() for part in spec.split("+"))
    if name.startswith("python:"):
        kind = _users_method(name)
    elif (name := name.lower()) in METHODS:
        kind = METHODS[name]
    else:
        raise unknown_name("method", name, [*METHODS, "python:MODULE:CLASS"])
    values = _read_options(name, kind.settings, options)
    spelled = (f"+{key.replace('_', '-')}={_spell(value)}" for key, value in values.items())
    settings = replace(kind.settings, **values) if values else kind.settings
    return Choice(name + "".join(spelled), kind, settings)


def _users_method(spec: str) -> type[Method]:
    if not re.fullmatch(r"python:[\w.]+:[\w.]+", spec):
        raise UsageError(f"{spec} is incomplete. Give python:MODULE:CLASS.")
    try:
        kind = import_from_user(spec.removeprefix("python:"))
    except Exception as error:  # the user's code can raise anything
        raise UsageError(
            f"Cannot import {spec} ({type(error).__name__}: {brief(error)}). "
            "Its module must be installed, on PYTHONPATH or in this folder."
        ) from error
    if not (isinstance(kind, type) and issubclass(kind, Method)):
        raise UsageError(f"{spec} is no method. Make it a subclass of stream_tta.Method.")
    if fault := _fault_of(kind):
        raise UsageError(f"{spec} must {fault}.")
    return kind


def _fault_of(kind: type[Method]) -> str | None:
    """The mistakes that would otherwise show late, or never."""
    if inspect.isabstract(kind):
        return f"define {' and '.join(sorted(kind.__abstractmethods__))}"
    if kind.learns and kind.step is Method.step:
        return "define step, or set learns = False"
    if not inspect.ismethod(kind.prepare):
        return "make prepare a @classmethod"
    ours = {one.bundle_key(): one.prepare.__code__ for one in METHODS.values()} | {"classes": None}
    if ours.get(kind.bundle_key(), kind.prepare.__code__) is not kind.prepare.__code__:
        return f"have another name than {kind.bundle_key()}, under which the bundle holds ours"
    try:
        json.dumps(kind.settings and asdict(kind.settings))
    except TypeError:
        return "have as its settings an instance of a dataclass of numbers, flags and text"
    return None


def expand(names: Iterable[str]) -> list[str]:
    """A list of methods, in which all stands for ours."""
    return [one for name in names for one in (METHODS if name == "all" else [name])]


def _read_options(method: str, defaults: Any, options: list[str]) -> dict[str, Any]:
    """Those that differ from the defaults."""
    if not options:
        return {}
    if defaults is None:
        raise UsageError(f"{method} has no options. Leave out +{options[0]}.")
    known = [field.name for field in fields(defaults)]
    types, values = get_type_hints(type(defaults), include_extras=True), {}
    for option in options:
        given, _, text = (part.strip() for part in option.partition("="))
        if (key := given.replace("-", "_")) not in known:
            raise unknown_name(f"option of {method}", given, (k.replace("_", "-") for k in known))
        if key in values or not text:
            raise UsageError(f"Give the option {given} of {method} one value, as +{given}=VALUE.")
        try:
            values[key] = TypeAdapter(types[key]).validate_python(text)
        except ValidationError as error:
            cause = reworded(error.errors()[0]["msg"])
            raise UsageError(f"Cannot use {method}+{option}: {cause}.") from error
    return {k: values[k] for k in known if k in values and values[k] != getattr(defaults, k)}


def _spell(value: object) -> str:
    return ("on" if value else "off") if isinstance(value, bool) else str(value).replace("+", "")
