"""Reads and writes a Modbus TCP server's four tables."""

import logging
import struct
from collections.abc import Awaitable, Callable, Sequence

from pymodbus import ModbusException
from pymodbus.client import AsyncModbusTcpClient
from pymodbus.pdu import ModbusPdu, PDUexception

from haulway.clock import loop_speed
from haulway.drivers.plc.blocks import BlockWire
from haulway.drivers.plc.scan import WireError
from haulway.drivers.sockets import abandon, reset_on_close
from haulway.site.plc import Plc
from haulway.site.plc_addresses import BIT_TABLES, Endpoint, Signal

# It would log every failed attempt to connect. The link logs each change once.
logging.getLogger("pymodbus").setLevel(logging.CRITICAL)

EXCEPTIONS = {
    1: "illegal function",
    2: "illegal address",
    3: "illegal value",
    4: "device failure",
    6: "busy",
    10: "no path through the gateway",
    11: "no answer behind the gateway",
}


class ModbusWire(BlockWire):
    max_bytes = 250  # 125 registers, the protocol's limit

    def __init__(self, plc: Plc, signals: Sequence[Signal], endpoint: Endpoint) -> None:
        super().__init__(plc, signals)
        self._endpoint = endpoint
        self._client: AsyncModbusTcpClient | None = None

    async def open(self) -> None:
        # No retry and no reconnect inside the library: it would send an old write again.
        self._client = AsyncModbusTcpClient(
            self._endpoint.host,
            port=self._endpoint.port,
            timeout=self.plc.timeout_s * loop_speed(),
            retries=0,
            reconnect_delay=0,
        )
        if not await self._client.connect():
            raise WireError(f"cannot be reached at {self._endpoint}")
        reset_on_close(self._client.ctx.transport)

    async def disconnect(self) -> None:
        if self._client:
            abandon(self._client.ctx.transport)
            self._client.close()
            self._client = None

    async def read_bytes(self, area: str, start: int, size: int) -> bytes:
        client, unit = self._connected(), self.plc.unit
        if area in BIT_TABLES:
            read = client.read_coils if area == "coil" else client.read_discrete_inputs
            return bytes((await _ask(lambda: read(start, count=size, device_id=unit))).bits)
        read = client.read_holding_registers if area == "hr" else client.read_input_registers
        words = (await _ask(lambda: read(start // 2, count=size // 2, device_id=unit))).registers
        return struct.pack(f">{len(words)}H", *words)

    async def write_bytes(self, area: str, start: int, data: bytes) -> None:
        client, unit = self._connected(), self.plc.unit
        if area == "coil":
            await _ask(lambda: client.write_coils(start, [bool(bit) for bit in data], device_id=unit))
        else:
            words = list(struct.unpack(f">{len(data) // 2}H", data))
            await _ask(lambda: client.write_registers(start // 2, words, device_id=unit))

    def _connected(self) -> AsyncModbusTcpClient:
        if not self._client or not self._client.connected:
            raise ConnectionResetError("it closed the connection")
        return self._client


async def _ask(request: Callable[[], Awaitable[ModbusPdu]]) -> ModbusPdu:
    try:
        reply = await request()
    except ModbusException as error:
        raise TimeoutError from error
    if isinstance(reply, PDUexception):
        raise WireError(f"replies '{EXCEPTIONS.get(reply.exception_code, reply.exception_code)}'")
    return reply
