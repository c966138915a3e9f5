"""The command line. It imports only the command that is given."""

import sys
from typing import Annotated

import typer

from stream_tta.cli.program import as_command, execute, new_app
from stream_tta.commands import COMMANDS, load_command

_VERSION = typer.Option("--version", help="Print the version and exit.")


def _options(*, version: Annotated[bool, _VERSION] = False) -> None:
    if version:
        from importlib import metadata

        print("stream-tta", metadata.version("stream-tta"))
        raise typer.Exit


def main() -> None:
    app = new_app("Keep an image classifier accurate while its sensors degrade, without labels.")
    app.callback(invoke_without_command=True)(_options)
    given = next((word for word in sys.argv[1:] if not word.startswith("-")), None)
    for name, about in COMMANDS.items():
        if name != given:
            app.command(name, help=about)(lambda: None)  # only to be listed
        elif callable(found := load_command(name).main):
            app.command(name, help=about)(as_command(found))
        else:
            app.add_typer(group := new_app(about), name=name)
            for word, function in found.items():
                group.command(word)(as_command(function))
    execute(app)
