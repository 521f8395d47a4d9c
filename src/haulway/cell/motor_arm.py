"""An arm whose joints are single drives. It knows no kinematics, and takes one move at a time.

Rules:
- It is as well as its worst joint. If one joint's link breaks, all are stopped, and none comes back with torque.
- It takes teleoperation only if one signal makes all joints act on their setpoints.
- A move that only some joints took has an unknown outcome.
"""

import asyncio
from collections.abc import Awaitable, Iterable, Sequence
from typing import TypeVar

from msgspec.structs import asdict

from haulway.cell.ports import Arm, ArmState, CyclicMode, Motor, Timing
from haulway.errors import RefusedError
from haulway.safety import Facts, Permit, Reason

Result = TypeVar("Result")
_OF_ALL = ("connected", "ready", "quiescent", "enabled")
_OF_ANY = ("moving", "emergency_stop", "protective_stop", "fault")


async def _each(calls: Iterable[Awaitable[Result]]) -> list[Result]:
    """A joint that fails does not keep the call from the others."""
    results = []
    for result in await asyncio.gather(*calls, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
        results.append(result)
    return results


def merged(parts: Sequence[Facts]) -> Facts:
    def fact(name: str, decisive: bool) -> bool | None:
        values = [getattr(part, name) for part in parts]
        return decisive if decisive in values else None if None in values else not decisive

    return Facts(
        degraded=any(part.degraded for part in parts),
        blockers=tuple(blocker for part in parts for blocker in part.blockers),
    ).but(**{name: fact(name, False) for name in _OF_ALL}, **{name: fact(name, True) for name in _OF_ANY})


class MotorArm(Arm):
    def __init__(self, motors: Sequence[Motor]) -> None:
        self.motors = motors
        timings = [asdict(motor.timing) for motor in motors]
        self.timing = Timing(**{name: max(each[name] for each in timings) for name in timings[0]})
        self.resets_faults = all(motor.resets_faults for motor in motors)
        self.limits_rad = [motor.limits_rad for motor in motors]
        self.max_speed_rad_s = min(motor.max_speed_rad_s for motor in motors)
        self.arrival_rad = max(motor.arrival_rad for motor in motors)
        self._sync = motors[0].sync
        self.servos = self._sync is not None and all(
            motor.sync == self._sync and CyclicMode.POSITION in motor.cyclic_modes for motor in motors
        )
        self._joints_rad: tuple[float, ...] = ()
        self._moves = self._moves_ended = 0

    async def connect(self) -> None:
        for motor in self.motors:
            motor.device, motor.changed = self.device, self.changed
        try:
            await _each(motor.connect() for motor in self.motors)
        finally:
            if self._joints_rad:
                await self.stop()

    async def close(self) -> None:
        await _each(motor.close() for motor in self.motors)

    async def read(self) -> ArmState:
        moves = self._moves
        try:
            states = await _each(motor.read() for motor in self.motors)
        except Exception:
            await self.stop()
            raise
        facts = merged([state.facts for state in states])
        self._joints_rad = tuple(state.position_rad for state in states)
        if facts.still and moves % 2 == 0:
            self._moves_ended = moves
        speeds_rad_s = tuple(state.velocity_rad_s for state in states)
        return ArmState(facts=facts, joints_rad=self._joints_rad, speeds_rad_s=speeds_rad_s)

    async def stop(self) -> None:
        await _each(motor.stop() for motor in self.motors)

    async def reset_fault(self, permit: Permit) -> None:
        await _each(motor.reset_fault(permit) for motor in self.motors)

    async def power_on(self, permit: Permit) -> None:
        await self._together(motor.enable(permit) for motor in self.motors)

    async def power_off(self) -> None:
        await _each(motor.disable() for motor in self.motors)

    async def move_joints(
        self, joints_rad: Sequence[float], speed_rad_s: float, acceleration_rad_s2: float, permit: Permit
    ) -> None:
        """Each joint gets the speed at which all arrive together. The drives keep their own ramps."""
        if self._moves != self._moves_ended:
            raise RefusedError(Reason.BACKPRESSURE, "takes one move at a time")
        ways_rad = [abs(goal - now) for goal, now in zip(joints_rad, self._joints_rad, strict=True)]
        longest_rad = max(ways_rad) or 1.0
        self._moves += 1  # odd while a move is being sent
        try:
            await self._together(
                motor.move_to(goal, speed_rad_s * max(way_rad / longest_rad, 0.01), permit)
                for motor, goal, way_rad in zip(self.motors, joints_rad, ways_rad, strict=True)
            )
        finally:
            self._moves += 1

    async def begin_servo(self, permit: Permit) -> None:
        await self._together(motor.begin_cyclic(CyclicMode.POSITION, permit) for motor in self.motors)

    def servo(self, joints_rad: Sequence[float]) -> None:
        assert self._sync
        for motor, position_rad in zip(self.motors, joints_rad, strict=True):
            motor.setpoint(position_rad)
        self._sync()

    async def _together(self, calls: Iterable[Awaitable[None]]) -> None:
        errors = [error for error in await asyncio.gather(*calls, return_exceptions=True) if error]
        if len(errors) == len(self.motors) and all(isinstance(error, RefusedError) for error in errors):
            raise errors[0]
        if errors:
            raise ConnectionError(f"not all joints took the command: {errors[0]}")
