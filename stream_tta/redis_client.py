"""Reaching Redis, and the names of our keys in it."""

import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, Literal
from urllib.parse import urlsplit

from pydantic import SecretStr
from redis import Redis, RedisError, ResponseError

from stream_tta.errors import FencedError, StoreError, UsageError, brief


def open_redis(url: SecretStr) -> Redis:
    """A client that has yet to connect. No message shows the URL's password."""
    if kind := re.match(r"[^:]*(sentinel|cluster)[^:]*://", url.get_secret_value()):
        raise _unsupported(kind[1])
    try:
        client = Redis.from_url(url.get_secret_value(), socket_connect_timeout=3, socket_timeout=5)
        parts = urlsplit(url.get_secret_value())
        if "@" in parts.path + parts.query + parts.fragment:
            raise ValueError("The password has a character that ends the host")
        client.connection_pool.connection_class(**client.connection_pool.connection_kwargs)
    except (ValueError, TypeError):
        raise UsageError(
            "Cannot use --redis: give a URL such as redis://127.0.0.1:6379, "
            "with any password percent-encoded."
        ) from None
    return client


def connect_redis(url: SecretStr) -> Redis:
    """A client that has answered a PING, of a server that holds all keys itself."""
    client, parts = open_redis(url), urlsplit(url.get_secret_value())
    try:
        client.ping()
        mode = _mode(client)
    except (RedisError, OSError, ValueError) as error:
        raise UsageError(
            f"Cannot reach Redis at {parts.netloc.rpartition('@')[2] or parts.path} "
            f"({brief(error)}). Check --redis, or start a server with 'make services'."
        ) from error
    if mode in ("cluster", "sentinel"):
        raise _unsupported(mode)
    return client


def _mode(client: Redis) -> str | None:
    with suppress(ResponseError):  # a proxy may not know the command. Any user may give it
        reply = client.execute_command("HELLO")
        facts = (
            reply if isinstance(reply, dict) else dict(zip(reply[::2], reply[1::2], strict=True))
        )
        return bytes(facts.get(b"mode", b"")).decode()
    return None


def _unsupported(mode: str) -> UsageError:
    return UsageError(
        f"--redis names a Redis {mode.title()}, which stream-tta does not support. "
        "Give the address of one server, or of a managed primary with cluster mode off."
    )


def redis_key(name: str, partition: int | Literal["*"], part: str) -> str:
    """The braces keep a partition's keys in one slot, so one transaction can touch them all."""
    return f"stream-tta:{{{name}/{partition}}}:{part}"


def find_partitions(client: Redis, name: str, part: str = "*") -> list[int]:
    """Those of a pipeline's partitions that have such a key."""
    with redis_errors():
        keys = list(client.scan_iter(redis_key(name, "*", part), 1000))
    return sorted({int(key.partition(b"/")[2].partition(b"}")[0]) for key in keys})


class RedisPartition:
    """One partition's keys, as one would-be owner sees them. Only the latest claimant can write."""

    def __init__(self, client: Redis, name: str, number: int) -> None:
        self.client: Any = client  # its annotations describe the async client too
        self.number, self.key = number, partial(redis_key, name, number)
        self.token = uuid.uuid4().hex.encode()

    def claim(self) -> None:
        with redis_errors():
            self.client.set(self.key("owner"), self.token)

    @contextmanager
    def fenced(self) -> Iterator[Any]:
        """A transaction that takes effect only while the claim is ours."""
        with redis_errors(), self.client.pipeline() as pipeline:
            pipeline.watch(self.key("owner"))
            if pipeline.get(self.key("owner")) != self.token:
                raise FencedError("the partition's claim is not ours")
            pipeline.multi()
            yield pipeline
            pipeline.execute()


@contextmanager
def redis_errors() -> Iterator[None]:
    try:
        yield
    except (RedisError, OSError) as error:
        raise StoreError(f"Redis: {brief(error)}") from error
