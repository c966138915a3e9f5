from typing import Any

from pydantic import Field

from stream_tta.errors import UsageError
from stream_tta.models.manifest import locate_bundle, read_manifest
from stream_tta.progress import OnProgress, silent
from stream_tta.reporting.terminal import TerminalView
from stream_tta.settings.common import Paced
from stream_tta.settings.servers import RoleSettings
from stream_tta.settings.stream import ReplaySettings


class ProduceSettings(RoleSettings, Paced, ReplaySettings):
    rate: float | None = Field(default=None, gt=0)
    """Frames a second, over all sensors. By default, as fast as they can be made."""
    bundle: str | None = None
    """Check the labels against this bundle's classes, and match the two by name. Footage is sent
    at its model's size."""
    resume: bool = False
    """Finish the replay that this name holds, if one was begun with the same settings."""

    def model_post_init(self, context: Any) -> None:
        super().model_post_init(context)
        if self.rate and self.speed:
            raise UsageError("--rate and --speed both set the pace. Give one.")


def produce(settings: ProduceSettings, progress: OnProgress = silent) -> int:
    """Send every frame and its label, and return how many frames the replay has.

    For footage, that is how many this call has sent.
    """
    from stream_tta.producer.kafka_replay import KafkaReplay
    from stream_tta.scenarios.replays import open_replay

    bundle = read_manifest(locate_bundle(settings.bundle)) if settings.bundle else None
    stream = open_replay(settings, bundle)
    replay = KafkaReplay(settings, stream, resume=settings.resume)
    replay.send(settings.rate, settings.speed, progress)
    return stream.count_frames()


def main(settings: ProduceSettings) -> None:
    with TerminalView() as view:
        frames = produce(settings, view.progress)
    print(f"Sent {frames:,} frames to {settings.name}.frames.")
