"""What programs can be written against, as plain values. It reads any release alike."""

import inspect
import sys
from typing import get_type_hints
from unittest import mock

import typer
from prometheus_client.parser import text_string_to_metric_families
from pydantic import BaseModel, SecretStr

import stream_tta
import stream_tta.cli

REQUIRED = "required"


def _shown(default):
    if isinstance(default, SecretStr):
        default = default.get_secret_value()
    return default.__name__ if callable(default) else repr(default)


def _parameters(function):
    return [
        [p.name, p.kind.name, REQUIRED if p.default is p.empty else _shown(p.default)]
        for p in inspect.signature(function).parameters.values()
    ]


def _fields(model):
    return {
        name: REQUIRED if field.is_required() else _shown(field.default)
        for name, field in model.model_fields.items()
    }


def python_names():
    """Each function's and method's parameters, and each settings or record class's fields."""
    signatures, fields, attributes = {}, {}, []
    for name in stream_tta.__all__:
        thing = getattr(stream_tta, name)
        if not inspect.isclass(thing):
            signatures[name] = _parameters(thing)
        elif issubclass(thing, BaseModel):
            fields[name] = _fields(thing)
        else:
            attributes.append(name)
            for member in vars(thing):
                if member != "__init__" and member.startswith("_"):
                    continue
                if callable(found := getattr(thing, member)):
                    signatures[f"{name}.{member}"] = _parameters(found)
                else:
                    attributes.append(f"{name}.{member}")
    return {"signatures": signatures, "fields": fields, "attributes": sorted(attributes)}


def _parser(*words):
    """The parser that the program builds for these words."""
    with (
        mock.patch.object(sys, "argv", ["stream-tta", *words]),
        mock.patch("signal.signal"),
        mock.patch("gc.set_threshold"),
        mock.patch.object(typer.Typer, "__call__", autospec=True, return_value=None) as call,
        mock.patch.object(sys, "exit"),
    ):
        stream_tta.cli.main()
    return typer.main.get_command(call.call_args.args[0])


def _flags(command):
    function = inspect.unwrap(command.callback)
    defaults = _fields(next(iter(get_type_hints(function).values())))
    return {
        spelling: [
            "switch" if getattr(parameter, "is_flag", False) else parameter.param_type_name,
            defaults.get(
                parameter.name, REQUIRED if parameter.required else _shown(parameter.default)
            ),
        ]
        for parameter in command.params
        for spelling in (*parameter.opts, *parameter.secondary_opts)
    }


def commands():
    """By command, each flag's or argument's kind and default."""
    found = {}
    for name in _parser().commands:
        command = _parser(name).commands[name]
        for word, one in getattr(command, "commands", {"": command}).items():
            found[f"{name} {word}".strip()] = _flags(one)
    return found


def metrics(text):
    """Each of our metrics' type and labels, from what /metrics returned."""
    return {
        family.name: [family.type, *sorted({n for one in family.samples for n in one.labels})]
        for family in text_string_to_metric_families(text)
        if family.name.startswith("stream_tta") and not family.name.endswith("_created")
    }
