"""Takes each HTTP request through the gateway, after the checks that only browsers make necessary.

A browser lends its place on the network, its cookies and its client certificate to any page that it shows.
- A request that names another origin is refused, so such a page cannot command.
- Without sign-in, a Host that is not an address, "localhost" or one of `hosts` is refused. Otherwise a page
  could point its own DNS name at this server, and then be of the same origin.
- No page may frame ours, or it could put Resume under a person's pointer.
"""

import ipaddress
from collections.abc import Awaitable, Callable
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from litestar.connection import ASGIConnection
from litestar.handlers import BaseRouteHandler
from litestar.types import ASGIApp, Message, Receive, Scope, Send

from haulway.addresses import is_loopback
from haulway.api.gateway import Gateway, RequestContext
from haulway.api.identity import Caller, bearer_of
from haulway.api.policy import PUBLIC, Policy
from haulway.errors import RefusedError
from haulway.safety.reasons import Reason

Connection = ASGIConnection[Any, Any, Any, Any]

SESSION_COOKIE = "__Host-haulway"
PROBES = ("/healthz", "/readyz")  # HAProxy asks with OPTIONS, unless it is told otherwise
PROXY_HEADERS = frozenset({b"forwarded", b"x-forwarded-for", b"x-real-ip", b"via"})
EVERY_RESPONSE = [(b"x-content-type-options", b"nosniff"), (b"referrer-policy", b"same-origin")]
# Only our own files load, nothing inline runs, and no script can turn text into markup.
SECURITY_POLICY = (
    b"content-security-policy",
    b"default-src 'none'; script-src 'self'; style-src 'self'; font-src 'self'; img-src 'self'; "
    b"connect-src 'self'; require-trusted-types-for 'script'; trusted-types 'none'; "
    b"base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
)


def guarded(method: str, policy: Policy) -> dict[str, Any]:
    """The `opt` of a route handler. A handler without it is refused to everyone."""
    return {"method": method, "policy": policy}


def context_of(connection: Connection) -> RequestContext:
    context: RequestContext = connection.scope["state"]["context"]
    return context


def caller_of(connection: Connection) -> Caller:
    caller: Caller = connection.scope["state"]["caller"]
    return caller


def _admit(gateway: Gateway, connection: Connection) -> None:
    scope, options = connection.scope, connection.route_handler.opt
    if scope.get("method") == "OPTIONS":  # the router answers these itself, with the methods of the path
        options = guarded("list_methods", PUBLIC)
    if "policy" not in options:
        raise RefusedError(Reason.PERMISSION_DENIED, "this method has no access policy")
    headers: dict[bytes, bytes] = dict(scope["headers"])
    bearer = bearer_of(headers.get(b"authorization", b"").decode("latin-1"))
    if not bearer and b"cookie" in headers:
        bearer = connection.cookies.get(SESSION_COOKIE, "")
    peer = scope["client"][0] if scope["client"] else ""
    caller = scope["state"]["caller"] = Caller(
        "http",
        peer,
        # A proxy's word never makes a caller local, but it shows that the peer is not the caller.
        is_loopback(peer) and PROXY_HEADERS.isdisjoint(headers),
        scope["scheme"] == "https",
        bearer,
        scope["state"].get("certificate_name", ""),
        headers.get(b"x-request-id", b"").decode("latin-1"),
    )
    refusal = _foreign_page(gateway, headers)
    scope["state"]["context"] = gateway.admit(options["method"], options["policy"], caller, refusal)


def guard_for(gateway: Gateway) -> Callable[[Connection, BaseRouteHandler], Awaitable[None]]:
    async def guard(connection: Connection, handler: BaseRouteHandler) -> None:
        _admit(gateway, connection)

    return guard


def _foreign_page(gateway: Gateway, headers: dict[bytes, bytes]) -> RefusedError | None:
    host = headers.get(b"host", b"localhost").decode("latin-1").lower()
    if gateway.authentication == "none" and not _is_ours(host, gateway.access.hosts):
        return RefusedError("FOREIGN_HOST", f"to use the name {host[:300]!r}, add it to `hosts` in [access]")
    if (origin := headers.get(b"origin")) and origin.decode("latin-1").partition("://")[2].lower() != host:
        return RefusedError("FOREIGN_ORIGIN", "a page from another origin may not call this server")
    return None


@lru_cache(maxsize=64)
def _is_ours(host: str, names: tuple[str, ...]) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        if name != "localhost" and name not in map(str.lower, names):
            ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


def with_edge(app: ASGIApp) -> ASGIApp:
    """What applies before routing, and to every response, errors too."""

    async def edge(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = message["headers"] = [*message["headers"], *EVERY_RESPONSE]
                if all(name != SECURITY_POLICY[0] for name, _ in headers):
                    headers.append(SECURITY_POLICY)
                if caller := scope["state"].get("caller"):
                    headers.append((b"x-request-id", caller.correlation_id.encode()))
            await send(message)

        # A copy, since uvicorn must still know that the answer to a HEAD has no body.
        routed: Any = dict(scope)
        routed["path"] = scope["raw_path"].decode("ascii")  # still escaped, since an id may hold a slash
        if routed["method"] == "HEAD" or (
            routed["method"] == "OPTIONS" and routed["path"].rstrip("/") in PROBES
        ):
            routed["method"] = "GET"
        await app(routed, receive, send_with_headers)

    return edge
