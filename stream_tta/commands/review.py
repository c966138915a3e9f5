import shlex
from collections.abc import Iterator
from pathlib import Path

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


def review(settings: ReviewSettings) -> int:
    """Write a fair sample of the latest frames, and return its size."""
    from stream_tta.models.manifest import classes_of
    from stream_tta.review.drawing import draw
    from stream_tta.review.recent import frame_of, latest_answers
    from stream_tta.review.sheet import TABLE, write_sheet
    from stream_tta.transport.cluster import Cluster
    from stream_tta.transport.frames import pixels_in, read_content
    from stream_tta.transport.records import Frame
    from stream_tta.transport.topics import count_partitions

    def rows() -> Iterator[tuple[Prediction, Pixels, float]]:
        for number, weight in draw([a.prediction for a in answers], settings.count, settings.seed):
            record = frame_of(cluster, consumer, answers[number])
            if record and isinstance(frame := read_content(record), Frame):
                pixels = pixels_in(frame, record.value, settings.bit_depth, _LEAST_SIDE)
                yield answers[number].prediction, pixels, weight

    if ((out := settings.out.expanduser()) / TABLE).exists():
        raise UsageError(f"{out} holds a {TABLE}, which may be filled in. Give --out a new folder.")
    cluster, classes = Cluster(settings), classes_of(settings.bundle)
    partitions = range(count_partitions(cluster, [Topic.FRAMES, Topic.PREDICTIONS]))
    with cluster.session(lambda: cluster.consumer(skip_deleted=True)) as consumer:
        answers = [
            a for n in partitions for a in latest_answers(cluster, consumer, n, settings.last)
        ]
        if not (sensors := sorted({one.prediction.sensor for one in answers})):
            raise UsageError(
                f"Kafka holds no frame of {settings.name} that a worker of this release has "
                "answered. Send frames, and start 'stream-tta worker'."
            )
        if settings.sensor not in (None, *sensors):
            hint = nearest_name(settings.sensor or "", sensors)
            raise UsageError(f"No recent answer is for the sensor {settings.sensor!r}.{hint}")
        answers = [one for one in answers if settings.sensor in (None, one.prediction.sensor)]
        with staged_folder(out) as scratch:
            if classes:
                lines = (f"{number}\t{name}\n" for number, name in enumerate(classes))
                (scratch / "classes.txt").write_text("".join(lines), encoding="utf-8")
            return write_sheet(rows(), scratch)


def main(settings: ReviewSettings) -> None:
    count, table = review(settings), shlex.quote(str(settings.out / "labels.csv"))
    bundle = shlex.quote(settings.bundle or "BUNDLE")
    print(
        f"Wrote {count:,} pictures to {settings.out}. Fill in the column truth, from the top down, "
        f"and then run:\nstream-tta labels {table} --name {settings.name} --bundle {bundle}"
    )
