from collections.abc import Callable
from typing import Annotated

import typer

from stream_tta.settings.servers import SendSettings
from stream_tta.transport.records import Action

SensorName = Annotated[str, typer.Argument(metavar="SENSOR", help="The sensor: its records' key.")]

ACTIONS: dict[Action, str] = {
    "freeze": "Pause a sensor: it stops adapting, and goes on answering.",
    "resume": "Let a paused sensor adapt again.",
    "reset": "Give a sensor the bundle's model again.",
    "rollback": "Return a sensor to the last healthy state before its present one.",
}


def command_for(action: Action) -> Callable[..., None]:
    def send(settings: SendSettings, *, sensor: SensorName) -> None:
        from stream_tta.producer.by_hand import send_command

        send_command(settings, sensor, action)
        print(
            f"Sent {action} to {sensor!r}. It follows the frames sent so far, "
            f"and the worker confirms it in {settings.name}.events."
        )

    send.__doc__ = ACTIONS[action]
    return send


main = {action: command_for(action) for action in ACTIONS}
