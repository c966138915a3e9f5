"""A worker's life in a pipeline: it warms sensors, answers, and stands by if it is superseded."""

import logging
import threading
from collections.abc import Callable
from contextlib import closing, suppress

from redis import Redis

from stream_tta.adaptation.factory import SensorFactory
from stream_tta.errors import StoreError
from stream_tta.feeds.redis_store import RedisFeeds
from stream_tta.redis_client import RedisPartition
from stream_tta.settings import flag
from stream_tta.settings.worker import WorkerSettings
from stream_tta.snapshots.manifest import last_saved
from stream_tta.snapshots.redis_store import RedisStore, newest_snapshots
from stream_tta.transport.cluster import Cluster
from stream_tta.transport.kafka_log import KafkaLog
from stream_tta.transport.log import Progress
from stream_tta.worker.generation import Generation
from stream_tta.worker.loop import Worker
from stream_tta.worker.partition_task import Policy
from stream_tta.worker.past_frames import Known
from stream_tta.worker.pending_commit import PendingCommit
from stream_tta.worker.settings_history import Note, SettingsHistory

log = logging.getLogger(__name__)

_STANDBY_SECONDS = 5

_Saved = dict[int, tuple[Known, SettingsHistory]]
"""The sensors and the settings of each partition's newest snapshot."""


def as_the_pipeline_is(given: WorkerSettings, client: Redis) -> WorkerSettings:
    """A pipeline must not lose its mode, nor its readers their answers, for want of a flag."""
    last = last_saved(newest_snapshots(client, given.name).values())
    unsaid = {"predictions_topic", "record_format", "top_k"} - given.model_fields_set
    kept = last.model_dump(include=unsaid, exclude_defaults=True)
    settings = given.following(last.settings.get("mode") or _committed_mode(given))
    for name, value in (kept | ({"mode": settings.mode} if settings is not given else {})).items():
        log.info("Keeping %s %s, as the last worker had it.", flag(name), value)
    return settings.model_copy(update=kept)


def _committed_mode(given: WorkerSettings) -> str | None:
    """For when Redis has lost the snapshots."""
    if "mode" in given.model_fields_set:
        return None
    with (cluster := Cluster(given)).session() as admin:
        for _, commit in cluster.workers_commits(admin):
            with suppress(ValueError):  # an operator has set the offset
                return Note.model_validate_json(commit.note).recipe.mode
    return None


class Member:
    def __init__(
        self,
        settings: WorkerSettings,
        factory: SensorFactory,
        cluster: Cluster,
        client: Redis,
        on_commit: Callable[[PendingCommit], None],
    ) -> None:
        self._settings, self._factory, self._on_commit = settings, factory, on_commit
        self._cluster, self._client = cluster, client
        self._worker: Worker | None = None
        self._pastime = "It is starting"

    def progress(self) -> Progress:
        """For any thread. Warming and standing by are no stall, so they must not get it killed."""
        worker = self._worker
        return worker.progress() if worker else Progress({}, None, self._pastime)

    def snapshot_ages(self) -> dict[int, float]:
        return worker.snapshot_ages() if (worker := self._worker) else {}

    def run(self, stop: threading.Event) -> None:
        wanted, saved = self._factory.settings, self._saved()
        settings = [made for _, made in saved.values()]
        self._answer(Generation(wanted, settings, upgrade=self._settings.upgrade), saved, stop)
        while not stop.wait(_STANDBY_SECONDS):
            with suppress(StoreError):
                saved = self._saved()
                generation = Generation(wanted, [made for _, made in saved.values()])
                if saved and generation.is_newest:
                    log.warning("The pipeline is going back to this worker's bundle.")
                    self._answer(generation, saved, stop)

    def _saved(self) -> _Saved:
        saved = {}
        for number, newest in newest_snapshots(self._client, self._settings.name).items():
            with suppress(ValueError):  # recovery reports it
                known = Known(list(newest.sensors), newest.offset)
                saved[number] = known, SettingsHistory.model_validate(newest.settings)
        return saved

    def _answer(self, generation: Generation, saved: _Saved, stop: threading.Event) -> None:
        given, factory = self._settings, self._factory
        policy = Policy(**given.model_dump(include=set(Policy._fields)))
        frame_bytes = factory.bundle.model.blank(1).numel()
        frames = KafkaLog(self._cluster, given.session_timeout, frame_bytes, given.record_format)
        stores, count = self._open_stores, self._on_commit
        with (
            closing(frames),
            Worker(factory, frames, stores, policy, stop, count, generation) as own,
        ):
            self._pastime = "It is warming the sensors for an upgrade"
            for number, (known, made) in saved.items():
                if made.misfits(factory.settings) and generation.is_later(made):
                    own.warm(number, known)
            self._worker = own
            own.run()
        self._worker, self._pastime = None, "It stands by, since the pipeline has another bundle"

    def _open_stores(self, number: int) -> tuple[RedisStore, RedisFeeds]:
        partition = RedisPartition(self._client, self._settings.name, number)
        return RedisStore(partition), RedisFeeds(partition)
