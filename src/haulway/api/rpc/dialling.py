"""How a caller reaches a Haulway gRPC server, and what it makes of a refusal."""

from pathlib import Path
from typing import Any

import grpc

from haulway.errors import InputError, RefusedError
from haulway.site.problems import read_limited

REASON_KEY = "haulway-reason"  # in the trailing metadata of a refusal
MAX_MESSAGE_BYTES = 64 << 20
MAX_PEM_BYTES = 1 << 20
# Without pings, a stream from a peer that has lost its power or its cable would wait for ever.
PINGS = [
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.ping_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),  # no limit
]
_OPTIONS = [
    *PINGS,
    ("grpc.enable_retries", 0),  # the library must not send a command twice either
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),  # or a new channel inherits an old one's back-off
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
]


def credentials_of(
    token: str | None, ca_file: Path | None, certificate_file: Path | None, private_key_file: Path | None
) -> grpc.ChannelCredentials | None:
    """None for a plain connection. Any of the four means TLS, so a token never travels in the clear."""
    if (certificate_file is None) != (private_key_file is None):
        raise InputError("certificate_file and private_key_file go together")
    if not (token or ca_file or certificate_file):
        return None
    files = ca_file, private_key_file, certificate_file
    tls = grpc.ssl_channel_credentials(
        *(read_limited(file, MAX_PEM_BYTES) if file else None for file in files)
    )
    return (
        grpc.composite_channel_credentials(tls, grpc.access_token_call_credentials(token)) if token else tls
    )


def dial(library: Any, address: str, credentials: grpc.ChannelCredentials | None) -> Any:
    """`library` is `grpc` or `grpc.aio`."""
    if credentials is None:
        return library.insecure_channel(address, _OPTIONS)
    return library.secure_channel(address, credentials, _OPTIONS)


def refusal_in(error: Any) -> RefusedError | None:
    """None if the server did not answer, so that nobody knows what became of the call."""
    for key, reason in error.trailing_metadata() or ():
        if key == REASON_KEY:
            return RefusedError(reason, error.details().removeprefix(f"{reason}: "))
    return None
