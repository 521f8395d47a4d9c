"""A palletising arm: a turning base, two links, and a wrist that a parallel linkage keeps level.

So the last three joints turn the tool about its tip by yaw, pitch and roll. Moves ramp along their path and
brake along it. The tool meets a springy surface, and too hard a contact is a protective stop.
"""

import asyncio
import math
from collections import deque
from collections.abc import Callable, Sequence
from typing import Annotated, NamedTuple

from msgspec import Meta

from haulway.cell.ports import Arm, ArmState, Pose
from haulway.errors import RefusedError
from haulway.safety import Permit, Reason
from haulway.sim.cell.machine import Axis, Fault, Machine
from haulway.site.sections import Coordinate, Section

Joints = tuple[float, ...]

SHOULDER_M, LINK_M = 0.5, 0.9
HOME_RAD = (0.0, 1.2, -2.0, 0.0, 0.0, 0.0)
BRAKING_RAD_S2, BRAKING_M_S2 = 6.0, 4.0
SERVO_RAD_S2 = 20.0
TURN_M_PER_RAD = 0.3  # how far a turn of the tool counts in a linear move
STIFFNESS_N_M = 5000.0
COLLISION_N = 150.0
POWER_ON_S = 0.3
IO_COUNT = 16
PATH_CHECKS = 50


class ArmOptions(Section, frozen=True, kw_only=True):
    surface_m: Coordinate = 0.0  # the height of what the tool can touch
    queue: Annotated[int, Meta(ge=1, le=1000)] = 8  # moves


def pose_of(joints: Sequence[float]) -> Pose:
    base, shoulder, elbow, yaw, pitch, roll = joints
    reach_m = LINK_M * (math.cos(shoulder) + math.cos(shoulder + elbow))
    z_m = SHOULDER_M + LINK_M * (math.sin(shoulder) + math.sin(shoulder + elbow))
    return Pose(reach_m * math.cos(base), reach_m * math.sin(base), z_m, roll, pitch, base + yaw)


def joints_of(pose: Pose, near: Joints) -> Joints:
    """With the elbow up, and the base turned as little as can be."""
    reach_m, rise_m = math.hypot(pose.x_m, pose.y_m), pose.z_m - SHOULDER_M
    if reach_m < 0.15 or math.hypot(reach_m, rise_m) > 1.98 * LINK_M:
        raise RefusedError(Reason.INVALID_ARGUMENT, "cannot reach all of that line")
    half_bend = math.acos(math.hypot(reach_m, rise_m) / (2 * LINK_M))
    base = near[0] + math.remainder(math.atan2(pose.y_m, pose.x_m) - near[0], math.tau)
    shoulder = math.atan2(rise_m, reach_m) + half_bend
    return base, shoulder, -2 * half_bend, pose.yaw_rad - base, pose.pitch_rad, pose.roll_rad


def _between(start: Sequence[float], end: Sequence[float], share: float) -> Joints:
    return tuple(a + (b - a) * share for a, b in zip(start, end, strict=True))


class _Move(NamedTuple):
    at: Callable[[float], Joints]  # by the share of the way
    length: float  # in rad or m, as are the next three
    speed: float
    acceleration: float
    braking: float


class SimulatedArm(Machine[ArmState], Arm):
    limits_rad = ((-math.tau, math.tau), (-1.5, 3.0), (-3.0, 0.0), *((-math.tau, math.tau),) * 3)
    servos = True

    def __init__(self, options: ArmOptions) -> None:
        super().__init__()
        self.options = options
        self.joints_rad: Joints = HOME_RAD
        self.speeds_rad_s: Joints = (0.0,) * 6
        self.powered = self.following = False
        self.inputs, self.outputs = [False] * IO_COUNT, [False] * IO_COUNT
        self._moves: deque[_Move] = deque()
        self._way = Axis(1.0)  # along the first move
        self._stops = 0

    @property
    def force_n(self) -> float:
        return STIFFNESS_N_M * max(self.options.surface_m - pose_of(self.joints_rad).z_m, 0.0)

    def sample(self) -> ArmState:
        return ArmState(
            facts=self.facts(self.powered),
            joints_rad=self.joints_rad,
            speeds_rad_s=self.speeds_rad_s,
            pose=pose_of(self.joints_rad),
            force_n=self.force_n,
        )

    def busy(self) -> bool:
        return bool(self._moves) or self.following or self.moves()

    def moves(self) -> bool:
        return any(self.speeds_rad_s)

    def step(self) -> None:
        before, before_n = self.joints_rad, self.force_n
        if self._moves:
            self._step_along(self._moves[0])
        elif self.axes:
            super().step()
            self.joints_rad = tuple(axis.position for axis in self.axes)
            if not self.following and not super().moves():
                self.axes = ()
        self.speeds_rad_s = tuple((b - a) / self.step_s for a, b in zip(before, self.joints_rad, strict=True))
        if self.force_n > max(COLLISION_N, before_n):
            self.faults.add(Fault.PROTECTIVE_STOP)

    def _step_along(self, move: _Move) -> None:
        way, held = self._way, self.inhibited
        if held or way.target is None:
            way.acceleration = max(move.braking, move.acceleration)
        way.step(self.step_s, held=held)
        self.joints_rad = move.at(way.position / move.length)
        if not way.busy:
            self._moves.popleft()
            self._begin()

    def _begin(self) -> None:
        if self._moves:
            move = self._moves[0]
            self._way = Axis(move.acceleration, 0.0, 0.0, move.length)
            self._way.seek(move.length, move.speed)

    def brake(self) -> None:
        super().brake()
        self._stops += 1
        self.following = False
        if not self.moves():
            self.axes = ()
        self._way.run(0.0)
        while len(self._moves) > 1:
            self._moves.pop()

    def lose_torque(self) -> None:
        self.brake()
        self.powered = False

    def _expect_power(self) -> None:
        if not self.powered:
            raise RefusedError(Reason.DEVICE_NOT_READY, "has no power")

    def _queue(self, plan: Callable[[Joints], _Move]) -> None:
        self._expect_power()
        if self.axes or (self._moves and self._way.target is None):
            raise RefusedError(Reason.BACKPRESSURE, "is following setpoints, or braking")
        if len(self._moves) >= self.options.queue:
            raise RefusedError(Reason.BACKPRESSURE, "has a full queue")
        move = plan(self._moves[-1].at(1.0) if self._moves else self.joints_rad)
        if move.length > 1e-9:
            self._moves.append(move)
            if len(self._moves) == 1:
                self._begin()

    async def move_joints(
        self, joints_rad: Sequence[float], speed_rad_s: float, acceleration_rad_s2: float, permit: Permit
    ) -> None:
        def plan(start: Joints) -> _Move:
            length = max(abs(b - a) for a, b in zip(start, joints_rad, strict=True))
            pace = speed_rad_s, acceleration_rad_s2, BRAKING_RAD_S2
            return _Move(lambda share: _between(start, joints_rad, share), length, *pace)

        await self.command(lambda: self._queue(plan))

    async def move_linear(
        self, pose: Pose, speed_m_s: float, acceleration_m_s2: float, permit: Permit
    ) -> None:
        def plan(joints: Joints) -> _Move:
            start = pose_of(joints)

            def at(share: float) -> Joints:
                return joints_of(Pose(*_between(start, pose, share)), joints)

            if math.dist(at(0.0), joints) > 1e-6:
                raise RefusedError(Reason.INVALID_ARGUMENT, "reaches over its back; move its joints first")
            for check in range(1, PATH_CHECKS + 1):
                angles = zip(at(check / PATH_CHECKS), self.limits_rad, strict=True)
                if not all(low <= angle <= high for angle, (low, high) in angles):
                    raise RefusedError(Reason.INVALID_ARGUMENT, "would pass a joint's limit on that line")
            length = max(math.dist(start[:3], pose[:3]), TURN_M_PER_RAD * math.dist(start[3:], pose[3:]))
            return _Move(at, length, speed_m_s, acceleration_m_s2, BRAKING_M_S2)

        await self.command(lambda: self._queue(plan))

    async def power_on(self, permit: Permit) -> None:
        await self.command(self.brake)
        stops = self._stops
        await asyncio.sleep(POWER_ON_S)
        await self.travel()
        self.powered = stops == self._stops and not self.inhibited

    async def power_off(self) -> None:
        await self.command(self.lose_torque, starts_work=False)

    def _expect_io(self, index: int) -> None:
        if index >= IO_COUNT:
            raise RefusedError(Reason.INVALID_ARGUMENT, f"has inputs and outputs 0 to {IO_COUNT - 1}")

    async def read_io(self, index: int, *, output: bool) -> bool:
        self._expect_io(index)
        await self.travel()
        return (self.outputs if output else self.inputs)[index]

    async def write_output(self, index: int, on: bool, permit: Permit) -> None:
        self._expect_io(index)
        await self.command(lambda: self.outputs.__setitem__(index, on), starts_work=False)

    async def begin_servo(self, permit: Permit) -> None:
        def begin() -> None:
            self._expect_power()
            if self.busy():
                raise RefusedError(Reason.STILL_MOVING, "is not at rest")
            self.following = True
            limits = zip(self.joints_rad, self.limits_rad, strict=True)
            self.axes = [Axis(SERVO_RAD_S2, angle, *limit) for angle, limit in limits]

        await self.command(begin)

    def servo(self, joints_rad: Sequence[float]) -> None:
        if self.hears_setpoints() and self.following:
            for axis, angle in zip(self.axes, joints_rad, strict=True):
                axis.seek(angle, self.max_speed_rad_s)
