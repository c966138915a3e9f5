"""What the services behind a webhook need, and what they must not make us tell."""

import logging
from functools import partial

import pytest
from pydantic import SecretStr

from stream_tta.evaluator.alerts import AlertLog
from stream_tta.monitoring.courier import Courier
from stream_tta.monitoring.webhook import post_alert
from stream_tta.transport.records import Alert
from webhook import webhook

ALERT = Alert(id="1", sensor="a", kind="error", state="firing", time=0, message="*a* <@b> is dark.")


def test_a_malformed_answer_puts_no_url_into_the_log(caplog):
    caplog.set_level(logging.DEBUG)
    with webhook() as hook:
        hook.headers = {"Bad header\r\nOther": "1"}
        post_alert(SecretStr(hook.url), "yard", 0, ALERT)
    assert len(hook.taken) == 1
    assert "s3cret" not in caplog.text


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (
            "api/webhooks/1/token?wait=true",
            {"content": r"yard: \*a\* \<@b> is dark.", "allowed_mentions": {"parse": []}},
        ),
        ("v1/spaces/A/messages?key=k", {"text": "yard: *a* &lt;@b&gt; is dark."}),
    ],
)
def test_discord_and_google_chat_get_only_what_they_take(path, body):
    with webhook() as hook:
        post_alert(SecretStr(hook.url.replace("s3cret", path)), "yard", 0, ALERT)
    assert hook.taken == [body]


def test_retry_after_is_obeyed(monkeypatch):
    waits = []
    with webhook(429) as hook:

        def wait(seconds):
            waits.append(seconds)
            hook.status = 200

        monkeypatch.setattr("tenacity.nap.time", type("Clock", (), {"sleep": wait}))
        hook.headers, alerts = {"Retry-After": "76.5"}, AlertLog()
        monkeypatch.setattr(AlertLog, "since", lambda *_: [(1, ALERT)])
        courier = Courier("webhook", partial(post_alert, SecretStr(hook.url), "yard"))
        courier.exchange({0: (alerts, 1)})
        courier.close()
    assert (waits, len(hook.refused), len(hook.taken)) == ([77], 1, 1)
