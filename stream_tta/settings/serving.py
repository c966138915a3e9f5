"""The settings of the HTTP server."""

import ipaddress
import re
from pathlib import Path
from typing import Any

from pydantic import Field, SecretStr, field_validator

from stream_tta.errors import UsageError
from stream_tta.settings.model import ModelSettings
from stream_tta.settings.servers import Hosted, SendSettings
from stream_tta.settings.worker import Kept


class ServeSettings(Kept, SendSettings, Hosted, ModelSettings):
    state: Path | None = Field(default=None, title="DIR")
    """Answer in this process, with --bundle, and keep the models in this folder."""
    name: str = ""
    """Or stand in front of the pipeline of this name. Its workers then choose the model."""
    bundle: str = Field(default="", description=ModelSettings.model_fields["bundle"].description)
    port: int = Field(default=8080, ge=0, lt=2**16)
    """0 takes any that is free."""
    host: str = Field(default="127.0.0.1", min_length=1)
    """The address to serve on. Any but loopback needs a --token."""
    token: SecretStr | None = None
    """The clients' bearer token. Prefer STREAM_TTA_TOKEN: other users can see flags."""
    max_rate: int = Field(default=1000, ge=1, le=100_000)
    """Requests in a second, beyond which the answer is 429."""
    max_waiting: int = Field(default=64, ge=1, le=10_000)
    """Requests that may wait for their answers, beyond which the answer is 503."""
    answer_timeout: float = Field(default=30, gt=0)
    """Seconds after which a request that waits gets 503."""

    @field_validator("token")
    @classmethod
    def _fits_a_header(cls, token: SecretStr | None) -> SecretStr | None:
        if token is not None and not re.fullmatch(r"[!-~]+", token.get_secret_value()):
            raise ValueError("use letters, digits and punctuation of ASCII, with no space")
        return token

    def model_post_init(self, context: Any) -> None:
        super().model_post_init(context)
        if not (self.bundle if self.state else self.name):
            raise UsageError(
                "Give --bundle and --state, to answer in this process, or --name, to stand in "
                "front of a pipeline."
            )
        if self.token is None and not _is_loopback(self.host):
            raise UsageError(
                f"On {self.host}, anyone could teach the models. Set STREAM_TTA_TOKEN, or --token."
            )


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
