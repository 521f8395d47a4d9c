"""Serves a simulated PLC's memory over Modbus TCP."""

import logging
import struct
from collections.abc import Sequence
from functools import partial

from pymodbus.constants import ExcCodes
from pymodbus.server import ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice
from pymodbus.simulator.simcore import SimCore

from haulway.drivers.plc.blocks import Image
from haulway.drivers.plc.memory import PlcMemory
from haulway.site.plc import Plc
from haulway.site.plc_addresses import BIT_TABLES, Endpoint, Signal

TABLES = {1: "coil", 5: "coil", 15: "coil", 2: "di", 4: "ir"}  # by function code; the rest use "hr"

logging.getLogger("pymodbus").setLevel(logging.CRITICAL)  # what matters is raised, in our own words


class _Tables(SimCore):
    """Takes the place of pymodbus's own memory, which checks every register of a request one by one."""

    def __init__(self, device: SimDevice, image: Image) -> None:
        super().__init__(device)
        self._image = image

    async def async_getValues(
        self, device_id: int, func_code: int, address: int, count: int = 1
    ) -> list[int] | list[bool] | ExcCodes:
        table = TABLES.get(func_code, "hr")
        width = 1 if table in BIT_TABLES else 2
        data = self._image.read(table, address * width, count * width)
        if data is None:
            return ExcCodes.ILLEGAL_ADDRESS
        return [bool(bit) for bit in data] if width == 1 else list(struct.unpack(f">{count}H", data))

    async def async_setValues(
        self, device_id: int, func_code: int, address: int, values: Sequence[int] | Sequence[bool]
    ) -> ExcCodes | None:
        if TABLES.get(func_code) == "coil":
            stored = self._image.write("coil", address, bytes(values))
        else:
            stored = self._image.write("hr", address * 2, struct.pack(f">{len(values)}H", *values))
        return None if stored else ExcCodes.ILLEGAL_ADDRESS


class ModbusSimulator:
    def __init__(self, plc: Plc, signals: Sequence[Signal], endpoint: Endpoint, memory: PlcMemory) -> None:
        self._endpoint = endpoint
        self._new_image = partial(Image, plc, signals, memory)

    async def start(self) -> None:
        device = SimDevice(0, SimData(0, datatype=DataType.REGISTERS))
        self._server = ModbusTcpServer(device, address=(self._endpoint.host, self._endpoint.port))
        if not await self._server.listen():
            raise OSError("the port is in use, or the address is not this machine's")
        self._image = self._new_image()
        self._server.context = _Tables(device, self._image)

    async def stop(self) -> None:
        self._server.close()
        self._image.close()
