"""One CAN bus, shared by the drives on it.

Its heartbeat comes from the event loop, not from a thread or the kernel: the drives stop by themselves when the
loop hangs, just as when the process dies.
"""

import asyncio
from contextlib import suppress
from weakref import WeakValueDictionary

import canopen

from haulway.clock import loop_speed
from haulway.drivers.cia402.objects import HEARTBEAT, NMT_OPERATIONAL, SYNC
from haulway.safety.threads import Lane

HEARTBEAT_S = 0.1


class Network(canopen.Network):
    NOTIFIER_CYCLE = 0.05  # so long does it take to close


class Bus:
    def __init__(self, interface: str, channel: str, bitrate: int, host_node: int) -> None:
        self.settings = bitrate, host_node
        self.nodes: set[int] = set()  # that a driver has been built for
        self.network: Network | None = None
        self._address = {"interface": interface, "channel": channel, "bitrate": bitrate}
        self._host_node = host_node
        self._users: set[int] = set()
        self._turn = asyncio.Lock()
        self._lane = Lane(f"CAN {channel}")
        self._beat: asyncio.TimerHandle | None = None
        self._broken = False

    async def join(self, node: int) -> Network:
        async with self._turn:
            if self._broken:
                await self._close()
            if self.network is None:
                network = Network()
                await self._lane.run(lambda: network.connect(**self._address))
                self.network, self._broken = network, False
                self._send_heartbeat()
            self._users.add(node)
            return self.network

    async def leave(self, node: int) -> None:
        async with self._turn:
            self._users.discard(node)
            if not self._users:
                await self._close()

    async def _close(self) -> None:
        network, self.network = self.network, None
        if self._beat:
            self._beat.cancel()
        if network is not None:
            with suppress(Exception):  # it raises again whatever broke it
                await self._lane.run(network.disconnect)

    def carries(self, network: Network) -> bool:
        return network is self.network and not self._broken

    def send(self, can_id: int, data: bytes) -> None:
        """Never raises. A frame that is lost breaks the bus, so each drive's next read fails."""
        try:
            if self.network is not None:  # it is a mapping of its nodes, and so falsy
                self.network.send_message(can_id, data)
        except Exception:  # each kind of adapter has errors of its own
            self._broken = True

    def sync(self) -> None:
        self.send(SYNC, b"")

    def _send_heartbeat(self) -> None:
        self.send(HEARTBEAT + self._host_node, bytes([NMT_OPERATIONAL]))
        self._beat = asyncio.get_running_loop().call_later(HEARTBEAT_S * loop_speed(), self._send_heartbeat)


_BUSES: WeakValueDictionary[tuple[object, str, str], Bus] = WeakValueDictionary()


def shared_bus(interface: str, channel: str, bitrate: int, host_node: int) -> Bus:
    key = asyncio.get_running_loop(), interface, channel
    if (bus := _BUSES.get(key)) is None:
        bus = _BUSES[key] = Bus(interface, channel, bitrate, host_node)
    return bus
