"""Single drives, with the states of CiA 402. A stop is a quick stop, and only `Enable` gives torque again."""

from haulway.cell.guard import Unit
from haulway.cell.orders import Actuation, Motion, TorqueOff, TorqueOn, expect_torque, expect_within
from haulway.cell.ports import CyclicMode, Motor, MotorState, unsupported
from haulway.safety import Permit

GENTLE_SHARE = 0.1  # of the top speed, where an order gives none


class MotorUnit(Unit[Motor, MotorState]):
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
    """Turns until the next order or a stop, whatever becomes of the client."""

    takes = MotorUnit
    velocity_rad_s: float

    def validate(self, unit: MotorUnit) -> None:
        top = unit.hardware.max_speed_rad_s
        _expect_endless(unit.hardware)
        expect_within("velocity_rad_s", self.velocity_rad_s, -top, top)

    def expect_ready(self, unit: MotorUnit) -> None:
        expect_torque(unit)

    async def submit(self, unit: MotorUnit, permit: Permit) -> None:
        await unit.hardware.spin(self.velocity_rad_s, permit)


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
