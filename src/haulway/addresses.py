"""Hosts and ports, judged and written alike by every listener and every driver."""

from contextlib import suppress
from functools import lru_cache
from ipaddress import ip_address
from urllib.parse import urlsplit

from haulway.errors import InputError


class AddressError(InputError, ValueError):
    """As a ValueError it gets its place in the file, when a table's own check raises it."""


@lru_cache(maxsize=1024)
def is_loopback(host: str) -> bool:
    """Any name but "localhost" counts as remote: what it resolves to can change."""
    try:
        address = ip_address(host)
    except ValueError:
        return host == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def split_address(
    address: str, default_port: int | None = None, *, any_free: bool = False
) -> tuple[str, int]:
    """Port 0 is only for a listener that may take `any_free` one."""
    with suppress(ValueError):
        parts = urlsplit(f"//{address}")
        port = default_port if parts.port is None else parts.port
        only_that = parts.netloc == address and parts.username is None and " " not in address
        if only_that and parts.hostname and port is not None and (port or any_free):
            return parts.hostname, port
    raise AddressError(
        f"{address!r} is not an address: write HOST:PORT, such as 127.0.0.1:8080 or [::1]:8080"
    )
