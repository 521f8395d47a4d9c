"""The on-board PLC over Modbus TCP, and the radio handle whose receiver is wired to it."""

import asyncio
from typing import Any

from haulway.drivers.onboard.register_map import DEVICE, PlcConfig, read_link, read_map
from haulway.drivers.plc.modbus.client import ModbusWire
from haulway.drivers.plc.scan import ScannedLink
from haulway.vehicle.manual import Reading
from haulway.vehicle.modes import HandleMode
from haulway.vehicle.plc import Output, Plc, Signals

_SIGNALS = [name for name in Signals.__struct_fields__ if name != "linked"]


class ModbusPlc(Plc):
    """Outputs are levels, not commands: after a lost link, all are written again as they are by then."""

    def __init__(self, config: PlcConfig) -> None:
        super().__init__()
        signals, self._constants = read_map(config)
        settings, endpoint = read_link(config)
        self._link = ScannedLink(settings, signals, ModbusWire(settings, signals, endpoint))
        self._link.watch(DEVICE, self._scanned)
        wired = {signal.name for signal in signals if signal.output}
        self._wanted: dict[str, int] = {output: 0 for output in Output if output in wired}
        self._written: dict[str, int] = {}
        self._flush_due = False
        self._handle: Reading | None = None

    def start(self) -> None:
        self._link.start()

    async def stop(self) -> None:
        """Lets the last outputs leave first."""
        self._flush()
        written = asyncio.Event()
        self._link.after_scan(written.set)
        await written.wait()  # bounded by the link's own time-out
        self._link.close()

    def set(self, output: Output, value: int) -> None:
        if output in self._wanted:
            self._wanted[output] = int(value)
            if not self._flush_due:
                self._flush_due = True
                asyncio.get_running_loop().call_soon(self._flush)

    def read(self) -> Reading | None:
        return self._handle

    def ask_for(self, mode: HandleMode) -> None:
        self.set(Output.ASK_HANDLE_MODE, mode)

    def _flush(self) -> None:
        self._flush_due = False
        changed = {name: value for name, value in self._wanted.items() if self._written.get(name) != value}
        if changed and self._link.online:
            self._written |= changed
            self._link.write(DEVICE, changed)

    def _scanned(self) -> None:
        if not self._link.online:
            self._written, self._handle = {}, None
            self.update(Signals(battery_percent=self.signals.battery_percent))
            return
        values: dict[str, Any] = {**self._link.values[DEVICE], **self._constants}
        self._handle = Reading(**{name: values[f"handle_{name}"] for name in Reading.__struct_fields__})
        self.update(Signals(linked=True, **{name: values[name] for name in _SIGNALS}))
        self._flush()
