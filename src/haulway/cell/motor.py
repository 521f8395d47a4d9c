"""Single drives, with the states of CiA 402. A stop is a quick stop, and only `Enable` gives torque again."""

import asyncio

from haulway.cell.guard import Unit
from haulway.cell.orders import (
    GENTLE_SHARE,
    MOTION_LIMIT_S,
    Actuation,
    Motion,
    TorqueOff,
    TorqueOn,
    expect_duration,
    expect_torque,
    expect_within,
)
from haulway.cell.ports import CyclicMode, Motor, MotorState, unsupported
from haulway.safety import Permit


class MotorUnit(Unit[Motor, MotorState]):
    _lapse: asyncio.TimerHandle | None = None  # of the last `Spin`

    def limit_spin(self, spin: "Spin") -> None:
        """A drive has no timer for its velocity mode, so the cell keeps one."""

        def lapse() -> None:
            if self.latest is spin:
                self.halt_soon()

        self._forget_spin()
        if spin.velocity_rad_s:
            self._lapse = self.gate.loop.call_later(spin.duration_s, lapse)

    def _forget_spin(self) -> None:
        if self._lapse:
            self._lapse.cancel()

    async def stop(self) -> None:
        self._forget_spin()
        await super().stop()

    def stops_after_link_loss(self) -> bool:
        """So that a drive never comes back with torque."""
        return True

    async def make_ready(self, permit: Permit) -> None:
        await self.hardware.enable(permit)


class Enable(TorqueOn[MotorUnit], frozen=True):
    takes = MotorUnit


class Disable(TorqueOff[MotorUnit], frozen=True):
    takes = MotorUnit

    async def cut(self, unit: MotorUnit) -> None:
        await unit.hardware.disable()


class MoveTo(Motion[MotorUnit], frozen=True):
    takes = MotorUnit
    position_rad: float
    speed_rad_s: float = 0.0

    def validate(self, unit: MotorUnit) -> None:
        expect_within("position_rad", self.position_rad, *unit.hardware.limits_rad)
        expect_within("speed_rad_s", self.speed_rad_s, 0, unit.hardware.max_speed_rad_s)

    def expect_ready(self, unit: MotorUnit) -> None:
        expect_torque(unit)

    async def submit(self, unit: MotorUnit, permit: Permit) -> None:
        speed_rad_s = self.speed_rad_s or GENTLE_SHARE * unit.hardware.max_speed_rad_s
        await unit.hardware.move_to(self.position_rad, speed_rad_s, permit)

    def miss(self, unit: MotorUnit) -> str | None:
        off_rad = abs(unit.known.position_rad - self.position_rad)
        return None if off_rad <= unit.hardware.arrival_rad else f"stopped {off_rad:.3f} rad from its target"


def _expect_endless(motor: Motor) -> None:
    if motor.limits_rad != Motor.limits_rad:
        raise unsupported("velocity or torque mode, as its travel is limited")


class Spin(Actuation[MotorUnit], frozen=True):
    """Send it again within `duration_s` to keep going, so that it ends if its client does."""

    takes = MotorUnit
    velocity_rad_s: float
    duration_s: float

    def validate(self, unit: MotorUnit) -> None:
        top = unit.hardware.max_speed_rad_s
        _expect_endless(unit.hardware)
        expect_within("velocity_rad_s", self.velocity_rad_s, -top, top)
        expect_duration(self.duration_s, MOTION_LIMIT_S)

    def expect_ready(self, unit: MotorUnit) -> None:
        expect_torque(unit)

    async def submit(self, unit: MotorUnit, permit: Permit) -> None:
        await unit.hardware.spin(self.velocity_rad_s, permit)
        unit.limit_spin(self)


class BeginCyclic(Actuation[MotorUnit], frozen=True):
    takes = MotorUnit
    mode: CyclicMode

    def validate(self, unit: MotorUnit) -> None:
        if self.mode not in unit.hardware.cyclic_modes:
            raise unsupported(f"cyclic {self.mode} mode")
        if self.mode is not CyclicMode.POSITION:
            _expect_endless(unit.hardware)

    def expect_ready(self, unit: MotorUnit) -> None:
        expect_torque(unit)

    async def submit(self, unit: MotorUnit, permit: Permit) -> None:
        await unit.hardware.begin_cyclic(self.mode, permit)
