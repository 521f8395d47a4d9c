"""Serves a simulated PLC's memory over S7. python-snap7's server reads and writes it from its own threads."""

import asyncio
from collections.abc import Sequence
from functools import partial

from snap7.error import S7Error
from snap7.server import EVC_DATA_WRITE, Server
from snap7.type import SrvArea, SrvEvent

from haulway.drivers.plc.blocks import Image
from haulway.drivers.plc.memory import PlcMemory
from haulway.site.plc import Plc
from haulway.site.plc_addresses import Endpoint, Signal

AREAS = {"M": SrvArea.MK, "I": SrvArea.PE, "Q": SrvArea.PA}


class S7Simulator:
    def __init__(self, plc: Plc, signals: Sequence[Signal], endpoint: Endpoint, memory: PlcMemory) -> None:
        self._endpoint = endpoint
        self._new_image = partial(Image, plc, signals, memory)

    async def start(self) -> None:
        loop, image = asyncio.get_running_loop(), self._new_image()
        self._image, self._server = image, Server(log=False)
        names = {}
        for name, data in image.areas.items():
            area, number = (AREAS[name], 0) if name in AREAS else (SrvArea.DB, int(name.removeprefix("DB")))
            self._server.register_area(area, number, data)
            names[int(area), number] = name

        def on_event(event: SrvEvent) -> None:
            if event.EvtCode == EVC_DATA_WRITE:
                area = names[event.EvtParam1, event.EvtParam2]
                loop.call_soon_threadsafe(image.written, area, event.EvtParam3, event.EvtParam4)

        self._server.set_events_callback(on_event)
        try:
            self._server.start_to(self._endpoint.host.replace("localhost", "127.0.0.1"), self._endpoint.port)
        except (S7Error, ValueError) as error:
            image.close()
            raise OSError(str(error)) from error

    async def stop(self) -> None:
        await asyncio.to_thread(self._server.stop)
        self._image.close()
