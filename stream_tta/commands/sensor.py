from collections.abc import Callable
from typing import Annotated

import typer
from pydantic import Field

from stream_tta.settings.servers import SendSettings
from stream_tta.transport.records import Action

Sensors = Annotated[list[str], typer.Argument(metavar="SENSOR...", help="Their records' keys.")]
Old = Annotated[str, typer.Argument(metavar="OLD", help="The sensor's name until now.")]
New = Annotated[str, typer.Argument(metavar="NEW", help="The key that its frames will have.")]

ACTIONS: dict[Action, str] = {
    "freeze": "Pause a sensor: it stops adapting, and goes on answering.",
    "resume": "Let a paused sensor adapt again.",
    "reset": "Give a sensor the bundle's model again.",
    "rollback": "Return a sensor to the last healthy state before its present one.",
    "retire": "Answer a sensor's waiting frames, delete its model, and free its place.",
}


class RenameSettings(SendSettings):
    partition: int | None = Field(default=None, ge=0)
    """The new name's partition. By default, where the other sensors' partitioner puts it."""
    replace: bool = False
    """If the new name has sent frames already, replace its model."""


def command_for(action: Action) -> Callable[..., None]:
    def send(settings: SendSettings, *, sensor: Sensors) -> None:
        from stream_tta.producer.by_hand import send_command

        send_command(settings, names := list(dict.fromkeys(sensor)), action)
        whom = repr(names[0]) if len(names) == 1 else f"{len(names):,} sensors"
        print(
            f"Sent {action} to {whom}. It follows the frames sent so far, "
            f"and the worker confirms it in {settings.name}.events."
        )

    send.__doc__ = ACTIONS[action]
    return send


def rename(settings: RenameSettings, *, old: Old, new: New) -> None:
    """Give a sensor another name, and keep its model. A worker must be running."""
    from stream_tta.producer import renaming

    partition = renaming.rename(settings, old, new, replace=settings.replace)
    print(f"{old!r} is retired. Frames of {new!r}, in partition {partition}, now get its model.")


main: dict[str, Callable[..., None]] = {action: command_for(action) for action in ACTIONS}
main["rename"] = rename
