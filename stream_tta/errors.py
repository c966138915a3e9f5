"""Errors that cross the layers, and the wording that their messages share."""

from collections.abc import Iterable
from difflib import get_close_matches


class UsageError(Exception):
    """A mistake in what the user gave us. The message names the cause and the fix."""


class StoreError(Exception):
    """The place where state is kept is down or full. It may be back later."""


class FencedError(Exception):
    """Another has claimed the partition, or the store has lost what we wrote."""


class CheckFailedError(Exception):
    """A command has done its work, and the result is not as the user demanded."""


def unknown_name(kind: str, name: str, choices: Iterable[str]) -> UsageError:
    """An error that gives the nearest spelling of `name` and every valid choice."""
    valid = list(choices)
    hint = nearest_name(name, valid)
    return UsageError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(valid)}.")


def nearest_name(name: str, choices: Iterable[str]) -> str:
    """A sentence to append, if any choice is near."""
    spellings = {choice.lower(): choice for choice in choices}
    nearest = get_close_matches(name.lower(), spellings, n=1)
    return f" Did you mean {spellings[nearest[0]]!r}?" if nearest else ""


def check_version(what: str, found: int, known: int) -> None:
    if found > known:
        raise UsageError(
            f"{what} has format version {found}, and this release reads up to {known}. "
            "Upgrade stream-tta."
        )


def brief(error: BaseException) -> str:
    """The first line of a library's error, to quote inside a message of ours."""
    text = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
    return (text.strip() or type(error).__name__).splitlines()[0][:200].rstrip(".")


def reworded(message: str) -> str:
    """One of pydantic's messages, to follow a colon in one of ours."""
    return message.removeprefix("Value error, ").replace("Input should", "it should")
