"""A Huayan controller on loopback."""

import asyncio
import math
from collections.abc import Callable, Iterable

import numpy as np

from haulway.drivers.huayan.wire import (
    WRONG_STATE,
    Flags,
    Fsm,
    encode,
    pose_from_wire,
    pose_to_wire,
    read_fields,
)
from haulway.drivers.tcp.simulator import StandInArm, TcpSimulator

STOP_STATES = {"emergency_stop": Fsm.EMERGENCY_STOP, "fault": Fsm.ERROR, "protective_stop": Fsm.SAFEGUARD}


class WrongStateError(Exception):
    pass


class HuayanSimulator(TcpSimulator):
    def __init__(self) -> None:
        super().__init__()
        self.arm = arm = StandInArm()
        self.boot_s = 0.03  # for each of the three steps of powering on
        self.servo_start_s = 0.01  # from the answer to StartServo until it shows; no stop calls that off
        self.stop_keeps_waypoints = False  # as a controller might; it then holds
        self.power = Fsm.UNPOWERED  # the state while it is neither enabled nor stopped
        self.holding = False
        self.requests: dict[str, Callable[..., Iterable[object] | None]] = {
            "ReadRobotState": lambda robot: map(int, self._flags()),
            "ReadCurFSM": lambda robot: [int(self.fsm)],
            "ReadEmergencyInfo": lambda robot: [0, self._flags().emergency_stop, 0, self._flags().safeguard],
            "ReadActJointVel": lambda robot: self._measured(map(math.degrees, arm.speeds_rad_s)),
            "ReadActPos": lambda robot: self._measured(
                [*map(math.degrees, arm.joints_rad), *pose_to_wire(arm.pose), *[0.0] * 12]
            ),
            "Electrify": lambda: self._change(Fsm.UNPOWERED, Fsm.POWERING, Fsm.MASTER_STOPPED),
            "StartMaster": lambda: self._change(Fsm.MASTER_STOPPED, Fsm.MASTER_STARTING, Fsm.DISABLED),
            "GrpEnable": lambda robot: self._change(Fsm.DISABLED, Fsm.ENABLING, Fsm.STANDBY),
            "GrpDisable": lambda robot: self._enter(Fsm.DISABLED),
            "GrpReset": lambda robot: arm.stops.discard("fault"),
            "GrpStop": self._stop,
            "WayPoint": self._waypoint,
            "StartServo": self._start_servo,
            "PushServoJ": self._push,
            "ReadBoxDI": lambda pin: [int(arm.inputs[int(pin)])],
            "ReadBoxDO": lambda pin: [int(arm.outputs[int(pin)])],
            "SetBoxDO": lambda pin, level: arm.outputs.__setitem__(int(pin), level == "1"),
        }

    @property
    def fsm(self) -> Fsm:
        arm = self.arm
        if stopped := [state for stop, state in STOP_STATES.items() if stop in arm.stops]:
            return stopped[0]
        if self.holding:
            return Fsm.HOLDING
        if not arm.powered:
            return self.power
        return Fsm.MOVING if arm.has_work else Fsm.STOPPING if arm.moving else Fsm.STANDBY

    async def answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> tuple[str, bytes]:
        name, *values = await read_fields(reader)
        self.arm.advance()
        try:
            if name not in self.requests:  # StopScript too, as it runs none
                raise WrongStateError
            return name, encode(name, "OK", *self.requests[name](*values) or ())
        except WrongStateError:
            return name, encode(name, "Fail", WRONG_STATE)

    def _flags(self) -> Flags:
        arm = self.arm
        return Flags(
            moving=arm.moving,
            enabled=arm.powered,
            error="fault" in arm.stops,
            error_code=0,
            error_axis=0,
            brakes_released=arm.powered,
            paused=self.holding,
            emergency_stop=int("emergency_stop" in arm.stops),
            safeguard=int("protective_stop" in arm.stops),
            powered=self.power is not Fsm.UNPOWERED,
            box_connected=1,
            waypoints_done=not (arm.moves or self.holding),
            in_position=not arm.moving,
        )

    def _measured(self, values: Iterable[float]) -> Iterable[float]:
        if not self.arm.powered and self.power not in (Fsm.DISABLED, Fsm.ENABLING):
            raise WrongStateError
        return values

    def _enter(self, state: Fsm) -> None:
        self.arm.advance()
        self.arm.powered = state is Fsm.STANDBY
        self.power = Fsm.DISABLED if self.arm.powered else state

    def _change(self, start: Fsm, passing: Fsm, end: Fsm) -> None:
        if self.fsm is not start:
            raise WrongStateError
        self._enter(passing)
        loop = asyncio.get_running_loop()
        loop.call_later(self.boot_s, lambda: self._enter(end if self.fsm is passing else start))

    def _stop(self, robot: str) -> None:
        self.holding = self.stop_keeps_waypoints and bool(self.arm.moves or self.holding)
        self.arm.clear()

    def _start_servo(self, robot: str, period_s: str, lookahead_s: str) -> None:
        if self.fsm is not Fsm.STANDBY or min(float(period_s), float(lookahead_s)) <= 0:
            raise WrongStateError

        def hold() -> None:
            self.arm.advance()
            self.arm.setpoint = self.arm.joints_rad.copy()

        asyncio.get_running_loop().call_later(self.servo_start_s, hold)

    def _push(self, robot: str, *joints_deg: str) -> None:
        if self.arm.setpoint is None or not self.arm.may_move or len(joints_deg) != 6:
            raise WrongStateError
        self.arm.setpoint = np.radians([*map(float, joints_deg)])

    def _waypoint(self, robot: str, *fields: str) -> None:
        if self.fsm not in (Fsm.STANDBY, Fsm.MOVING) or len(fields) != 23:
            raise WrongStateError
        target, (speed, rate, _, linear) = [*map(float, fields[:12])], map(float, fields[14:18])
        if linear:
            self.arm.move_linear(pose_from_wire(target), speed / 1000, rate / 1000)
        else:
            self.arm.move_joints([*map(math.radians, target[6:])], math.radians(speed), math.radians(rate))
