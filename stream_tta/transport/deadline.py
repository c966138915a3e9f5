"""A deadline for calls that take none.

kafka-python's transactional calls wait for ever once the coordinator has refused a connection.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

from kafka.errors import (
    AuthorizationError,
    InvalidSessionTimeoutError,
    KafkaError,
    MessageSizeTooLargeError,
)

from stream_tta.errors import UsageError, brief
from stream_tta.transport.cluster import SESSION_REFUSED, denied
from stream_tta.transport.log import LogError, RecordTooLargeError

T = TypeVar("T")


def within(seconds: float, call: Callable[[], T]) -> T:
    """Make a Kafka call on a thread that is abandoned if it is late. Failure is a `LogError`."""
    outcome: Future[T] = Future()

    def attempt() -> None:
        try:
            outcome.set_result(call())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=attempt, daemon=True).start()
    try:
        return outcome.result(seconds)
    except TimeoutError:
        raise LogError(f"no answer in {seconds:g} s") from None
    except AuthorizationError as error:
        raise denied(error) from error
    except InvalidSessionTimeoutError as error:
        raise UsageError(SESSION_REFUSED) from error
    except MessageSizeTooLargeError as error:
        raise RecordTooLargeError(
            "A record is larger than its topic takes. Raise the topic's max.message.bytes, or give "
            "'produce' --bundle, to send frames at the model's size."
        ) from error
    except (KafkaError, OSError) as error:
        raise LogError(brief(error)) from error


def leave(consumer: Any, seconds: float) -> None:
    """Close a consumer, if there is one and if Kafka lets us."""
    if consumer is not None:
        with suppress(LogError):
            within(seconds + 1, lambda: consumer.close(autocommit=False, timeout_ms=1000 * seconds))
