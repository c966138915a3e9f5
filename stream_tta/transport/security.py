"""The login and TLS settings, in the form that kafka-python and aiokafka both take."""

import ssl
from typing import Any

from stream_tta.errors import UsageError, brief
from stream_tta.settings import KafkaSettings


def security_options(settings: KafkaSettings) -> dict[str, Any]:
    options: dict[str, Any] = {"security_protocol": settings.security_protocol}
    if settings.uses_tls:
        options["ssl_context"] = _tls_context(settings)
    if settings.sasl_password is not None:
        options["sasl_mechanism"] = settings.sasl_mechanism
        options["sasl_plain_username"] = settings.sasl_username
        options["sasl_plain_password"] = settings.sasl_password.get_secret_value()
    return options


def _tls_context(settings: KafkaSettings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.ssl_cafile)
    except OSError as error:
        raise UsageError(
            f"Cannot read {settings.ssl_cafile}: {brief(error)}. "
            "Give --ssl-cafile the CA's certificate, as PEM."
        ) from error
    if settings.ssl_certfile is not None:
        password = settings.ssl_password.get_secret_value() if settings.ssl_password else ""
        try:
            context.load_cert_chain(settings.ssl_certfile, settings.ssl_keyfile, password)
        except OSError as error:
            raise UsageError(
                f"Cannot load {settings.ssl_certfile} and its key: {brief(error)}. "
                "Check --ssl-certfile and --ssl-keyfile, which are PEM, and --ssl-password."
            ) from error
    return context
