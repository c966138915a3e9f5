"""The settings with which a command reaches Kafka and Redis."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, SecretStr, field_validator

from stream_tta.errors import UsageError
from stream_tta.settings.base import Settings, flag

_TopicName = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")]
RecordFormat = Literal["msgpack", "json"]


class _Named(Settings):
    name: str
    """The pipeline's name, with which its topics and Redis keys begin."""

    @field_validator("name")
    @classmethod
    def _topic_name(cls, name: str) -> str:
        unused = name == cls.model_fields["name"].default
        if not (unused or re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,199}", name)):
            raise ValueError(
                "use up to 200 letters, digits, '.', '_' and '-', a letter or digit first"
            )
        return name


class KafkaSettings(_Named):
    kafka: str = "127.0.0.1:9092"
    """The Kafka brokers, as HOST:PORT, with commas between several."""
    frames_topic: _TopicName | None = Field(default=None, title="TOPIC")
    """A topic of your own, in place of NAME.frames. By default, the one that the workers read."""
    predictions_topic: _TopicName | None = Field(default=None, title="TOPIC")
    """A topic of your own, to which workers write each prediction too."""
    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    """PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL."""
    sasl_mechanism: Literal["SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN"] = "SCRAM-SHA-512"
    """SCRAM-SHA-512, SCRAM-SHA-256 or PLAIN."""
    sasl_username: str | None = None
    """The user to log in to Kafka as."""
    sasl_password: SecretStr | None = None
    """That user's password. Prefer STREAM_TTA_SASL_PASSWORD: other users can see flags."""
    ssl_cafile: Path | None = None
    """The CA that signed the brokers' certificates, as PEM. By default, the system's CAs."""
    ssl_certfile: Path | None = None
    """A client certificate, as PEM, for brokers that ask for one."""
    ssl_keyfile: Path | None = None
    """Its key, if that is a file of its own."""
    ssl_password: SecretStr | None = None
    """The key's password, if it has one."""

    @field_validator("kafka")
    @classmethod
    def _brokers(cls, kafka: str) -> str:
        brokers = [broker.strip() for broker in kafka.split(",")]
        for broker in brokers:
            match = re.fullmatch(r"(?:[\w.-]+|\[[0-9a-fA-F:]+\]):([0-9]{1,5})", broker)
            if not (match and 0 < int(match[1]) < 2**16):
                raise ValueError("give HOST:PORT, such as 127.0.0.1:9092")
        return ",".join(brokers)

    @field_validator("security_protocol", "sasl_mechanism", mode="before")
    @classmethod
    def _upper_case(cls, value: object) -> object:
        return value.upper() if isinstance(value, str) else value

    @property
    def uses_tls(self) -> bool:
        return self.security_protocol.endswith("SSL")

    @property
    def uses_sasl(self) -> bool:
        return self.security_protocol.startswith("SASL")

    def model_post_init(self, context: Any) -> None:
        """A credential that the protocol would ignore is a mistake, and so is one that it lacks."""
        super().model_post_init(context)
        protocol = f"--security-protocol {self.security_protocol}"
        for name in ("sasl_username", "sasl_password"):
            if self.uses_sasl and getattr(self, name) is None:
                raise UsageError(f"{protocol} needs {flag(name)}, or STREAM_TTA_{name.upper()}.")
            if not self.uses_sasl and getattr(self, name) is not None:
                raise UsageError(f"{protocol} has no use for {flag(name)}. Set it to SASL_SSL.")
        if self.ssl_keyfile is not None and self.ssl_certfile is None:
            raise UsageError("--ssl-keyfile is the key of a certificate. Give --ssl-certfile too.")
        for name in ("ssl_cafile", "ssl_certfile", "ssl_keyfile"):
            if not self.uses_tls and getattr(self, name) is not None:
                raise UsageError(
                    f"{protocol} has no use for {flag(name)}. Set it to SSL or SASL_SSL."
                )


class Hosted(Settings):
    host: str = Field(default="127.0.0.1", min_length=1)
    """The address to serve on. Nothing asks for a login, so mind who can reach any other."""
    allowed_hosts: str | None = None
    """The names that requests may ask for, with commas between. By default loopback's own or, on
    any other address, all."""


class PageSettings(Hosted):
    port: int = Field(default=8050, ge=0, lt=2**16)
    """The dashboard's port. 0 takes any that is free."""


class RoleSettings(KafkaSettings):
    partitions: int = Field(default=6, ge=1, le=1000)
    """Partitions of each topic, if this role is the one to create them."""


class MemberSettings(RoleSettings, Hosted):
    session_timeout: float = Field(default=10, ge=1, le=300)
    """Seconds until a dead process's partitions move on. Most brokers want 6 or more."""
    metrics_port: int | None = Field(default=None, ge=0, lt=2**16)
    """Serve /metrics, /healthz and /readyz on this port. 0 takes any that is free."""
    stall_timeout: float = Field(default=300, ge=2)
    """Seconds with no progress after which /healthz fails."""


class RedisSettings(_Named):
    redis: SecretStr = SecretStr("redis://127.0.0.1:6379")
    """The Redis server's URL."""


class SendSettings(RedisSettings, KafkaSettings):
    partition: int | None = Field(default=None, ge=0)
    """The sensor's partition. By default, the one in which it is found."""
