"""Fetches what a message links to. Anyone who can publish on the broker can send a link, so it is not trusted.

It must name a configured host, no redirect is followed, and the size is bounded. No error repeats the link,
which may hold a token.
"""

import ssl
from collections.abc import Awaitable, Callable, Iterable

import httpx

from haulway.vehicle.ports import HardwareError

SILENCE_S = 30
USUAL_PORTS = {"http": 80, "https": 443}


def allowed_url(link: str, hosts: Iterable[str], schemes: tuple[str, ...]) -> httpx.URL:
    """Each of `hosts` is HOST:PORT, or HOST for the scheme's usual port."""
    try:
        url = httpx.URL(link)
    except httpx.InvalidURL:
        raise HardwareError("the link is no URL") from None
    if url.scheme not in schemes:
        raise HardwareError(f"the link must use {' or '.join(schemes)}")
    host = url.netloc.decode()
    with_port = host if url.port else f"{host}:{USUAL_PORTS[url.scheme]}"
    if not any(named.lower() in (host, with_port) for named in hosts):
        raise HardwareError(f"{host} is not among the hosts that the vehicle's config names")
    return url


async def download(
    url: httpx.URL, tls: ssl.SSLContext, max_bytes: int, take: Callable[[bytes], Awaitable[object]]
) -> None:
    size = 0
    try:
        async with (
            httpx.AsyncClient(verify=tls, trust_env=False, timeout=SILENCE_S) as client,
            client.stream("GET", url, headers={"Accept-Encoding": "identity"}) as response,
        ):
            if response.status_code != 200:
                raise HardwareError(f"the host answered {response.status_code}")
            async for chunk in response.aiter_raw():
                if (size := size + len(chunk)) > max_bytes:
                    raise HardwareError(f"the download is over the limit of {max_bytes} bytes")
                await take(chunk)
    except (httpx.HTTPError, ssl.SSLError) as error:
        raise HardwareError(f"the download failed: {error!r}") from None
