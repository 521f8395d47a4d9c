"""A TCP connection that carries one request at a time.

Rules:
- A request is never repeated, and a late answer is never taken for the next one's: after any trouble the
  connection is dropped, and the next request opens another.
- RefusedError means that nothing was sent. After an OSError, nobody knows.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from haulway.clock import loop_speed
from haulway.drivers.sockets import abandon
from haulway.errors import RefusedError
from haulway.safety import Permit, Reason

Answer = TypeVar("Answer")
ANSWER_LIMIT_S = 2.0


def expect_permitted(permit: Permit, *, begun: bool = False) -> None:
    """A command's validity is for its start, so it does not bind the later steps of one that has `begun`."""
    refusal = permit.lapsed()
    if refusal and not (begun and refusal.reason is Reason.DEADLINE_EXCEEDED_BEFORE_DISPATCH):
        raise refusal.error()


class TcpLink(Generic[Answer]):
    def __init__(
        self, host: str, port: int, read: Callable[[asyncio.StreamReader], Awaitable[Answer]]
    ) -> None:
        self._address = host, port
        self._read = read
        self._turn = asyncio.Lock()
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def open(self) -> None:
        async with self._turn:
            await self._opened()

    async def _opened(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        if self._streams and (self._streams[0].at_eof() or self._streams[1].is_closing()):
            self.close()
        if self._streams is None:
            async with asyncio.timeout(ANSWER_LIMIT_S * loop_speed()):
                self._streams = await asyncio.open_connection(*self._address)
        return self._streams

    async def ask(self, request: bytes, permit: Permit | None = None, *, begun: bool = False) -> Answer:
        """With a permit, the request leaves only if that still holds."""
        async with self._turn:
            try:
                reader, writer = await self._opened()
            except OSError as error:
                if permit is None:
                    raise
                raise RefusedError(Reason.DEVICE_DISCONNECTED, f"cannot be reached: {error!r}") from error
            if permit:
                expect_permitted(permit, begun=begun)
            try:
                writer.write(request)
                async with asyncio.timeout(ANSWER_LIMIT_S * loop_speed()):
                    return await self._read(reader)
            except BaseException as error:
                self.close()
                if isinstance(error, EOFError | asyncio.LimitOverrunError):
                    raise ConnectionError("the connection ended within an answer") from error
                raise

    def close(self) -> None:
        if self._streams:
            abandon(self._streams[1].transport)
            self._streams = None
