from collections.abc import Callable
from typing import Annotated

import typer

from stream_tta.settings import SendSettings
from stream_tta.transport.records import Action

SensorName = Annotated[str, typer.Argument(metavar="SENSOR", help="The sensor: its records' key.")]

ACTIONS: dict[Action, str] = {
    "freeze": "Stop a sensor's model from adapting. It goes on answering.",
    "resume": "Let a frozen sensor adapt again.",
    "reset": "Give a sensor the bundle's model again.",
    "rollback": "Return a sensor to the last healthy state before its present one.",
}


def command_for(action: Action) -> Callable[..., None]:
    def order(settings: SendSettings, *, sensor: SensorName) -> None:
        from stream_tta.pipeline.send import send_command

        send_command(settings, sensor, action)
        print(
            f"Sent {action} to {sensor!r}. It follows the frames sent so far, "
            f"and the worker confirms it in {settings.name}.events."
        )

    order.__doc__ = ACTIONS[action]
    return order


COMMANDS = {action: command_for(action) for action in ACTIONS}
