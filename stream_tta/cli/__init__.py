"""The command line. Each command's module parses, calls and prints.

They import the pipeline only when they run, so that --help does not wait for torch.
"""

from stream_tta.cli import (
    compare,
    conform,
    doctor,
    evaluate,
    labels,
    prepare,
    preview,
    produce,
    run,
    sensor,
    snapshots,
    status,
    tail,
    worker,
)
from stream_tta.cli.program import as_command, execute, new_app


def main() -> None:
    app = new_app("Keep an image classifier accurate while its sensors degrade, without labels.")
    for command in (
        run.demo,
        prepare.prepare,
        preview.preview,
        run.run,
        compare.compare,
        conform.conform,
        produce.produce,
        worker.worker,
        evaluate.evaluate,
        labels.labels,
        status.status,
        tail.tail,
        doctor.doctor,
    ):
        app.command()(as_command(command))
    group = new_app("List and export the workers' snapshots.")
    group.command("list")(as_command(snapshots.show))
    group.command("export")(as_command(snapshots.export))
    app.add_typer(group, name="snapshots")
    group = new_app("Freeze, resume, reset or roll back one sensor's model.")
    for action in sensor.ACTIONS:
        group.command(action)(as_command(sensor.command_for(action)))
    app.add_typer(group, name="sensor")
    execute(app)
