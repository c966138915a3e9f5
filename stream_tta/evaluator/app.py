"""The evaluator as a Faust app."""

import asyncio
import logging
import tempfile
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import faust
from aiokafka import errors
from faust.app.base import BootStrategy

from stream_tta.errors import UsageError, brief
from stream_tta.evaluator.driver import ExactTransport
from stream_tta.evaluator.ledger import TOPICS, Ledger
from stream_tta.evaluator.store import TotalsStore
from stream_tta.transport.cluster import SESSION_REFUSED, Cluster, denied
from stream_tta.transport.log import Group, LogError

log = logging.getLogger(__name__)

_SAVE_SECONDS = 0.5
_STOP_SECONDS = 10


class _ReadOnly(BootStrategy):
    enable_kafka_producer = False


class _App(faust.App):
    BootStrategy = _ReadOnly
    logger = logging.getLogger("faust.app")  # or its chatter is logged as ours


def _build(cluster: Cluster, ledger: Ledger, session: float, scratch: str) -> faust.App:
    app = _App(
        cluster.named(Group.EVALUATORS),
        broker=[f"kafka://{broker}" for broker in cluster.settings.kafka.split(",")],
        broker_session_timeout=session,
        datadir=scratch,
        key_serializer="raw",
        value_serializer="raw",
        web_enabled=False,
        topic_disable_leader=True,
        topic_allow_declare=False,
        stream_wait_empty=False,
        stream_buffer_maxsize=2,
    )
    app.finalize()
    app.transport = transport = ExactTransport(app, cluster, ledger)

    @app.agent(app.topic(*transport.topics, acks=False, allow_empty=True))
    async def join(stream: Any) -> None:
        async for event in stream.events():
            # In a rebalance Faust drops records, and one from behind such a gap must not count.
            if app.consumer.flow_active:  # type: ignore[attr-defined]
                for record in event.message.value:
                    ledger.feed(transport.topics[event.message.topic], record)

    return app


def check_same_log(cluster: Cluster, store: TotalsStore, partitions: int) -> None:
    saved = [store.totals(number).positions for number in range(partitions)]
    for topic in TOPICS:
        ends = cluster.end_offsets(topic, partitions)
        if any(at.get(topic, 0) > end for at, end in zip(saved, ends, strict=True)):
            name = cluster.settings.name
            raise UsageError(
                f"Redis has totals for {name!r} that are ahead of Kafka's topics, as if those were "
                f"made again. Give another --name, or delete the keys that match "
                f"'stream-tta:{{{name}/*'."
            )


async def serve(
    cluster: Cluster,
    ledger: Ledger,
    session: float,
    stop: threading.Event,
    save: Callable[[], Awaitable[None]],
) -> None:
    """Run the app until `stop` is set. `save` is to synchronise the ledger."""
    with tempfile.TemporaryDirectory() as scratch:  # Faust wants a folder, even with no tables
        app = _build(cluster, ledger, session, scratch)
        starting = asyncio.create_task(app.start())  # it returns only once partitions are assigned
        try:
            while not stop.is_set():
                await _check_health(app, starting)
                began = time.monotonic()
                await save()
                # A large state is saved more rarely, so that saving takes a tenth of the time.
                pause = min(10, max(_SAVE_SECONDS, 9 * (time.monotonic() - began)))
                await asyncio.to_thread(stop.wait, pause)
            await save()
        finally:
            with suppress(TimeoutError):
                await asyncio.wait_for(app.stop(), _STOP_SECONDS)


async def _check_health(app: Any, starting: asyncio.Task[None]) -> None:
    try:
        if starting.done():
            starting.result()
        if app.crash_reason is not None:
            raise app.crash_reason
        try:
            await app.consumer.raise_group_error()
        except errors.KafkaError as error:
            if not error.retriable:
                raise
            log.warning("Kafka failed (%s). Trying again.", brief(error))
    except (errors.GroupAuthorizationFailedError, errors.TopicAuthorizationFailedError) as error:
        raise denied(error) from error
    except errors.InvalidSessionTimeoutError as error:
        raise UsageError(SESSION_REFUSED) from error
    except errors.KafkaError as error:
        raise LogError(brief(error)) from error
