"""Cameras' addresses. All of one but its host can hold a password or a token."""

import re
from contextlib import suppress
from urllib.parse import parse_qsl, urlsplit

SCHEMES = ("rtsp://", "rtsps://", "http://", "https://")
_CREDENTIAL = re.compile(
    r"(?i).*(pass?(word|wd)?|pwd?|token|jwt|secret|sig(nature)?|api.?key)|session.*|key(-pair-id)?"
    r"|auth|user(name)?|usr|loginuse|expires|policy|x-(amz|goog)-.*"
)


def is_url(text: str) -> bool:
    """Or a mistyped one, which holds the same password."""
    return bool(re.match(r"(?i)\s*([a-z][\w+.-]+://|(rtsps?|https?)(:|//))", text))


def host_of(url: str) -> str:
    """With its port. Empty if that is in doubt, as where a password has a bare /, ? or # in it."""
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.hostname and "@" not in parts.path + parts.query + parts.fragment:
            return f"{parts.hostname}:{parts.port}" if parts.port else parts.hostname
    return ""


def without_secrets(text: str) -> str:
    return f"{re.split('[:/]', text)[0]}://{host_of(text)}" if is_url(text) else text


def choices_in(url: str) -> list[tuple[str, str]]:
    """What its query asks for, such as a recorder's channel. Who asks may change at any time."""
    asked = parse_qsl(urlsplit(url).query, keep_blank_values=True)
    return sorted((name, value) for name, value in asked if not _CREDENTIAL.fullmatch(name))
