"""An evaluator's alerts that go by the clock, and the delivery of all that it has saved."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from functools import partial

from redis import Redis

from stream_tta.errors import StoreError
from stream_tta.evaluator.ledger import Ledger
from stream_tta.evaluator.totals import Totals
from stream_tta.feeds.redis_store import RedisFeeds, read_pulses, write_pulse
from stream_tta.feeds.store import ROLES, STOPPED_SECONDS, Pulse, SensorActivity
from stream_tta.monitoring.courier import Courier
from stream_tta.redis_client import RedisPartition, redis_errors

_LOOK_SECONDS = 2

_Pulses = dict[str, dict[int, Pulse]]


def check_sensors(
    totals: Totals, activity: Mapping[str, SensorActivity], worker: Pulse, timeout: float
) -> None:
    # A sensor that was retired since the activity was read may have had an alert meanwhile.
    for sensor in {one.sensor for one in totals.alerts.firing.values()} - activity.keys():
        if sensor and sensor not in totals.answered and sensor not in totals.skipped:
            totals.alerts.retire(sensor, time.time_ns() // 10**6)
            totals.retire(sensor)
    for sensor, own in activity.items():
        totals.alerts.check_silence(sensor, own, worker, timeout)
        if own.heard and (own.unreadable or sensor in totals.vitals):
            (vitals := totals.vitals_of(sensor)).refused = own.unreadable
            totals.alerts.check_readable(sensor, vitals, round(1000 * own.heard), own.reason)


class AlertWatch:
    """Whichever evaluator holds partition 0 watches the roles, so that a stop is one alert."""

    def __init__(
        self,
        ledger: Ledger,
        couriers: Sequence[Courier],
        place: tuple[Redis, str, int],
        silence_timeout: float,
    ) -> None:
        """`place` is the client, the pipeline's name and its number of partitions."""
        self._ledger, self._couriers, self._timeout = ledger, couriers, silence_timeout
        self._client, name, self._partitions = place
        self._partition = partial(RedisPartition, self._client, name)
        self._due = self._excused_until = 0.0
        self._lost: float | None = None
        """When Redis stopped answering, in seconds since 1970."""

    async def step(self) -> None:
        """An alert is saved before it is sent, so that no crash can change its id or its fate."""
        if time.monotonic() >= self._due and (held := sorted(self._ledger.totals)):
            self._due = time.monotonic() + _LOOK_SECONDS
            began = time.time()
            try:
                self._check(*await asyncio.to_thread(self._look, held), began)
            except StoreError:  # the ledger says so
                self._lost = self._lost or began
        await self._ledger.synchronise()
        for courier in self._couriers:
            courier.exchange(self._ledger.saved_alerts())

    def close(self) -> None:
        """Deliver what can be at once, and save that it has been."""
        for courier in self._couriers:
            courier.close()
            courier.exchange(self._ledger.saved_alerts())
        asyncio.run(self._ledger.synchronise())

    def _look(self, held: list[int]) -> tuple[_Pulses, dict[int, Mapping[str, SensorActivity]]]:
        self._partitions = max(self._partitions, held[-1] + 1)
        watched = list(map(self._partition, range(self._partitions) if held[0] == 0 else held))
        pulses = {role: read_pulses(watched, role) for role in ROLES}
        with redis_errors():
            for number in held:
                write_pulse(self._client, self._partition(number), "evaluator", Pulse())
        return pulses, {number: RedisFeeds(self._partition(number)).activity() for number in held}

    def _check(
        self, pulses: _Pulses, activity: dict[int, Mapping[str, SensorActivity]], began: float
    ) -> None:
        held, workers = self._ledger.totals, pulses["worker"]
        for number in held.keys() & activity.keys() & workers.keys():
            check_sensors(held[number], activity[number], workers[number], self._timeout)
        now, lost, self._lost = time.time(), self._lost or began, None
        if 0 not in held.keys() & activity.keys():
            return
        alerts = held[0].alerts
        if now - lost > _LOOK_SECONDS:  # no role could show that it lives
            self._excused_until = now + STOPPED_SECONDS / 2
        if now - lost > STOPPED_SECONDS / 2:
            alerts.fire("redis_down", None, round(1000 * lost), "Redis does not answer.")
            alerts.resolve("redis_down", None, round(1000 * now), "Redis answers again.")
        for role, own in pulses.items() if now >= self._excused_until else ():
            alerts.check_role(role, own, now)
