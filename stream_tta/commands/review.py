import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import Field

from stream_tta.errors import UsageError, nearest_name
from stream_tta.files import staged_folder
from stream_tta.images import Pixels
from stream_tta.prediction import Prediction
from stream_tta.settings import KafkaSettings
from stream_tta.settings.common import Decoded, Seeded
from stream_tta.transport.log import Topic

_LEAST_SIDE = 1024
"""A larger JPEG is decoded smaller, but not below this."""


class ReviewSettings(Decoded, Seeded, KafkaSettings):
    name: str = ""
    """The pipeline whose latest frames are drawn."""
    run: Path | None = Field(default=None, title="DIR")
    """Or the folder of a run on footage, which must be where it was."""
    out: Path
    """A new folder, for the pictures and labels.csv."""
    count: int = Field(default=200, ge=2, le=10_000)
    """Frames to draw."""
    last: int = Field(default=10_000, ge=1, le=100_000)
    """Draw among the latest so many predictions of each partition."""
    sensor: str | None = Field(default=None, min_length=1)
    """Draw this sensor's frames alone."""
    bundle: str | None = None
    """List this bundle's classes in classes.txt, for whoever labels."""

    def model_post_init(self, context: Any) -> None:
        super().model_post_init(context)
        if not (self.name or self.run):
            raise UsageError("Give --name, for a pipeline, or --run, for the folder of a run.")


def review(settings: ReviewSettings) -> int:
    """Write a fair sample of a pipeline's latest frames, or of a run's, and return its size."""
    from stream_tta.review.sheet import TABLE

    if (settings.out.expanduser() / TABLE).exists():
        raise UsageError(
            f"{settings.out} holds a {TABLE}, which may be filled in. Give --out a new folder."
        )
    return _of_run(settings, settings.run) if settings.run else _of_pipeline(settings)


def _of_run(settings: ReviewSettings, folder: Path) -> int:
    from stream_tta.review.played import PlayedFootage

    run = PlayedFootage(folder.expanduser())
    drawn = [(run.predictions[n], weight) for n, weight in _draw(settings, run.predictions)]
    frames = run.frames([one for one, _ in drawn], _LEAST_SIDE)
    return _write(settings, ((p, frames[p.sensor, p.id], w) for p, w in drawn), run.classes)


def _of_pipeline(settings: ReviewSettings) -> int:
    from stream_tta.review.recent import frame_of, latest_answers
    from stream_tta.transport.cluster import Cluster
    from stream_tta.transport.frames import pixels_in, read_content
    from stream_tta.transport.records import Frame
    from stream_tta.transport.topics import count_partitions

    def rows() -> Iterator[tuple[Prediction, Pixels, float]]:
        for number, weight in drawn:
            record = frame_of(cluster, consumer, answers[number])
            if record and isinstance(frame := read_content(record), Frame):
                pixels = pixels_in(frame, record.value, settings.bit_depth, _LEAST_SIDE)
                yield answers[number].prediction, pixels, weight

    cluster = Cluster(settings)
    partitions = range(count_partitions(cluster, [Topic.FRAMES, Topic.PREDICTIONS]))
    with cluster.session(lambda: cluster.consumer(skip_deleted=True)) as consumer:
        answers = [
            a for n in partitions for a in latest_answers(cluster, consumer, n, settings.last)
        ]
        if not answers:
            raise UsageError(
                f"Kafka holds no frame of {settings.name} that a worker of this release has "
                "answered. Send frames, and start 'stream-tta worker'."
            )
        drawn = _draw(settings, [one.prediction for one in answers])
        return _write(settings, rows())


def _draw(settings: ReviewSettings, predictions: Sequence[Prediction]) -> list[tuple[int, float]]:
    from stream_tta.review.drawing import draw

    own = [n for n, one in enumerate(predictions) if settings.sensor in (None, one.sensor)]
    if not own:
        hint = nearest_name(settings.sensor or "", sorted({one.sensor for one in predictions}))
        raise UsageError(f"No recent answer is for the sensor {settings.sensor!r}.{hint}")
    drawn = draw([predictions[n] for n in own], settings.count, settings.seed)
    return [(own[number], weight) for number, weight in drawn]


def _write(
    settings: ReviewSettings,
    rows: Iterable[tuple[Prediction, Pixels, float]],
    classes: Sequence[str] | None = None,
) -> int:
    from stream_tta.models.manifest import classes_of
    from stream_tta.review.sheet import write_sheet

    with staged_folder(settings.out.expanduser()) as scratch:
        if classes := classes_of(settings.bundle) or classes:
            lines = (f"{number}\t{name}\n" for number, name in enumerate(classes))
            (scratch / "classes.txt").write_text("".join(lines), encoding="utf-8")
        return write_sheet(rows, scratch)


def main(settings: ReviewSettings) -> None:
    count, table = review(settings), shlex.quote(str(settings.out / "labels.csv"))
    bundle = shlex.quote(settings.bundle or "BUNDLE")
    then = f"run:\nstream-tta labels {table} --name {settings.name} --bundle {bundle}"
    print(
        f"Wrote {count:,} pictures to {settings.out}. Fill in the column truth, from the top down, "
        f"and then {f'repeat the run with --labels {table}' if settings.run else then}"
    )
