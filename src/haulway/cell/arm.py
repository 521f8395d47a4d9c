"""Robot arms.

Rules:
- The software emergency stop is stored. Only `ReleaseEmergencyStop` ends it: not a fault reset, a recovery, a
  restart, or the release of the hardware's button.
- Where the file asks for it, an arm that had power gets it back after a hardware emergency stop. That passes
  the gate like any command and resumes nothing. A stop or a lost link in between calls it off.
"""

import asyncio
import math
from collections.abc import Sequence
from dataclasses import replace

from haulway.cell.guard import Unit
from haulway.cell.orders import (
    GENTLE_SHARE,
    RESET_LIMIT_S,
    Actuation,
    Motion,
    Order,
    TorqueOff,
    TorqueOn,
    confirmed,
    expect,
    expect_rest,
    expect_torque,
    expect_within,
    issue,
)
from haulway.cell.ports import Arm, ArmState, Pose, unsupported
from haulway.errors import RefusedError
from haulway.safety import (
    SERVER,
    Blocker,
    Descriptor,
    Facts,
    Intent,
    Permit,
    Reason,
    Refusal,
    Remedy,
    SafetyGate,
)

SOFTWARE_STOPS = "cell.software_stops"
RAMP_S = 0.25  # to reach the speed, where an order gives no acceleration
SHORTEST_RAMP_S = 0.05
MAX_REACH_M = 10.0
MAX_IO_INDEX = 255
ARRIVAL_TURN_RAD = 0.02
_SOFTWARE_STOP = Blocker(
    Reason.EMERGENCY_STOP_ACTIVE, "has its software emergency stop set", remedy=Remedy.CLEAR_SOFTWARE_LATCH
)


class ArmUnit(Unit[Arm, ArmState]):
    queues_motion = True

    def __init__(self, gate: SafetyGate, name: str, kind: str, hardware: Arm) -> None:
        super().__init__(gate, name, kind, hardware)
        self.powers_on_after_emergency_stop = False
        self._software_stop = name in gate.journal.load(SOFTWARE_STOPS, bool)
        self._asked_stops: int | None = None  # when the emergency stop came, if power is to come back

    def describe(self) -> Descriptor:
        return replace(super().describe(), resets_faults=True)  # at least the software emergency stop

    def set_software_stop(self, on: bool) -> None:
        self._software_stop = on
        if on:
            self.gate.journal.put(SOFTWARE_STOPS, self.name, True)
        else:
            self.gate.journal.drop(SOFTWARE_STOPS, self.name)

    def facts_of(self, state: ArmState) -> Facts:
        facts = state.facts
        return facts.but(blockers=(_SOFTWARE_STOP, *facts.blockers)) if self._software_stop else facts

    def check(self, permit: Permit) -> Refusal | None:
        if self._software_stop and permit.intent is not Intent.RESET_FAULT:
            return Refusal(_SOFTWARE_STOP.reason, _SOFTWARE_STOP.detail)
        return super().check(permit)

    async def make_ready(self, permit: Permit) -> None:
        await self.hardware.power_on(permit)

    def took_sample(self, before: Facts) -> None:
        facts, asked_stops = self.device.facts, self.device.stops_begun - self.own_stops
        if facts.emergency_stop and before.emergency_stop is False:
            wanted = self.powers_on_after_emergency_stop and before.enabled
            self._asked_stops = asked_stops if wanted else None
        elif self._asked_stops != asked_stops or not facts.connected:
            self._asked_stops = None
        elif facts.emergency_stop is False and self.device.stopping:
            self.refresh()
        elif facts.emergency_stop is False and self.at_rest:
            self._asked_stops = None
            issue(self, PowerOn(), SERVER)


def expect_pose(pose: Pose) -> None:
    for name, value in zip(Pose._fields, pose, strict=True):
        limit = MAX_REACH_M if name.endswith("_m") else math.tau
        expect_within(name, value, -limit, limit)


def _pace(speed: float, acceleration: float, top_speed: float) -> tuple[float, float]:
    speed = speed or GENTLE_SHARE * top_speed
    return speed, acceleration or speed / RAMP_S


def _quaternion(pose: Pose) -> tuple[float, ...]:
    (cr, sr), (cp, sp), (cy, sy) = ((math.cos(angle / 2), math.sin(angle / 2)) for angle in pose[3:])
    return (
        cr * cp * cy + sr * sp * sy,
        sr * cp * cy - cr * sp * sy,
        cr * sp * cy + sr * cp * sy,
        cr * cp * sy - sr * sp * cy,
    )


def turn_between_rad(one: Pose, other: Pose) -> float:
    """Different angles can mean the same orientation."""
    alike = abs(sum(a * b for a, b in zip(_quaternion(one), _quaternion(other), strict=True)))
    return 2 * math.acos(min(alike, 1.0))


class MoveJoints(Motion[ArmUnit], frozen=True):
    """A speed or acceleration of 0 takes a gentle one."""

    takes = ArmUnit
    joints_rad: Sequence[float]
    speed_rad_s: float = 0.0
    acceleration_rad_s2: float = 0.0

    def validate(self, unit: ArmUnit) -> None:
        top, limits_rad, given = unit.hardware.max_speed_rad_s, unit.hardware.limits_rad, len(self.joints_rad)
        expect(given == len(limits_rad), f"it has {len(limits_rad)} joints, and joints_rad has {given}")
        for index, (low, high) in enumerate(limits_rad):
            expect_within(f"joints_rad[{index}]", self.joints_rad[index], low, high)
        expect_within("speed_rad_s", self.speed_rad_s, 0, top)
        expect_within("acceleration_rad_s2", self.acceleration_rad_s2, 0, top / SHORTEST_RAMP_S)

    def expect_ready(self, unit: ArmUnit) -> None:
        expect_torque(unit)

    async def submit(self, unit: ArmUnit, permit: Permit) -> None:
        pace = _pace(self.speed_rad_s, self.acceleration_rad_s2, unit.hardware.max_speed_rad_s)
        await unit.hardware.move_joints(self.joints_rad, *pace, permit)

    def miss(self, unit: ArmUnit) -> str | None:
        off_rad = max(abs(a - b) for a, b in zip(self.joints_rad, unit.known.joints_rad, strict=True))
        return None if off_rad <= unit.hardware.arrival_rad else f"stopped {off_rad:.3f} rad from its target"


class MoveLinear(Motion[ArmUnit], frozen=True):
    takes = ArmUnit
    pose: Pose
    speed_m_s: float = 0.0
    acceleration_m_s2: float = 0.0

    def validate(self, unit: ArmUnit) -> None:
        top = unit.hardware.max_speed_m_s
        if type(unit.hardware).move_linear is Arm.move_linear:
            raise unsupported("linear move")
        expect_pose(self.pose)
        expect_within("speed_m_s", self.speed_m_s, 0, top)
        expect_within("acceleration_m_s2", self.acceleration_m_s2, 0, top / SHORTEST_RAMP_S)

    def expect_ready(self, unit: ArmUnit) -> None:
        expect_torque(unit)

    async def submit(self, unit: ArmUnit, permit: Permit) -> None:
        pace = _pace(self.speed_m_s, self.acceleration_m_s2, unit.hardware.max_speed_m_s)
        await unit.hardware.move_linear(self.pose, *pace, permit)

    def miss(self, unit: ArmUnit) -> str | None:
        if (pose := unit.known.pose) is None:
            return "does not report where its tool is"
        off_m, off_rad = math.dist(pose[:3], self.pose[:3]), turn_between_rad(pose, self.pose)
        if off_m <= unit.hardware.arrival_m and off_rad <= ARRIVAL_TURN_RAD:
            return None
        return f"stopped {off_m:.3f} m and {off_rad:.3f} rad from its target"


class PowerOn(TorqueOn[ArmUnit], frozen=True):
    takes = ArmUnit


class PowerOff(TorqueOff[ArmUnit], frozen=True):
    takes = ArmUnit

    async def cut(self, unit: ArmUnit) -> None:
        await unit.hardware.power_off()


class EmergencyStop(PowerOff, frozen=True):
    async def submit(self, unit: ArmUnit, permit: Permit) -> None:
        unit.set_software_stop(True)


class ReleaseEmergencyStop(Order[ArmUnit], frozen=True):
    """Leaves the arm without power."""

    intent = Intent.RESET_FAULT
    takes = ArmUnit

    def expect_ready(self, unit: ArmUnit) -> None:
        expect_rest(unit)

    async def submit(self, unit: ArmUnit, permit: Permit) -> None:
        unit.set_software_stop(False)

    async def finish(self, unit: ArmUnit, permit: Permit) -> None:
        await confirmed(unit, lambda: True, "report", RESET_LIMIT_S)


class SetOutput(Order[ArmUnit], frozen=True):
    intent = Intent.CONFIGURE
    takes = ArmUnit
    index: int
    on: bool

    def validate(self, unit: ArmUnit) -> None:
        expect_within("index", self.index, 0, MAX_IO_INDEX)

    async def submit(self, unit: ArmUnit, permit: Permit) -> None:
        await unit.hardware.write_output(self.index, self.on, permit)


async def read_io(unit: ArmUnit, index: int, *, output: bool) -> bool:
    """Observes, so it is answered in every state of the gate."""
    expect_within("index", index, 0, MAX_IO_INDEX)
    try:
        if not unit.device.facts.connected:
            raise ConnectionError
        async with asyncio.timeout(unit.hardware.timing.link_timeout_s * unit.gate.speed):
            return await unit.hardware.read_io(index, output=output)
    except OSError:
        raise RefusedError(Reason.DEVICE_DISCONNECTED, f"{unit.name} does not answer") from None


class BeginServo(Actuation[ArmUnit], frozen=True):
    takes = ArmUnit

    def validate(self, unit: ArmUnit) -> None:
        if not unit.hardware.servos:
            raise unsupported("teleoperation, as its joints cannot take a setpoint at one instant")

    def expect_ready(self, unit: ArmUnit) -> None:
        expect_torque(unit)

    async def submit(self, unit: ArmUnit, permit: Permit) -> None:
        await unit.hardware.begin_servo(permit)
