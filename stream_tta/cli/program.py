"""What makes a function of settings a program: flags, logging and the exit status."""

import gc
import inspect
import os
import signal
import sys
from collections.abc import Callable
from functools import wraps
from typing import Any, NoReturn, get_type_hints

import typer

from stream_tta.cli.logs import log_as_json, say_error, set_up_logging
from stream_tta.errors import CheckFailedError, StoreError, UsageError, brief
from stream_tta.transport.log import LogError


def launch(function: Callable[[Any], object]) -> NoReturn:
    """Run a function as this process's program, and exit.

    Its first parameter is annotated with a settings class, and is filled from the command line,
    the environment and the settings file, as for the commands of `stream-tta`.
    """
    app = new_app(None)
    app.command()(as_command(function))
    execute(app)


def new_app(about: str | None) -> typer.Typer:
    return typer.Typer(
        help=about,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )


def as_command(function: Callable[..., object]) -> Callable[..., None]:
    """The first parameter's settings become flags. So do keyword-only parameters."""
    from stream_tta.cli.flags import flags_of  # which would keep --help waiting for pydantic

    first, *others = inspect.signature(function).parameters.values()
    settings = get_type_hints(function)[first.name]
    extras = [parameter for parameter in others if parameter.kind is parameter.KEYWORD_ONLY]

    @wraps(function)
    def command(**flags: object) -> None:
        own = {parameter.name: flags.pop(parameter.name) for parameter in extras}
        if (flags["log_format"] or os.environ.get("STREAM_TTA_LOG_FORMAT")) == "json":
            log_as_json()  # already, for a mistake in the settings
        given = settings(**{k: v for k, v in flags.items() if v is not None})
        if given.log_format == "json":
            log_as_json()
        function(given, **own)

    parameters = [*flags_of(settings), *extras]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


def execute(app: typer.Typer) -> NoReturn:
    """Exit with 0 when done, 2 for the user's mistake, and 1 for anything else."""
    set_up_logging()
    gc.set_threshold(20_000)  # neither torch's import nor a poll's records are garbage to look for
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that scratch files are removed
    try:
        interrupted = app(sys.argv[1:] or _default_arguments(app), standalone_mode=False)
    except UsageError as error:
        _fail(2, str(error))
    except typer.TyperException as error:
        _fail(2, f"{error.format_message().rstrip('.')}. See --help.".replace("?.", "?"))
    except LogError as error:
        _fail(1, f"Kafka failed: {error}.")
    except (StoreError, CheckFailedError) as error:
        _fail(1, f"{error}.")
    except OSError as error:  # such as a full disk, which any write can meet
        _fail(1, f"{brief(error)}{f': {error.filename}' if error.filename else ''}.")
    if interrupted:
        _fail(1, "Interrupted.")
    sys.exit(0)


def _default_arguments(app: typer.Typer) -> list[str]:
    return ["--help"] if len(app.registered_commands) > 1 else []


def _fail(status: int, message: str) -> NoReturn:
    say_error(" ".join(message.splitlines()))
    sys.exit(status)
