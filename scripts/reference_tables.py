"""Writes the manual's tables of settings and of records' fields, and schemas/: `make docs`."""

from collections.abc import Iterator
from typing import get_type_hints

from pydantic import SecretStr
from pydantic.fields import FieldInfo

from manual_tables import ROOT, markdown, write_table
from stream_tta.commands import COMMANDS, load_command, schemas
from stream_tta.settings import Settings, flag
from stream_tta.transport.schemas import all_schemas

_LISTED = [name for name in COMMANDS if name != "demo"]
"""That is `run` with other defaults."""


def settings_of(command: str) -> Iterator[type[Settings]]:
    main = load_command(command).main
    for function in main.values() if isinstance(main, dict) else [main]:
        yield next(iter(get_type_hints(function).values()))


def settings_table() -> str:
    """Settings stand together if the same commands take them."""
    takers: dict[tuple[str, str], dict[str, None]] = {}
    for command in _LISTED:
        for settings in settings_of(command):
            for name, field in settings.model_fields.items():
                takers.setdefault(_setting(name, field), {})[command] = None
    groups: dict[tuple[str, ...], list[tuple[str, str]]] = {}
    for row, commands in takers.items():
        groups.setdefault(tuple(commands), []).append(row)
    rows: list[tuple[str, str]] = []
    for own in sorted(groups, key=lambda own: (-len(own), _LISTED.index(own[0]))):
        title = "Every command" if len(own) == len(_LISTED) else ", ".join(own)
        rows += [("", f"**{title}**"), *groups[own]]
    return markdown(["Setting", "Meaning"], rows)


def _setting(name: str, field: FieldInfo) -> tuple[str, str]:
    default = field.default
    if isinstance(default, SecretStr):
        default = default.get_secret_value()
    if field.annotation is bool:
        given = f"{flag(name)}/{flag(f'no_{name}')}" if default else flag(name)
    else:
        given = flag(name) + ("" if field.is_required() or default in (None, "") else f"={default}")
    return f"`{given}`", _one_line(field.description or "")


def records_table() -> str:
    """A field with no description shares the row of the next."""
    rows = []
    for kind, schema in all_schemas().items():
        rows.append((f"**`{kind}`**", f"**{_one_line(schema['description'])}**"))
        names = []
        for name, field in schema["properties"].items():
            if name not in ("version", "kind"):
                names.append(f"`{name}`" + r"\*" * (name in schema["required"]))
            if "description" in field:
                rows.append((", ".join(names), _one_line(field["description"])))
                names = []
        if names:
            raise ValueError(f"{kind} has no description of {', '.join(names)}.")
    return markdown(["Kind, and its fields", "Meaning"], rows)


def _one_line(text: str) -> str:
    return " ".join(text.split())


TABLES = {"settings": settings_table, "records": records_table}

if __name__ == "__main__":
    for table, make in TABLES.items():
        write_table(table, make())
    schemas.main(schemas.SchemasSettings(out=ROOT / "schemas"))
