"""The command line. Each command's module parses, calls and prints.

They import the pipeline only when they run, so that --help does not wait for torch.
"""

from stream_tta.cli import evaluate, prepare, produce, run, status, worker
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
    ):
        app.command()(as_command(command))
    execute(app)
