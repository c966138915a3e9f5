"""The evaluator's state in Redis.

A partition's counts, positions and waiting records are written by one command, so whatever is
there is a true account of some prefix of the log, whoever wrote it and whenever they died.

The hash has a `version`; `totals`, as JSON; `records`, the sum of its offsets and numbers of
alerts; `waiting` and `history`, as msgpack; and `scored`, a line of JSON and then packed rows.
Version 1 has no risks, weights or alerts, so its frames have no estimate. Version 2 does not keep
apart the frames on which the models differ, so their risks and labels count as spread evenly.
"""

from typing import Any

import msgpack
from redis import Redis

from stream_tta.errors import check_version
from stream_tta.evaluator.join import Join
from stream_tta.evaluator.totals import Totals
from stream_tta.redis_client import redis_errors, redis_key

VERSION = 3


class TotalsStore:
    def __init__(self, client: Redis, name: str) -> None:
        self._client: Any = client  # its annotations describe the async client too
        self._name = name

    def _key(self, partition: int) -> str:
        return redis_key(self._name, partition, "evaluator")

    @staticmethod
    def pack(join: Join) -> dict[str, bytes | str | int]:
        return {
            "version": VERSION,
            "totals": join.totals.pack(),
            "waiting": msgpack.packb(join.waiting.save()),
            "scored": join.scored.save(),
            "history": join.history.save(),
            "records": join.totals.revision,
        }

    def save(self, partition: int, packed: dict[str, bytes | str | int]) -> None:
        with redis_errors():
            self._client.hset(self._key(partition), mapping=packed)

    def is_current(self, partition: int, join: Join) -> bool:
        """False also if Redis has lost data, or a former owner has written its older account."""
        (records,) = self._read(partition, "records")
        return int(records or 0) == join.totals.revision

    def load(self, partition: int, horizon: int) -> Join:
        totals, waiting, *packed = self._read(partition, "totals", "waiting", "scored", "history")
        if totals is None:
            return Join(horizon)
        return Join(horizon, Totals.model_validate_json(totals), msgpack.unpackb(waiting), *packed)

    def totals(self, partition: int) -> Totals:
        totals, history = self._read(partition, "totals", "history")
        return Totals.model_validate_json(totals or "{}").with_history(history)

    def _read(self, partition: int, *fields: str) -> list[Any]:
        with redis_errors():
            version, *values = self._client.hmget(self._key(partition), ["version", *fields])
        check_version("The evaluator's state", int(version or VERSION), VERSION)
        return list(values)
