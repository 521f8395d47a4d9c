"""Finds the client and the simulator for a PLC's protocol. A library is imported only if the site needs it."""

import asyncio
from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any, Protocol

from haulway.clock import loop_speed
from haulway.drivers.plc.link import Allowed
from haulway.drivers.plc.memory import PlcMemory
from haulway.drivers.plc.program import SimulatedPlc
from haulway.drivers.plc.scan import COUNTER_TOP, ScannedLink
from haulway.errors import InputError, how_to_add
from haulway.site.plc_map import Wiring

CLASSES = {"modbus": "Modbus", "opcua": "OpcUa", "s7": "S7"}
PLC_HEARTBEAT_S = 0.2
HOST_SILENCE_S = 3.0


class Simulator(Protocol):
    async def start(self) -> None: ...

    async def stop(self) -> None: ...


def _find(wiring: Wiring, module: str, role: str) -> Callable[..., Any]:
    protocol = wiring.endpoint.protocol
    try:
        found: Callable[..., Any] = resolve_name(
            f"{__package__}.{protocol}.{module}:{CLASSES[protocol]}{role}"
        )
    except ModuleNotFoundError as error:
        raise InputError(f"{wiring.endpoint} needs {error.name}: {how_to_add(protocol)}") from None
    return found


def open_link(wiring: Wiring, leading: Allowed = lambda: True) -> ScannedLink:
    wire = _find(wiring, "client", "Wire")(wiring.plc, wiring.signals, wiring.endpoint)
    return ScannedLink(wiring.plc, wiring.signals, wire, wiring.map_id, leading)


class PlcServer:
    """Puts a simulated PLC on the network, and adds what only a real link needs: the two heartbeats."""

    def __init__(self, wiring: Wiring, plc: SimulatedPlc) -> None:
        self.wiring = wiring
        self.halted = False  # like a PLC in STOP, it then answers but shows no heartbeat
        self._memory: PlcMemory = plc.memory
        self._loop = asyncio.get_running_loop()
        self._simulator: Simulator = _find(wiring, "simulator", "Simulator")(
            wiring.plc, wiring.signals, wiring.endpoint, plc.memory
        )
        self._timer: asyncio.TimerHandle | None = None
        self._host_heard_s = -float("inf")
        name = wiring.plc.name
        plc.memory.publish(name, {"heartbeat": 0, "map_id": wiring.map_id or 0})
        if any((signal.device, signal.name) == (name, "host_heartbeat") for signal in wiring.signals):
            plc.memory.programs[name] = self._hear_host
            plc.hears_host = lambda: self._loop.time() - self._host_heard_s < HOST_SILENCE_S * loop_speed()

    async def start(self) -> None:
        try:
            await self._simulator.start()
        except OSError as error:
            raise InputError(f"cannot serve the PLC at {self.wiring.endpoint}: {error}") from None
        self._beat(0)

    async def stop(self) -> None:
        """It may be started again."""
        if self._timer:
            self._timer.cancel()
            self._timer = None
            await self._simulator.stop()

    def _hear_host(self) -> None:
        self._host_heard_s = self._loop.time()

    def _beat(self, count: int) -> None:
        if not self.halted:
            # Every other value is 0, so that it also toggles where the heartbeat is a single bit.
            self._memory.publish(self.wiring.plc.name, {"heartbeat": count % 2 * (count % COUNTER_TOP)})
        self._timer = self._loop.call_later(PLC_HEARTBEAT_S * loop_speed(), self._beat, count + 1)
