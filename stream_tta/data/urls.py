"""Cameras' addresses. All of one but its host can hold a password or a token."""

import re
from contextlib import suppress
from urllib.parse import urlsplit

SCHEMES = ("rtsp://", "rtsps://", "http://", "https://")


def is_url(text: str) -> bool:
    return bool(re.match(r"[a-zA-Z][\w+.-]+://", text))


def host_of(url: str) -> str:
    """With its port. Empty if the URL is malformed, as by a password with a bare / or # in it."""
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.hostname and "@" not in parts.path + parts.fragment:
            return f"{parts.hostname}:{parts.port}" if parts.port else parts.hostname
    return ""


def without_secrets(text: str) -> str:
    return f"{text.partition('://')[0]}://{host_of(text)}" if is_url(text) else text
