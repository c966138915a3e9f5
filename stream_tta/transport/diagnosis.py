"""Finds out why a client cannot connect.

kafka-python says "Unable to bootstrap" for an unknown host, a closed port, an unknown CA, the wrong
protocol and a wrong password alike. So we take those steps ourselves, one at a time.
"""

import socket
import ssl
import struct
from contextlib import ExitStack

from stream_tta.errors import UsageError, brief
from stream_tta.settings import KafkaSettings

_SECONDS = 3
_SASL_HANDSHAKE = 17
_UNSUPPORTED_MECHANISM, _NO_SASL_HERE = 33, 34
_Found = tuple[str, str] | None
"""The step that failed, and why."""


class KafkaFaultError(UsageError):
    """`step` is DNS, Connection, TLS, Login, Permission or Topics."""

    def __init__(self, step: str, message: str) -> None:
        super().__init__(message)
        self.step = step


def diagnose(settings: KafkaSettings, context: ssl.SSLContext | None) -> KafkaFaultError | None:
    """What kept a client from bootstrapping, if the first broker that answers shows it."""
    faults = []
    for broker in settings.kafka.split(",")[:3]:
        if not (found := _probe(broker, settings, context)):
            return None
        step, cause = found
        faults.append(KafkaFaultError(step, f"Cannot reach Kafka at {broker}: {cause}"))
        if step not in ("DNS", "Connection"):
            return faults[-1]
    return faults[0]


def remaining_fault(settings: KafkaSettings) -> KafkaFaultError:
    """What is left, if a client keeps failing where the diagnosis finds nothing."""
    start = f"Cannot reach Kafka at {settings.kafka}:"
    if settings.uses_sasl:
        cause = f"the login as {settings.sasl_username!r} was refused, or not answered"
        return KafkaFaultError("Login", f"{start} {cause}. Check the password and --sasl-username.")
    return KafkaFaultError("Connection", f"{start} it answers, but is not ready. Try again.")


def _probe(broker: str, settings: KafkaSettings, context: ssl.SSLContext | None) -> _Found:
    host, _, port = broker.rpartition(":")
    host = host.strip("[]")
    with ExitStack() as stack:
        try:
            line = stack.enter_context(socket.create_connection((host, int(port)), _SECONDS))
        except (socket.gaierror, UnicodeError) as error:
            return "DNS", f"DNS does not know {host} ({brief(error)}). Check --kafka."
        except OSError as error:
            fix = "Check --kafka, or start a broker with 'make services'."
            return "Connection", f"{brief(error)}. {fix}"
        try:
            if context is not None:
                line = stack.enter_context(context.wrap_socket(line, server_hostname=host))
        except ssl.SSLCertVerificationError as error:
            cause = error.verify_message.rstrip(".")
            fix = "Check --ssl-cafile and --kafka."
            return "TLS", f"its TLS certificate is not trusted ({cause}). {fix}"
        except OSError as error:
            return "TLS", f"the TLS handshake failed ({brief(error)}). Check --security-protocol."
        return _ask_for_login(line, settings)


def _ask_for_login(line: socket.socket, settings: KafkaSettings) -> _Found:
    """Open a SASL handshake, whose answer says whether a login is wanted. No secret is sent."""
    mechanism = settings.sasl_mechanism.encode()
    request = struct.pack(">hhihh", _SASL_HANDSHAKE, 1, 7, 0, len(mechanism)) + mechanism
    try:
        line.sendall(struct.pack(">i", len(request)) + request)
        with line.makefile("rb") as reader:
            reply = reader.read(10)
    except ssl.SSLError as error:
        return "TLS", f"it ended the TLS session ({brief(error)}). It may want --ssl-certfile."
    except OSError:
        reply = b""
    if reply.startswith(b"\x15\x03"):  # a TLS alert
        return "TLS", "it expects TLS. Set --security-protocol to SSL or SASL_SSL."
    if len(reply) < 10 or struct.unpack(">iih", reply)[1] != 7:
        fix = "Check --kafka and --security-protocol."
        return "Connection", f"what listens there does not answer as Kafka. {fix}"
    code = struct.unpack(">iih", reply)[2]
    if code == _NO_SASL_HERE:
        if settings.uses_sasl:
            return "Login", "it takes no login. Set --security-protocol to SSL or PLAINTEXT."
        return None
    if not settings.uses_sasl:
        return "Login", "it wants a login. Set --security-protocol to SASL_SSL or SASL_PLAINTEXT."
    if code == _UNSUPPORTED_MECHANISM:
        return "Login", f"it offers no {settings.sasl_mechanism} login. Check --sasl-mechanism."
    return None
