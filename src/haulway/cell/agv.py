"""A vehicle that the cell commands by itself, outside any fleet.

An acknowledged cancel is not standstill. That takes a navigation that has ended, and measured speeds of zero in
several samples in a row. Without measured speeds it is never at rest, and takes no command.
"""

import math

from haulway.cell.guard import Unit
from haulway.cell.orders import (
    SWITCH_LIMIT_S,
    Actuation,
    Motion,
    Order,
    confirmed,
    expect,
    expect_duration,
    expect_rest,
    expect_within,
)
from haulway.cell.ports import Agv, AgvState, Navigation, Velocity
from haulway.errors import RefusedError
from haulway.safety import Blocker, Facts, Intent, Permit, Reason, Remedy

STILL_M_S = 0.005
STILL_RAD_S = 0.005
DRIVE_LIMIT_S = 5.0
MAX_NAME_LENGTH = 200
_NO_SPEED = Blocker(Reason.SAFETY_STATE_UNKNOWN, "does not report its speed", remedy=Remedy.REFRESH_ONLY)


class AgvUnit(Unit[Agv, AgvState]):
    def facts_of(self, state: AgvState) -> Facts:
        facts, velocity = state.facts, state.velocity
        if velocity is None:
            return facts.but(moving=None, quiescent=None, blockers=(*facts.blockers, _NO_SPEED))
        still = math.hypot(*velocity[:2]) <= STILL_M_S and abs(velocity.turn_rad_s) <= STILL_RAD_S
        ended = state.navigation is not Navigation.RUNNING
        return facts.but(moving=facts.moving or not still, quiescent=facts.quiescent and still and ended)


def _expect_name(what: str, name: str) -> None:
    fits = 0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()
    expect(fits, f"{what} must have 1 to {MAX_NAME_LENGTH} printable characters")


class Navigate(Motion[AgvUnit], frozen=True):
    takes = AgvUnit
    station: str

    def validate(self, unit: AgvUnit) -> None:
        _expect_name("station", self.station)

    async def submit(self, unit: AgvUnit, permit: Permit) -> None:
        await unit.hardware.navigate(self.station, permit)

    def miss(self, unit: AgvUnit) -> str | None:
        navigation = unit.known.navigation
        return None if navigation is Navigation.ARRIVED else f"did not arrive: its navigation is {navigation}"


class Drive(Actuation[AgvUnit], frozen=True):
    """Send it again within `duration_s` to keep going."""

    takes = AgvUnit
    velocity: Velocity
    duration_s: float

    def validate(self, unit: AgvUnit) -> None:
        agv = unit.hardware
        expect_within("the speed in m/s", math.hypot(*self.velocity[:2]), 0, agv.max_speed_m_s)
        expect_within("turn_rad_s", self.velocity.turn_rad_s, -agv.max_turn_rad_s, agv.max_turn_rad_s)
        expect_duration(self.duration_s, DRIVE_LIMIT_S)

    def expect_ready(self, unit: AgvUnit) -> None:
        if unit.known.navigation is Navigation.RUNNING or (
            isinstance(unit.latest, Navigate) and not unit.at_rest
        ):
            raise RefusedError(Reason.CONTROL_BUSY, "is navigating; cancel that first")

    async def submit(self, unit: AgvUnit, permit: Permit) -> None:
        await unit.hardware.drive(self.velocity, self.duration_s, permit)


class SwitchMap(Order[AgvUnit], frozen=True):
    intent = Intent.CONFIGURE
    takes = AgvUnit
    sets_to_work = True
    map: str

    def validate(self, unit: AgvUnit) -> None:
        _expect_name("map", self.map)

    def expect_ready(self, unit: AgvUnit) -> None:
        expect_rest(unit)

    async def submit(self, unit: AgvUnit, permit: Permit) -> None:
        await unit.hardware.switch_map(self.map, permit)

    async def finish(self, unit: AgvUnit, permit: Permit) -> None:
        await confirmed(unit, lambda: unit.at_rest, "load the map", SWITCH_LIMIT_S)
        if unit.known.map != self.map:
            raise RefusedError(Reason.COMMAND_FAILED, f"is on the map {unit.known.map!r}")
