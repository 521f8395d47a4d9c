"""The memory of a simulated PLC, and the link that reads it without a wire.

A simulated program publishes inputs and receives outputs here. The in-memory link and the three wire-level
simulators are only different ways to reach the same memory.
"""

import asyncio
from collections.abc import Callable, Mapping

from haulway.drivers.plc.link import Allowed, Link, Value, Values


class PlcMemory:
    def __init__(self) -> None:
        self.values: dict[str, Values] = {}
        self.programs: dict[str, Callable[[], object]] = {}  # by device; run after its outputs were written
        self.readers: list[Callable[[str], object]] = []  # told the device whose values have changed
        self.connected = True
        self.on_connection: list[Callable[[], object]] = []

    def publish(self, device: str, values: Mapping[str, Value]) -> None:
        known = self.values.setdefault(device, {})
        if not values.items() <= known.items():
            known.update(values)
            for changed in self.readers:
                changed(device)

    def receive(self, device: str, outputs: Mapping[str, Value]) -> None:
        self.publish(device, outputs)
        if program := self.programs.get(device):
            program()

    def set_connected(self, connected: bool) -> None:
        """Pulls the network cable, or plugs it in again. The program runs on."""
        self.connected = connected
        for changed in self.on_connection:
            changed()


class MemoryLink(Link):
    """Nothing polls: changes arrive in the next turn of the loop, and it is fresh until it is cut."""

    def __init__(self, name: str, memory: PlcMemory) -> None:
        super().__init__(name)
        self._memory = memory
        self._changed: dict[str, None] = {}
        self._callbacks: list[Callable[[], object]] = []
        self._due: asyncio.Handle | None = None
        self._open = False

    def start(self) -> None:
        self._open = True
        self._memory.readers.append(self._note)
        self._memory.on_connection.append(self._scan_soon)
        self._scan_soon()

    def close(self) -> None:
        if self._open:
            self._open = self.online = False
            self._memory.readers.remove(self._note)
            self._memory.on_connection.remove(self._scan_soon)
            if self._due:
                self._due.cancel()

    def write(self, device: str, outputs: Mapping[str, Value], allowed: Allowed | None = None) -> None:
        if self.online and self._memory.connected and (allowed is None or allowed()):
            self.values[device].update(outputs)
            self._memory.receive(device, outputs)

    def after_scan(self, callback: Callable[[], object]) -> None:
        self._callbacks.append(callback)
        self._scan_soon()

    def _note(self, device: str) -> None:
        self._changed[device] = None
        self._scan_soon()

    def _scan_soon(self) -> None:
        if self._due is None and self._open:
            self._due = asyncio.get_running_loop().call_soon(self._scan)

    def _scan(self) -> None:
        changed, callbacks = self._changed, self._callbacks
        self._changed, self._callbacks, self._due = {}, [], None
        if self._memory.connected:
            for device in changed if self.online else self._memory.values:
                self.values.setdefault(device, {}).update(self._memory.values[device])
            if self.online:
                self._tell(changed)
            else:
                self._set_online(True)
        else:
            self._set_online(False, "does not answer")
        for callback in callbacks:
            callback()
