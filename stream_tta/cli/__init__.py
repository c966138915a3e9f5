"""The command line. Each command's module parses, calls and prints.

They import the pipeline only when they run, so that --help does not wait for torch.
"""

from stream_tta.cli import doctor, evaluate, prepare, produce, run, snapshots, status, tail, worker
from stream_tta.cli.program import as_command, execute, new_app


def main() -> None:
    app = new_app("Keep an image classifier accurate while its sensors degrade, without labels.")
    for command in (
        run.demo,
        prepare.prepare,
        run.run,
        produce.produce,
        worker.worker,
        evaluate.evaluate,
        status.status,
        tail.tail,
        doctor.doctor,
    ):
        app.command()(as_command(command))
    group = new_app("List and export the workers' snapshots.")
    group.command("list")(as_command(snapshots.show))
    group.command("export")(as_command(snapshots.export))
    app.add_typer(group, name="snapshots")
    execute(app)
