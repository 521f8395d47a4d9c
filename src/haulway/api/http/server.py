"""The HTTP listener. It shares the control loop, and leaves signals to the program that starts it."""

import asyncio
import socket
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from typing import cast

import httptools
import uvicorn
from litestar.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.server import ServerState

from haulway.addresses import is_loopback, join_address, split_address
from haulway.api.backend import Backend, SafetyPlane
from haulway.api.gateway import Gateway, Listener
from haulway.api.http.app import build_app, build_standby_app
from haulway.api.http.console import console_routes
from haulway.api.http.guard import with_edge
from haulway.api.http.problems import MEDIA_TYPE, problem
from haulway.api.usage import UsageMeter
from haulway.clock import loop_speed
from haulway.errors import InputError

MAX_HEAD_BYTES = 64 << 10
KEEP_ALIVE_S = 120  # longer than clients keep theirs, or a request could meet a closing connection
TLS_HANDSHAKE_S = 30
CLOSE_LIMIT_S = 1.0


class _Connection(HttpToolsProtocol):
    """Adds what uvicorn lacks: the client's certificate, limits on a request's head, and offers of HTTP/2."""

    _head_bytes: int | None = 0  # None while a body is being read

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        subject = (transport.get_extra_info("peercert") or {}).get("subject", ())
        names = [value for part in subject for key, value in part if key == "commonName"]
        self.app_state = {"certificate_name": names[0] if names else ""}
        self._await_head()

    def connection_lost(self, exc: Exception | None) -> None:
        self._head_timer.cancel()
        super().connection_lost(exc)

    def _await_head(self) -> None:
        self._head_timer = self.loop.call_later(self.timeout_keep_alive, self.transport.close)

    def data_received(self, data: bytes) -> None:
        head_bytes, last_request, self._data = self._head_bytes, self.cycle, data
        super().data_received(data)
        self._data = b""
        if head_bytes is not None and self.cycle is last_request:  # all of it was part of an unfinished head
            self._head_bytes = head_bytes + len(data)
            if self._head_bytes > MAX_HEAD_BYTES:
                self._refuse(f"a request's line and headers have at most {MAX_HEAD_BYTES} bytes")
            elif self._head_timer.cancelled():
                self._await_head()

    def send_400_response(self, msg: str) -> None:
        self._refuse("this is not HTTP/1.1; in a URL, percent-encode spaces and all that is not ASCII")

    def _refuse(self, detail: str) -> None:
        body = problem(400, "BAD_REQUEST", detail)
        head = f"content-type: {MEDIA_TYPE}\r\ncontent-length: {len(body)}\r\nconnection: close"
        self.transport.write(f"HTTP/1.1 400 Bad Request\r\n{head}\r\n\r\n".encode() + body)
        self.transport.close()

    def _should_upgrade(self) -> bool:
        """uvicorn then starts no request that asks for an upgrade, and leaves it to the next method."""
        return True

    def handle_websocket_upgrade(self) -> None:
        """Reads the request again without its `Upgrade`, for which the parser has skipped its body.

        Java's own client asks for one by default, and a lost body would turn "resume this" into "resume all".
        """
        upgrade = sys.exception()
        assert isinstance(upgrade, httptools.HttpParserUpgrade)
        kept = [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
        if len(kept) == len(self.headers):
            self._refuse("this server is no proxy")
            return
        line = b"%b %b HTTP/%b" % (
            self.parser.get_method(),
            self.url,
            self.parser.get_http_version().encode(),
        )
        self.parser = httptools.HttpRequestParser(self)
        self.data_received(b"\r\n".join([line, *kept, b"", self._data[upgrade.args[0] :]]))

    def on_headers_complete(self) -> None:
        self._head_timer.cancel()
        self._head_bytes = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        super().on_message_complete()


def _bind(address: str) -> socket.socket:
    host, port = split_address(address, any_free=True)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)  # asyncio then sets NODELAY
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((host, port))
        listener.listen()
    except OSError as error:
        listener.close()
        raise InputError(
            f"cannot serve HTTP on {address}: {error.strerror}; choose another with --http"
        ) from error
    return listener


@asynccontextmanager
async def serve_http(plane: SafetyPlane, gateway: Gateway, address: str) -> AsyncIterator[str]:
    """Yields the server's URL. Port 0 takes a free one. Raises InputError if it may not or cannot listen."""
    async with AsyncExitStack() as stack:
        console = []
        if isinstance(plane, Backend):
            usage = UsageMeter(plane)
            stack.callback(asyncio.create_task(usage.run()).cancel)
            console = console_routes(plane, usage)
        yield await stack.enter_async_context(_serve(build_app(plane, gateway, *console), gateway, address))


def serve_standby(gateway: Gateway, address: str, why: Callable[[], str]) -> AbstractAsyncContextManager[str]:
    """For a server that waits for the lead: it is alive, and refuses all else."""
    return _serve(build_standby_app(gateway, why), gateway, address)


@asynccontextmanager
async def _serve(app: ASGIApp, gateway: Gateway, address: str) -> AsyncIterator[str]:
    host, _ = split_address(address, any_free=True)
    gateway.check_listener(address, is_loopback(host))
    config = uvicorn.Config(
        with_edge(app),
        interface="asgi3",
        lifespan="off",
        ws="none",
        proxy_headers=False,  # or a header would choose the peer
        log_config=None,
        access_log=False,
        timeout_keep_alive=round(KEEP_ALIVE_S * loop_speed()),
    )
    config.load()
    state = ServerState()
    listener = _bind(address)
    url = f"{'https' if gateway.tls else 'http'}://{join_address(host, listener.getsockname()[1])}"
    server = await asyncio.get_running_loop().create_server(
        lambda: _Connection(config, state, {}),
        sock=listener,
        backlog=config.backlog,
        ssl=gateway.tls.context if gateway.tls else None,
        ssl_handshake_timeout=TLS_HANDSHAKE_S * loop_speed() if gateway.tls else None,
    )
    try:
        with gateway.listening(Listener("http", url, is_loopback(host))):
            yield url
    finally:
        server.close()
        await _finish_requests(state)


async def _finish_requests(state: ServerState) -> None:
    for connection in list(state.connections):
        connection.shutdown()
    if state.tasks:
        await asyncio.wait(state.tasks, timeout=CLOSE_LIMIT_S * loop_speed())
    for connection in list(state.connections):  # streams and long polls do not end by themselves
        cast(_Connection, connection).transport.abort()
    await asyncio.sleep(0)
    for task in list(state.tasks):
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task
