"""An on-board PLC to try the controller against: it serves a config's register map over Modbus TCP."""

import asyncio

from msgspec.structs import asdict

from haulway.drivers.onboard.register_map import DEVICE, PlcConfig, read_link, read_map
from haulway.drivers.plc.link import Values
from haulway.drivers.plc.memory import PlcMemory
from haulway.drivers.plc.modbus.simulator import ModbusSimulator
from haulway.drivers.plc.scan import COUNTER_TOP
from haulway.sim.agv_parts import CONFIRMATIONS, READY
from haulway.vehicle.plc import Output

CYCLE_S = 0.05


class PlcSimulator:
    """Starts ready and in automatic mode. A lift stroke takes two cycles, and a pallet is there if `pallet`."""

    def __init__(self, config: PlcConfig) -> None:
        self.running = True  # False is a PLC in STOP: it answers, with frozen values
        self.pallet = True
        self._memory = PlcMemory()
        signals, _ = read_map(config)
        settings, endpoint = read_link(config)
        self._server = ModbusSimulator(settings, signals, endpoint, self._memory)
        self.change(**{signal.name: 0 for signal in signals} | asdict(READY) | {"battery_percent": 100})

    @property
    def values(self) -> Values:
        """Inputs and outputs, by name."""
        return self._memory.values[DEVICE]

    def change(self, **inputs: int) -> None:
        self._memory.publish(DEVICE, inputs)

    async def start(self) -> None:
        await self._server.start()
        self._cycle()

    async def stop(self) -> None:
        self._timer.cancel()
        await self._server.stop()

    def _cycle(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(CYCLE_S, self._cycle)
        if not self.running:
            return
        self.change(heartbeat=self._read("heartbeat") % COUNTER_TOP + 1)
        self.change(handle_mode=self._read(Output.ASK_HANDLE_MODE))
        for output, confirmations in CONFIRMATIONS.items():
            self.change(**dict.fromkeys(confirmations, self._read(output)))
        if self._read(Output.TURN_TABLE):
            degrees = self._read(Output.TABLE_TARGET_DEG)
            self.change(table_deg=degrees, lift_home=not degrees)
        if self._read(Output.LIFT_UP):
            self.change(lifted_up=not self._read("lifted_down"), lifted_down=False, has_load=self.pallet)
        elif self._read(Output.LIFT_DOWN):
            self.change(lifted_down=not self._read("lifted_up"), lifted_up=False, has_load=False)

    def _read(self, name: str) -> int:
        return int(self.values.get(name, 0))
