"""A broker's URL: `mqtt[s]://[user[:password]@]host[:port][?ca=FILE&cert=FILE&key=FILE&password_file=FILE]`.

`mqtts` always checks the broker's certificate and name, against `ca` or else the system's authorities.
No message repeats the URL, since it may hold a password.
"""

import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from haulway.addresses import is_loopback, join_address
from haulway.errors import InputError

DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883}
TLS_OPTIONS = ("ca", "cert", "key")
OPTIONS = (*TLS_OPTIONS, "password_file")


@dataclass(frozen=True)
class BrokerAddress:
    host: str
    port: int
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    tls: ssl.SSLContext | None = field(default=None, repr=False)
    tls_files: Mapping[str, Path] = field(default_factory=dict)  # by option

    def __str__(self) -> str:
        return f"{'mqtts' if self.tls else 'mqtt'}://{join_address(self.host, self.port)}"

    @property
    def on_loopback(self) -> bool:
        return is_loopback(self.host)


def tls_context(files: Mapping[str, Path]) -> ssl.SSLContext:
    tls = ssl.create_default_context(cafile=files.get("ca"))
    if "cert" in files:
        tls.load_cert_chain(files["cert"], files.get("key"))
    return tls


def parse_broker_url(url: str) -> BrokerAddress:
    try:
        parts = urlsplit(url.strip())
        port = parts.port
        if parts.fragment or "@" in parts.query:  # the start of a password would be taken for the host
            raise ValueError
    except ValueError:
        raise InputError(
            "broker URL: the host or port is malformed (in a password, write / ? # @ as %2F %3F %23 %40)"
        ) from None
    if parts.scheme not in DEFAULT_PORTS or not parts.hostname or parts.path not in ("", "/"):
        raise InputError("broker URL: expected mqtt://HOST[:PORT] or mqtts://HOST[:PORT]")
    options = dict(parse_qsl(parts.query, keep_blank_values=True))
    for name in options:
        if name not in OPTIONS:
            raise InputError(f"broker URL: unknown option {name!r}; the options are {', '.join(OPTIONS)}")
        if name in TLS_OPTIONS and parts.scheme == "mqtt":
            raise InputError(f"broker URL: {name} needs mqtts://, or the link would not be encrypted")
        if not Path(options[name]).is_file():
            raise InputError(f"broker URL: {name}: there is no file {options[name]!r}")
    if "key" in options and "cert" not in options:
        raise InputError("broker URL: key needs cert")
    password = unquote(parts.password) if parts.password else None
    files = {name: Path(options[name]).absolute() for name in TLS_OPTIONS if name in options}
    try:
        if "password_file" in options:
            password = Path(options["password_file"]).read_text(encoding="utf-8-sig").rstrip("\r\n")
        tls = tls_context(files) if parts.scheme == "mqtts" else None
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"broker URL: cannot use {', '.join(options.values())}: {error}") from None
    if password and not parts.username:
        raise InputError("broker URL: a password needs a user name, as in mqtts://USER@HOST")
    username = unquote(parts.username) if parts.username else None
    return BrokerAddress(parts.hostname, port or DEFAULT_PORTS[parts.scheme], username, password, tls, files)
