"""Reads and writes an S7 PLC's data blocks, flags, inputs and outputs."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from snap7.async_client import AsyncClient
from snap7.error import S7ConnectionError, S7Error, S7TimeoutError
from snap7.type import Area

from haulway.drivers.plc.blocks import BlockWire
from haulway.drivers.plc.scan import WireError
from haulway.drivers.sockets import abandon, reset_on_close
from haulway.site.plc import Plc
from haulway.site.plc_addresses import Endpoint, Signal

# It would log every attempt to connect. The link logs each change once.
logging.getLogger("snap7").setLevel(logging.CRITICAL)

AREAS = {"M": Area.MK, "I": Area.PE, "Q": Area.PA}
READ_REPLY_HEAD_BYTES = 18


class S7Wire(BlockWire):
    def __init__(self, plc: Plc, signals: Sequence[Signal], endpoint: Endpoint) -> None:
        super().__init__(plc, signals)
        self._endpoint = endpoint
        self._client = AsyncClient()

    async def open(self) -> None:
        self._client = AsyncClient()
        try:
            await self._client.connect(self._endpoint.host, self.plc.rack, self.plc.slot, self._endpoint.port)
        except S7Error as error:
            raise WireError(f"cannot be reached at {self._endpoint}") from error
        reset_on_close(self._transport())
        self.max_bytes = self._client.pdu_length - READ_REPLY_HEAD_BYTES

    async def disconnect(self) -> None:
        abandon(self._transport())

    def _transport(self) -> object:
        connection = self._client.connection
        return connection and connection._writer and connection._writer.transport

    async def read_bytes(self, area: str, start: int, size: int) -> bytes:
        with _translated():
            return bytes(await self._client.read_area(*_area(area), start, size))

    async def write_bytes(self, area: str, start: int, data: bytes) -> None:
        with _translated():
            await self._client.write_area(*_area(area), start, bytearray(data))


def _area(name: str) -> tuple[Area, int]:
    return (AREAS[name], 0) if name in AREAS else (Area.DB, int(name.removeprefix("DB")))


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except (S7ConnectionError, S7TimeoutError) as error:
        raise TimeoutError from error
    except S7Error as error:
        raise WireError(f"replies '{error}'") from error
