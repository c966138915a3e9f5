"""The command line. Each command's module parses, calls and prints.

Only the command that is given is imported, and it imports the pipeline only when it runs, so that
--help waits neither for torch nor for the settings.
"""

import sys
from importlib import import_module
from typing import Annotated

import typer

from stream_tta.cli.program import as_command, execute, new_app

COMMANDS = {
    "demo": "Watch DPLOT repair a small model on the built-in sample. Nothing is downloaded.",
    "prepare": "Make a bundle from a model: select its blocks, and warm it up.",
    "preview": "Draw a scenario: frames over time, with the severity curves.",
    "run": "Replay a scenario through a model, with no servers.",
    "compare": "Run several methods and seeds on identical frames.",
    "conform": "Check that a method can be saved, reset and repeated.",
    "bench": "Time DPLOT's step, and count the sensors this machine carries.",
    "produce": "Replay a scenario into Kafka, as frames and labels.",
    "worker": "Answer frames from Kafka, with a model for each sensor.",
    "evaluate": "Join predictions to labels, and keep the errors in Redis.",
    "labels": "Send labels from a CSV file to the evaluator. A frame's latest label counts.",
    "status": "Print a pipeline's error so far, by domain.",
    "dashboard": "Serve a live page of a pipeline's error and its sensors.",
    "report": "Write a pipeline's dashboard as one HTML file.",
    "tail": "Print a topic's committed records as JSON lines.",
    "doctor": "Check that Kafka and Redis will serve a pipeline.",
}
"""Each is the function of its name, in the module of its name."""
GROUPS = {
    "snapshots": "List and export the workers' snapshots.",
    "sensor": "Freeze, resume, reset or roll back one sensor's model.",
}
"""Each is the `COMMANDS` of the module of its name."""


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("stream-tta", version("stream-tta"))
        raise typer.Exit


_VERSION = typer.Option("--version", help="Print the version and exit.", callback=_print_version)


def _options(_: Annotated[bool, _VERSION] = False) -> None:
    pass


def main() -> None:
    app = new_app("Keep an image classifier accurate while its sensors degrade, without labels.")
    app.callback()(_options)
    given = next((word for word in sys.argv[1:] if not word.startswith("-")), None)
    for name, about in (COMMANDS | GROUPS).items():
        if name != given:
            app.command(name, help=about)(lambda: None)  # only to be listed
            continue
        module = import_module(f"{__name__}.{name}")
        if name in COMMANDS:
            app.command(name, help=about)(as_command(getattr(module, name)))
            continue
        app.add_typer(group := new_app(about), name=name)
        for word, function in module.COMMANDS.items():
            group.command(word)(as_command(function))
    execute(app)
