"""Posts alerts to a URL. No message shows it, since it usually holds a secret."""

import html
import logging

import requests
from pydantic import SecretStr

from stream_tta.transport.records import Alert

log = logging.getLogger(__name__)

_SECONDS = 10
_NEVER_TAKEN = (400, 413, 415, 422)
"""These refuse the alert itself, which would hold up all later ones."""


def post_alert(url: SecretStr | None, pipeline: str, _: int, alert: Alert) -> None:
    if url is None:
        return
    # Chat services show `text`, and read angle brackets in it as markup.
    text = html.escape(f"{pipeline}: {alert.message}", quote=False)
    body = {"version": 1, "pipeline": pipeline, **alert.model_dump(), "text": text}
    try:
        with requests.post(
            url.get_secret_value(), json=body, timeout=_SECONDS, allow_redirects=False, stream=True
        ) as response:
            status = response.status_code
    except requests.RequestException as error:
        raise ConnectionError(type(error).__name__) from None
    if status in _NEVER_TAKEN:
        log.warning("The webhook refuses the alert %s with status %d.", alert.id, status)
    elif status >= 300:
        raise ConnectionError(f"status {status}")
