from types import SimpleNamespace

import pytest

from harness import answers
from in_memory import MODEL, NOISE
from stream_tta import Adapter, ModelSettings
from stream_tta.errors import StoreError
from stream_tta.transport.log import LogError


@pytest.fixture(scope="session")
def expected():
    """The answers to FRAMES, with no log in between."""
    model = Adapter(ModelSettings(**MODEL), "cam")
    return answers(
        p.model_dump() for n, one in enumerate(NOISE) for p in model.feed(one, f"{n:02}")
    )


@pytest.fixture
def fail(monkeypatch):
    """Makes a method raise, before it has done its work or after it has done some."""

    def arm(owner, name, moment, times=1):
        real, failures = getattr(owner, name), SimpleNamespace(left=times, count=0, calls=0)

        def strike(now):
            if now == moment and failures.left:
                failures.left, failures.count = failures.left - 1, failures.count + 1
                raise (LogError if name in ("poll", "commit") else StoreError)("injected")

        def failing(self, *arguments):
            failures.calls += 1
            strike("before")
            outcome = real(self, *arguments)
            if outcome.records if name == "poll" else arguments[0]:
                strike("after")
            return outcome

        monkeypatch.setattr(owner, name, failing)
        return failures

    return arm
