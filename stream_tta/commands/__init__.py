"""The commands: each is the module of its name, with its settings, its function and its `main`.

`main` takes the settings, calls and prints. For a group of commands it is a dict of such functions.
A module imports torch or a client only when it runs, so that neither --help nor a settings file,
which may hold any command's keys, waits for them.

To add one, write such a module, as short as preview.py if you can, and list it in `COMMANDS`. Each
field of its settings becomes a flag, a variable and a key, and its docstring the help and a row of
the manual, which `make docs` writes. Keyword-only parameters of `main` become arguments. What is
listed in the package's __init__.pyi is public for good.
"""

from importlib import import_module
from types import ModuleType
from typing import Annotated

import typer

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
    "serve": "Answer images that are posted over HTTP, alone or in front of a pipeline.",
    "evaluate": "Join predictions to labels, keep the errors in Redis, and raise alerts.",
    "labels": "Send labels from a CSV file to the evaluator. A frame's latest label counts.",
    "review": "Write a fair sample of recent frames, with a table in which to label them.",
    "status": "Print a pipeline's alerts, and its error by domain and sensor.",
    "dashboard": "Serve a live page of a pipeline's error and its sensors.",
    "report": "Write a pipeline's dashboard as one HTML file.",
    "tail": "Print a topic's committed records as JSON lines.",
    "schemas": "Write a JSON Schema for each kind of record.",
    "doctor": "Check that Kafka and Redis will serve a pipeline.",
    "snapshots": "List and export the workers' snapshots.",
    "sensor": "Freeze, resume, reset, roll back, rename or retire a sensor.",
}

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def load_command(name: str) -> ModuleType:
    return import_module(f"{__name__}.{name}")
