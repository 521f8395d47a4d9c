"""The driver of an Aubo arm.

Rules:
- The controller keeps its path through a protective stop and a loss of power. So before anything that would let
  the arm go on, the path is dropped and seen to be gone.
- A stop's return codes prove nothing, and an arm without power gives bad ones. The proof is in the samples.
"""

import asyncio
from collections.abc import Sequence
from itertools import count
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from haulway.cell.config import Mount
from haulway.cell.ports import ArmState, Pose
from haulway.clock import loop_speed
from haulway.drivers.aubo.wire import PORT, Code, read_text
from haulway.drivers.tcp.arm import POWER_LIMIT_S, STILL_RAD_S, ArmOptions, Port, TcpArm
from haulway.drivers.tcp.link import TcpLink
from haulway.errors import RefusedError
from haulway.safety import Facts, Permit, Reason
from haulway.site.sections import Name

Link = TcpLink[dict[str, Any]]

EMERGENCY = ("SystemEmergencyStop", "RobotEmergencyStop")
PROTECTIVE = ("ProtectiveStop", "SafeguardStop")
FAULTY = ("Violation", "Fault")
NORMAL = ("Normal", "ReducedMode")
UNPLUGGED = ("NoController", "Disconnected")
USABLE = ("Booting", "PowerOff", "PowerOn", "Idle", "BrakeReleasing", "Running", "PowerOffing")
# The codes that say that a command was not taken. Any other, a time-out above all, leaves that open.
NOT_TAKEN: dict[int, tuple[Reason, str]] = {
    Code.BAD_STATE: (Reason.DEVICE_NOT_READY, "is in the wrong mode"),
    Code.QUEUE_FULL: (Reason.BACKPRESSURE, "has a full queue"),
    Code.BUSY: (Reason.BACKPRESSURE, "is busy with the last command"),
    Code.INVALID_ARGUMENT: (Reason.INVALID_ARGUMENT, "rejects those values"),
    Code.IGNORED: (Reason.DEVICE_NOT_READY, "ignored the command"),
}
BUSY_TRIES = 10
SERVO_LOOKAHEAD_S, SERVO_GAIN = 0.1, 200  # as in Aubo's ROS 2 driver


class Options(ArmOptions, frozen=True, kw_only=True):
    port: Port = PORT
    robot: Name | None = None  # needed only if the controller has several
    stop_rad_s2: Annotated[float, Meta(ge=0.1, le=100)] = 10.0
    servo_period_s: Annotated[float, Meta(ge=0.005, le=0.5)] = 0.01


class RpcError(ConnectionError):
    """The controller answered with an error in place of a result."""


class AuboArm(TcpArm[dict[str, Any]]):
    servos = True

    def __init__(self, mount: Mount) -> None:
        self._options = options = mount.read(Options)
        super().__init__(options.host, options.port, read_text)
        self._robot = options.robot
        self._ids = count(1)
        self._setpoint: Sequence[float] | None = None
        self._pump: asyncio.Task[None] | None = None

    async def _call(
        self, link: Link, method: str, *values: object, permit: Permit | None = None, begun: bool = False
    ) -> Any:
        if "." in method and not method.startswith("RuntimeMachine."):
            method = f"{self._robot}.{method}"
        request = {"jsonrpc": "2.0", "method": method, "params": values, "id": next(self._ids)}
        answer = await link.ask(msgspec.json.encode(request), permit, begun=begun)
        if answer.get("id") != request["id"]:
            link.close()
            raise ConnectionError(f"{method} got the answer to another request")
        if "result" not in answer:
            raise RpcError(f"{method}: {answer.get('error')}")
        return answer["result"]

    async def _get(self, method: str, *values: object) -> Any:
        return await self._call(self._reads, method, *values)

    async def _command(
        self, method: str, *values: object, permit: Permit | None, begun: bool = False
    ) -> None:
        code = await self._call(self._commands, method, *values, permit=permit, begun=begun)
        if abs(code) in NOT_TAKEN:
            raise RefusedError(*NOT_TAKEN[abs(code)])
        if code != Code.OK:
            raise ConnectionError(f"{method} returned {code}")

    async def connect(self) -> None:
        await super().connect()
        names = await self._get("getRobotNames")
        self._robot = self._options.robot or (names[0] if len(names) == 1 else None)
        if self._robot not in names:
            raise ConnectionError(f"set the option robot to one of {names}")

    async def close(self) -> None:
        self._end_servo()
        await super().close()

    async def _has_work(self) -> bool:
        """In the order in which work passes through the controller, so that none slips between two looks."""
        return bool(
            await self._get("RuntimeMachine.getStatus") != "Stopped"
            or await self._get("MotionControl.getQueueSize")
            or await self._get("MotionControl.getExecId") != -1
            or await self._get("MotionControl.isServoModeEnabled")
        )

    async def read(self) -> ArmState:
        if self._pump and self._pump.done():
            self._pump.result()  # setpoints no longer arrive, so the link counts as lost
        has_work = await self._has_work()
        speeds_rad_s = tuple(await self._get("RobotState.getJointSpeeds"))
        moving = not await self._get("RobotState.isSteady") or max(map(abs, speeds_rad_s)) > STILL_RAD_S
        mode = await self._get("RobotState.getRobotModeType")
        safety = await self._get("RobotState.getSafetyModeType")
        by_hand = await self._get("RobotManage.getOperationalMode") == "Manual" or safety == "Recovery"
        known = safety in (*EMERGENCY, *PROTECTIVE, *FAULTY, *NORMAL, "Recovery")
        facts = Facts(
            connected=mode not in UNPLUGGED,
            ready=mode in USABLE and not by_hand,
            quiescent=not (has_work or moving or mode == "BackDrive"),
            moving=moving,
            enabled=mode == "Running",
            emergency_stop=safety in EMERGENCY if known else None,
            protective_stop=safety in PROTECTIVE if known else None,
            fault=safety in FAULTY or mode == "Error",
            degraded=safety == "ReducedMode",
        )
        return ArmState(
            facts=facts,
            joints_rad=tuple(await self._get("RobotState.getJointPositions")),
            speeds_rad_s=speeds_rad_s,
            pose=Pose(*await self._get("RobotState.getTcpPose")),
        )

    async def _halt(self, link: Link) -> None:
        self._end_servo()
        errors = []
        for method, *values in (
            ("MotionControl.stopJoint", self._options.stop_rad_s2),
            ("MotionControl.setServoMode", False),
            ("RuntimeMachine.abort",),
            ("MotionControl.clearPath",),
        ):
            try:
                for _ in range(BUSY_TRIES):
                    if abs(await self._call(link, str(method), *values)) != Code.BUSY:
                        break
                    await self._pause()
            except RpcError as error:  # the other steps are still worth taking
                errors.append(error)
        if errors:
            raise errors[0]

    async def _drop_path(self) -> None:
        await self._halt(self._commands)
        if await self._has_work():
            raise RefusedError(
                Reason.HARDWARE_UNSAFE, "keeps an old path or program, and would go on with it"
            )

    async def reset_fault(self, permit: Permit) -> None:
        safety = await self._get("RobotState.getSafetyModeType")
        if safety == "ProtectiveStop":
            method = "RobotManage.setUnlockProtectiveStop"
        elif safety in FAULTY or await self._get("RobotState.getRobotModeType") == "Error":
            method = "RobotManage.restartInterfaceBoard"
        else:
            return
        await self._drop_path()
        await self._command(method, permit=permit)

    async def power_on(self, permit: Permit) -> None:
        if (mode := await self._get("RobotState.getRobotModeType")) == "Running":
            return
        async with asyncio.timeout(POWER_LIMIT_S * loop_speed()):
            if mode != "Idle":
                await self._command("RobotManage.poweron", permit=permit)
                await self._until_mode("Idle")
            await self._drop_path()
            await self._command("RobotManage.startup", permit=permit, begun=mode != "Idle")
            await self._until_mode("Running")

    async def _until_mode(self, wanted: str) -> None:
        while (mode := await self._get("RobotState.getRobotModeType")) != wanted:
            safety = await self._get("RobotState.getSafetyModeType")
            if mode not in USABLE or safety in (*EMERGENCY, *FAULTY):
                raise RefusedError(Reason.COMMAND_FAILED, f"did not power on: it reports {mode} and {safety}")
            await self._pause()

    async def power_off(self) -> None:
        if await self._get("RobotState.getRobotModeType") != "PowerOff":
            await self._command("RobotManage.poweroff", permit=None)

    async def move_joints(
        self, joints_rad: Sequence[float], speed_rad_s: float, acceleration_rad_s2: float, permit: Permit
    ) -> None:
        values = list(joints_rad), acceleration_rad_s2, speed_rad_s, 0, 0  # no blending, no set duration
        await self._move(self._command("MotionControl.moveJoint", *values, permit=permit), joints_rad)

    async def move_linear(
        self, pose: Pose, speed_m_s: float, acceleration_m_s2: float, permit: Permit
    ) -> None:
        values = list(pose), acceleration_m_s2, speed_m_s, 0, 0
        await self._move(self._command("MotionControl.moveLine", *values, permit=permit), pose)

    async def read_io(self, index: int, *, output: bool) -> bool:
        return bool(await self._get(f"IoControl.get{await self._pins(index, output)}", index))

    async def write_output(self, index: int, on: bool, permit: Permit) -> None:
        await self._command(f"IoControl.set{await self._pins(index, True)}", index, on, permit=permit)

    async def _pins(self, index: int, output: bool) -> str:
        pins = "StandardDigitalOutput" if output else "StandardDigitalInput"
        if index not in range(await self._get(f"IoControl.get{pins}Num")):
            raise RefusedError(Reason.INVALID_ARGUMENT, f"has no pin {index}")
        return pins

    async def begin_servo(self, permit: Permit) -> None:
        await self._command("MotionControl.setServoMode", True, permit=permit)
        async with asyncio.timeout(self.timing.submit_timeout_s * loop_speed()):
            while not await self._get("MotionControl.isServoModeEnabled"):
                if permit.lapsed():  # a stop has ended the mode again
                    raise RefusedError(Reason.SYSTEM_STOPPING, "was stopped before it followed a setpoint")
                await self._pause()
        self._end_servo()
        self._pump = asyncio.create_task(self._send_setpoints())

    def servo(self, joints_rad: Sequence[float]) -> None:
        self._setpoint = list(joints_rad)

    async def _send_setpoints(self) -> None:
        """The controller queues setpoints, each for its period. Sent any faster, they would fall behind."""
        period_s, loop = self._options.servo_period_s, asyncio.get_running_loop()
        while True:
            due_s = loop.time() + period_s * loop_speed()
            if (setpoint := self._setpoint) is not None:
                values = setpoint, 0, 0, period_s, SERVO_LOOKAHEAD_S, SERVO_GAIN
                code = await self._call(self._commands, "MotionControl.servoJoint", *values)
                if code not in (Code.OK, Code.QUEUE_FULL, Code.BUSY):
                    raise ConnectionError(f"servoJoint returned {code}")
                if code == Code.OK and self._setpoint is setpoint:
                    self._setpoint = None
            await asyncio.sleep(due_s - loop.time())

    def _end_servo(self) -> None:
        if self._pump and not self._pump.cancel():
            self._pump.exception()  # read, so that asyncio does not log it as lost
        self._pump = self._setpoint = None
