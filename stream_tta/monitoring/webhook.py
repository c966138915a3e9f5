"""Posts alerts to a URL. No message shows it, since it usually holds a secret."""

import html
import logging
import math
import re
from contextlib import suppress
from contextvars import ContextVar
from typing import Any
from urllib.parse import urlsplit

import requests
from pydantic import SecretStr
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from stream_tta.monitoring.courier import LaterError
from stream_tta.transport.records import Alert

log = logging.getLogger(__name__)

_SECONDS = 10
_NEVER_TAKEN = (400, 413, 415, 422)
"""These refuse the alert itself, which would hold up all later ones."""
_DISCORD = re.compile(r"/api/(v[0-9]+/)?webhooks/[^/]+/[^/]+/?")
_GOOGLE_CHAT = re.compile(r"/v1/spaces/[^/]+/messages")
"""Their paths, which a proxy in front of them keeps too."""
_LONGEST_TEXT = 2000
_posting = ContextVar("posting", default=False)

# urllib3 logs the URL of a malformed answer, and at lower levels that of every request.
for _module in ("connection", "connectionpool", "response", "util.retry"):
    logging.getLogger(f"urllib3.{_module}").addFilter(lambda _: not _posting.get())


def post_alert(url: SecretStr | None, pipeline: str, _: int, alert: Alert) -> None:
    if url is None:
        return
    body, posting = (
        _body(urlsplit(url.get_secret_value()).path, pipeline, alert),
        _posting.set(True),
    )
    try:
        with requests.post(
            url.get_secret_value(), json=body, timeout=_SECONDS, allow_redirects=False, stream=True
        ) as response:
            status, later = response.status_code, response.headers.get("Retry-After", "")
    except requests.RequestException as error:
        raise ConnectionError(type(error).__name__) from None
    finally:
        _posting.reset(posting)
    if status in _NEVER_TAKEN:
        log.warning("The webhook refuses the alert %s with status %d.", alert.id, status)
    elif status >= 300:
        with suppress(InvalidHeader):  # whose seconds may have a fraction, as Discord's do
            whole = str(math.ceil(float(later))) if re.fullmatch(r"\d{1,9}\.\d+", later) else later
            raise LaterError(f"status {status}", Retry().parse_retry_after(whole))
        raise ConnectionError(f"status {status}")


def _body(path: str, pipeline: str, alert: Alert) -> dict[str, Any]:
    words = f"{pipeline}: {alert.message}"
    if _DISCORD.fullmatch(path):
        plain = re.sub(r"[\\*_~`|<\[]", r"\\\g<0>", words)
        return {"content": plain[:_LONGEST_TEXT], "allowed_mentions": {"parse": []}}
    text = html.escape(words, quote=False)  # the others read angle brackets as markup
    if _GOOGLE_CHAT.fullmatch(path):
        return {"text": text}
    return {"version": 1, "pipeline": pipeline, **alert.model_dump(), "text": text}
