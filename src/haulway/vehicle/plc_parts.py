"""A lifting table and a battery that are wired to the on-board PLC."""

import math
from collections.abc import Sequence

from haulway.vehicle.plc import Output, Plc
from haulway.vehicle.ports import Cargo, HardwareError

TABLE_SLACK_DEG = 1


class PlcLift:
    """It carries a load when it is up and its sensor sees one. Its outputs are set only while it is wanted."""

    def __init__(self, plc: Plc) -> None:
        self._plc = plc
        self._cargo = Cargo()

    @property
    def loads(self) -> Sequence[Cargo] | None:
        signals = self._plc.signals
        if not signals.linked or signals.lifted_up == signals.lifted_down:
            return None
        return (self._cargo,) if signals.lifted_up and signals.has_load else ()

    @property
    def table_rad(self) -> float:
        signals = self._plc.signals
        return 0.0 if signals.lift_home else math.radians(signals.table_deg)

    async def pick(self, cargo: Cargo) -> None:
        self._cargo = cargo
        await self._move(up=True)
        if not self._plc.signals.has_load:
            await self.lift(up=False)
            raise HardwareError("the lift came up empty")

    async def drop(self, cargo: Cargo) -> None:
        await self.lift(up=False)

    async def lift(self, up: bool) -> None:
        if up and self._plc.signals.lifted_down:
            self._cargo = Cargo()  # not what the last pick named, which may have been cut short
        await self._move(up)

    async def turn_table(self, angle_rad: float) -> None:
        degrees = round(math.degrees(angle_rad))
        self._plc.set(Output.TABLE_TARGET_DEG, degrees)
        self._plc.set(Output.TURN_TABLE, True)
        try:
            await self._plc.until(
                lambda now: abs(math.remainder(now.table_deg - degrees, 360)) <= TABLE_SLACK_DEG
            )
        finally:
            self._plc.set(Output.TURN_TABLE, False)

    async def _move(self, up: bool) -> None:
        output = Output.LIFT_UP if up else Output.LIFT_DOWN
        self._plc.set(output, True)
        try:
            await self._plc.until(lambda signals: signals.lifted_up if up else signals.lifted_down)
        finally:
            self._plc.set(output, False)
        if not up:
            self._cargo = Cargo()


class PlcBattery:
    def __init__(self, plc: Plc) -> None:
        self._plc = plc

    def percent(self) -> float:
        return min(max(self._plc.signals.battery_percent, 0), 100)
