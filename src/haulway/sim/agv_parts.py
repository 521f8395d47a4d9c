"""The simulated vehicle's PLC, battery, load handler and scanner. None of them ticks."""

import asyncio
import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from msgspec.structs import replace

from haulway.site.curves import angle_between
from haulway.site.sections import Battery
from haulway.vehicle.plc import Output, Plc, Signals
from haulway.vehicle.ports import Cargo, HardwareError, Navigation, Pose

READY = Signals(
    linked=True,
    switch_automatic=True,
    left_motor_ready=True,
    right_motor_ready=True,
    lift_motor_ready=True,
    lifted_down=True,
    lift_home=True,
    safety_speed=4,
)
CONFIRMATIONS = {
    Output.ENABLE_CHARGER: ("charger_enabled", "charging"),
    Output.MUTE_BASE: ("muted_base",),
    Output.MUTE_LOAD: ("muted_load",),
}
STANDING_DRAIN = 0.1  # as a share of the drain while driving
TABLE_RAD_S = math.radians(60)
LIFT_S = 1.0
SCAN_S = 0.3


class World(Protocol):
    """Where pallets come from and go to. A cancelled transfer has moved nothing.

    `station` is the action's stationName, which decides between stations that share a node.
    """

    async def pick(self, serial: str, pose: Pose, duration_s: float, station: str | None) -> str | None:
        """Returns the pallet's name, if it has one. Raises HardwareError."""

    async def drop(self, serial: str, pose: Pose, duration_s: float, station: str | None) -> None: ...


class Anywhere:
    """A world with a pallet wherever one is picked, and room wherever one is dropped."""

    async def pick(self, serial: str, pose: Pose, duration_s: float, station: str | None) -> None:
        await asyncio.sleep(duration_s)

    async def drop(self, serial: str, pose: Pose, duration_s: float, station: str | None) -> None:
        await asyncio.sleep(duration_s)


class SimulatedPlc(Plc):
    """Starts ready and in automatic mode, and confirms outputs in the loop's next turn."""

    def __init__(self) -> None:
        super().__init__()
        self.signals = READY
        self.outputs: dict[Output, int] = {}

    def set(self, output: Output, value: int) -> None:
        self.outputs[output] = value
        if output in CONFIRMATIONS:
            asyncio.get_running_loop().call_soon(self._confirm, output)

    def change(self, **signals: Any) -> None:
        self.update(replace(self.signals, **signals))

    def press(self, button: str) -> None:
        self.change(**{button: True})
        self.change(**{button: False})

    def switch(self, position: str) -> None:
        """To "automatic", "manual" or "service"."""
        self.change(**{f"switch_{each}": each == position for each in ("automatic", "manual", "service")})

    def _confirm(self, output: Output) -> None:
        self.change(**dict.fromkeys(CONFIRMATIONS[output], bool(self.outputs[output])))


class SimulatedBattery:
    """Without a `spec` it never changes. With one, `on_change` is called at each whole percent."""

    def __init__(self, spec: Battery | None, percent: float, plc: Plc) -> None:
        self.on_change: Callable[[], object] = lambda: None
        self._spec, self._plc = spec, plc
        self._loop = asyncio.get_running_loop()
        self._percent, self._since_s, self._percent_s = percent, self._loop.time(), 0.0
        self._driving = False
        self._timer: asyncio.TimerHandle | None = None
        plc.watch(self._rerate)

    def percent(self) -> float:
        if not self._percent_s:
            return self._percent
        return min(max(self._percent + self._percent_s * (self._loop.time() - self._since_s), 0.0), 100.0)

    def set_percent(self, percent: float) -> None:
        self._percent, self._since_s = percent, self._loop.time()
        self._tell()

    def set_driving(self, driving: bool) -> None:
        self._driving = driving
        self._rerate()

    def close(self) -> None:
        self._spec = None
        if self._timer:
            self._timer.cancel()

    def _rerate(self) -> None:
        if self._spec is None:
            return
        self._percent, self._since_s = self.percent(), self._loop.time()
        if self._timer:
            self._timer.cancel()
        if self._plc.signals.charging:
            self._percent_s = 100 / (self._spec.charging_h * 3600)
            next_percent = math.floor(self._percent + 1e-3) + 1
        else:
            self._percent_s = -100 / (self._spec.driving_h * 3600) * (1 if self._driving else STANDING_DRAIN)
            next_percent = math.ceil(self._percent - 1e-3) - 1
        if 0 <= next_percent <= 100:
            wait_s = (next_percent - self._percent) / self._percent_s
            self._timer = self._loop.call_later(wait_s, self.set_percent, float(next_percent))

    def _tell(self) -> None:
        self._rerate()
        self.on_change()


class SimulatedForks:
    """A pallet changes hands in one instant, at the very end of a transfer, so `loads` is never in doubt."""

    def __init__(
        self, serial: str, navigation: Navigation, world: World, pick_s: float, drop_s: float
    ) -> None:
        self.loads: Sequence[Cargo] = ()
        self.on_transfer: Callable[[str], object] = lambda _action_id: None  # told of each completed one
        self.table_rad = 0.0
        self.raised = False
        self._serial, self._navigation, self._world = serial, navigation, world
        self._pick_s, self._drop_s = pick_s, drop_s

    async def pick(self, cargo: Cargo) -> None:
        if not self.loads:
            pallet = await self._world.pick(self._serial, self._pose(), self._pick_s, cargo.station_name)
            self.loads, self.raised = (cargo._replace(load_id=pallet or cargo.load_id),), True
            self.on_transfer(cargo.action_id)

    async def drop(self, cargo: Cargo) -> None:
        if self.loads:
            await self._world.drop(self._serial, self._pose(), self._drop_s, cargo.station_name)
            self.loads, self.raised = (), False
            self.on_transfer(cargo.action_id)

    async def lift(self, up: bool) -> None:
        await asyncio.sleep(LIFT_S)
        self.raised = up

    async def turn_table(self, angle_rad: float) -> None:
        loop, swing_rad = asyncio.get_running_loop(), angle_between(self.table_rad, angle_rad)
        began_s = loop.time()
        try:
            await asyncio.sleep(abs(swing_rad) / TABLE_RAD_S)
        finally:
            turned_rad = math.copysign(min((loop.time() - began_s) * TABLE_RAD_S, abs(swing_rad)), swing_rad)
            self.table_rad = math.remainder(self.table_rad + turned_rad, math.tau)

    def _pose(self) -> Pose:
        pose = self._navigation.locate()
        if pose is None:
            raise HardwareError("the vehicle is not localized")
        return pose


class SimulatedScanner:
    """Sees what a test has put into `objects` and `stations`. Other stations are under the vehicle."""

    def __init__(self, navigation: Navigation) -> None:
        self.objects = ["pallet"]
        self.stations: dict[str | None, Pose] = {}
        self._navigation = navigation

    async def detect(self, object_type: str | None) -> str | None:
        await asyncio.sleep(SCAN_S)
        return next((seen for seen in self.objects if object_type in (None, seen)), None)

    async def find_station(self, name: str | None, station_type: str | None) -> Pose:
        await asyncio.sleep(SCAN_S)
        pose = self.stations.get(name) or self._navigation.locate()
        if pose is None:
            raise HardwareError("the scanner finds no station")
        return pose
