"""An Aubo controller on loopback. Where its behaviour is not documented, it does the more dangerous thing."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
import numpy as np

from haulway.drivers.arm_controller import QUEUE_LIMIT
from haulway.drivers.aubo.wire import Code, read_text
from haulway.drivers.tcp.simulator import StandInArm, TcpSimulator

ROBOT = "rob1"
SAFETY_MODES = {"emergency_stop": "RobotEmergencyStop", "fault": "Fault", "protective_stop": "ProtectiveStop"}


class AuboSimulator(TcpSimulator):
    def __init__(self) -> None:
        super().__init__()
        self.arm = arm = StandInArm()
        self.boot_s = 0.05  # for each of the two steps of powering on
        self.plan_s = 0.01  # from the answer to a move until it shows
        self.operational_mode = "Automatic"
        self.program = "Stopped"
        self.codes: dict[str, int] = {}  # the next request of each name does nothing, and returns this
        self._mode = "PowerOff"
        self._later: list[asyncio.TimerHandle] = []
        robot: dict[str, Callable[..., object]] = {
            "RobotState.getRobotModeType": lambda: self.mode,
            "RobotState.getSafetyModeType": lambda: self.safety,
            "RobotState.isSteady": lambda: not arm.moving,
            "RobotState.getJointSpeeds": lambda: arm.speeds_rad_s.tolist(),
            "RobotState.getJointPositions": lambda: arm.joints_rad.tolist(),
            "RobotState.getTcpPose": lambda: list(arm.pose),
            "RobotManage.getOperationalMode": lambda: self.operational_mode,
            "RobotManage.poweron": lambda: self._change("PowerOff", "Booting", "Idle"),
            "RobotManage.startup": lambda: self._change("Idle", "BrakeReleasing", "Running"),
            "RobotManage.poweroff": lambda: self._enter("PowerOff"),
            "RobotManage.setUnlockProtectiveStop": lambda: arm.stops.discard("protective_stop"),
            "RobotManage.restartInterfaceBoard": lambda: arm.stops.discard("fault"),
            "MotionControl.getQueueSize": lambda: max(0, len(arm.moves) - 1),
            "MotionControl.getExecId": lambda: 1 if arm.moves else -1,
            "MotionControl.moveJoint": lambda q, a, v, *_: self._move(arm.move_joints, q, v, a),
            "MotionControl.moveLine": lambda pose, a, v, *_: self._move(arm.move_linear, pose, v, a),
            "MotionControl.stopJoint": lambda rate: arm.halt() if arm.powered else -Code.BAD_STATE,
            "MotionControl.clearPath": self._clear_path,
            "MotionControl.isServoModeEnabled": lambda: arm.setpoint is not None,
            "MotionControl.setServoMode": self._set_servo_mode,
            "MotionControl.servoJoint": self._servo,
            "IoControl.getStandardDigitalInputNum": lambda: len(arm.inputs),
            "IoControl.getStandardDigitalOutputNum": lambda: len(arm.outputs),
            "IoControl.getStandardDigitalInput": arm.inputs.__getitem__,
            "IoControl.getStandardDigitalOutput": arm.outputs.__getitem__,
            "IoControl.setStandardDigitalOutput": arm.outputs.__setitem__,
        }
        self.methods: dict[str, Callable[..., object]] = {
            "getRobotNames": lambda: [ROBOT],
            "RuntimeMachine.getStatus": lambda: self.program,
            "RuntimeMachine.abort": lambda: setattr(self, "program", "Stopped"),
            **{f"{ROBOT}.{name}": method for name, method in robot.items()},
        }

    @property
    def mode(self) -> str:
        if self.arm.powered:
            self._mode = "Running"
        elif self._mode == "Running" or self.arm.stops - {"protective_stop"}:
            self._mode = "PowerOff"
        return self._mode

    @property
    def safety(self) -> str:
        return next((mode for stop, mode in SAFETY_MODES.items() if stop in self.arm.stops), "Normal")

    async def answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> tuple[str, bytes]:
        request = await read_text(reader)
        name = request["method"].rpartition(".")[2]
        answer: dict[str, Any] = {"id": request["id"], "jsonrpc": "2.0"}
        self.arm.advance()
        if name in self.codes:
            answer["result"] = self.codes.pop(name)
        elif method := self.methods.get(request["method"]):
            result = method(*request["params"])
            answer["result"] = Code.OK if result is None else result
        else:
            answer["error"] = {"code": -32601, "message": "method not found"}
        return name, msgspec.json.encode(answer)

    def _enter(self, mode: str) -> None:
        self.arm.advance()
        self._mode, self.arm.powered = mode, mode == "Running"

    def _change(self, start: str, passing: str, end: str) -> int:
        if self.mode != start or self.arm.stops - {"protective_stop"}:
            return Code.BAD_STATE
        self._enter(passing)
        asyncio.get_running_loop().call_later(
            self.boot_s, lambda: self._enter(end if self.mode == passing else self.mode)
        )
        return Code.OK

    def _move(self, begin: Callable[..., None], target: Sequence[float], speed: float, rate: float) -> int:
        if not self.arm.may_move:
            return Code.BAD_STATE if self.arm.powered else -Code.BAD_STATE
        if len(target) != 6 or min(speed, rate) <= 0:
            return -Code.INVALID_ARGUMENT
        if len(self.arm.moves) >= QUEUE_LIMIT:
            return Code.QUEUE_FULL

        def planned() -> None:
            self._later.pop(0)
            self.arm.advance()
            begin(target, speed, rate)

        self._later.append(asyncio.get_running_loop().call_later(self.plan_s, planned))
        return Code.OK

    def _clear_path(self) -> None:
        while self._later:
            self._later.pop().cancel()
        self.arm.moves.clear()

    def _set_servo_mode(self, on: bool) -> None:
        self.arm.setpoint = self.arm.joints_rad.copy() if on else None

    def _servo(self, joints_rad: Sequence[float], *tuning: float) -> int:
        if not self.arm.may_move:
            return -Code.BAD_STATE
        if self.arm.setpoint is None:
            return -Code.IGNORED
        self.arm.setpoint = np.array(joints_rad, dtype=float)
        return Code.OK
