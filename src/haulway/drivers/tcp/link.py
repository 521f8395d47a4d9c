"""A TCP connection that carries one request at a time.

Rules:
- A request is never repeated, and a late answer is never taken for the next one's: after any trouble the
  connection is reset, and the next request opens another.
- `UnreachableError` means that nothing was sent. After any other OSError, nobody knows.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from haulway.addresses import AddressError, join_address, split_address
from haulway.clock import loop_speed
from haulway.drivers.sockets import RESET_ON_CLOSE
from haulway.site.sections import Name, Section

Answer = TypeVar("Answer")
# Raises ValueError for an answer that makes no sense, or that belongs to another request.
Read = Callable[[asyncio.StreamReader], Awaitable[Answer]]
ANSWER_LIMIT_S = 2.0


class HostOptions(Section, frozen=True, kw_only=True):
    host: Name

    def __post_init__(self) -> None:
        try:
            split_address(join_address(self.host, 1))
        except AddressError:
            raise ValueError("host must be a name or an IP address alone; the port has its own key") from None


class UnreachableError(ConnectionError):
    pass


class TcpLink:
    def __init__(self, host: str, port: int, limit_s: float = ANSWER_LIMIT_S) -> None:
        """`limit_s` is on the wall's clock, for connecting and again for each answer."""
        self._address, self._limit_s = (host, port), limit_s
        self._turn = asyncio.Lock()
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def open(self) -> None:
        async with self._turn:
            await self._opened()

    async def _opened(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        if self._streams and (self._streams[0].at_eof() or self._streams[1].is_closing()):
            self.close()
        if self._streams is None:
            try:
                async with asyncio.timeout(self._limit_s * loop_speed()):
                    self._streams = await asyncio.open_connection(*self._address)
                # From the start, so that it also holds if the process dies.
                self._streams[1].get_extra_info("socket").setsockopt(*RESET_ON_CLOSE)
            except (OSError, UnicodeError) as error:  # the second for a name such as "a..b"
                cause = str(error) or "timed out"
                raise UnreachableError(f"{join_address(*self._address)} ({cause})") from error
        return self._streams

    async def ask(
        self, request: bytes, read: Read[Answer], last_look: Callable[[], object] = lambda: None
    ) -> Answer:
        """`last_look` is called when the connection stands, and raises to keep the request back."""
        async with self._turn:
            reader, writer = await self._opened()
            last_look()
            try:
                writer.write(request)
                async with asyncio.timeout(self._limit_s * loop_speed()):
                    return await read(reader)
            except BaseException as error:  # also when cancelled
                self.close()
                if isinstance(error, EOFError):
                    raise ConnectionError("the connection ended before its answer") from error
                if isinstance(error, ValueError | RecursionError | asyncio.LimitOverrunError):
                    raise ConnectionError(str(error)) from error
                raise

    def close(self) -> None:
        if self._streams:
            self._streams[1].transport.abort()
            self._streams = None
