"""The driver of an Aubo arm.

Rules:
- The controller keeps its path through a protective stop and a loss of power. So before anything that would let
  the arm go on, the path is dropped and seen to be gone.
- A stop's return codes prove nothing, and an arm without power gives bad ones. The proof is in the samples.
- Every result must have its documented type. A null or an error code must never read as "no" or as "steady".
"""

import asyncio
from collections.abc import Sequence
from itertools import count
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta

from haulway.cell.config import Mount
from haulway.cell.ports import ArmState, Pose
from haulway.clock import loop_speed
from haulway.drivers.aubo.wire import PORT, Code, read_text
from haulway.drivers.tcp.arm import POWER_LIMIT_S, STILL_RAD_S, Port, ServoPeriod, TcpArm
from haulway.drivers.tcp.link import HostOptions, TcpLink
from haulway.drivers.tcp.showing import pause
from haulway.errors import InputError, RefusedError
from haulway.safety import Facts, Permit, Reason
from haulway.site.sections import Name

Result = TypeVar("Result")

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
NO_LOGIN = "the driver cannot log in: Aubo documents no login for JSON-RPC, and its SDK's is a closed format"
BUSY_TRIES = 10
SERVO_LOOKAHEAD_S, SERVO_GAIN = 0.1, 200  # as in Aubo's ROS 2 driver


class Options(HostOptions, frozen=True, kw_only=True):
    port: Port = PORT
    robot: Name | None = None  # needed only if the controller has several
    stop_rad_s2: Annotated[float, Meta(ge=0.1, le=100)] = 10.0
    servo_period_s: ServoPeriod = 0.01


class RpcError(ConnectionError):
    """The controller answered with an error in place of a result, or with a result of the wrong type."""


class AuboArm(TcpArm):
    def __init__(self, mount: Mount) -> None:
        if mount.options.keys() & {"user", "password", "password_file"}:
            raise InputError(f"{mount.place}: {NO_LOGIN}")
        self._options = options = mount.read(Options)
        super().__init__(options.host, options.port, options.servo_period_s)
        self._robot = options.robot
        self._ids = count(1)

    async def _call(
        self,
        link: TcpLink,
        shape: type[Result],
        method: str,
        *values: object,
        permit: Permit | None = None,
        begun: bool = False,
    ) -> Result:
        if "." in method and not method.startswith("RuntimeMachine."):
            method = f"{self._robot}.{method}"
        request = {"jsonrpc": "2.0", "method": method, "params": values, "id": next(self._ids)}

        async def read_answer(reader: asyncio.StreamReader) -> dict[str, Any]:
            if (answer := await read_text(reader)).get("id") != request["id"]:
                raise ValueError(f"{method} got the answer to another request: {answer.get('error', '')}")
            return answer

        answer = await self._ask(link, msgspec.json.encode(request), read_answer, permit, begun)
        try:
            return msgspec.convert(answer.get("result"), shape)
        except msgspec.ValidationError as error:
            raise RpcError(f"{method}: {answer.get('error') or error}") from None

    async def _get(self, shape: type[Result], method: str, *values: object) -> Result:
        return await self._call(self._reads, shape, method, *values)

    async def _command(
        self, method: str, *values: object, permit: Permit | None, begun: bool = False
    ) -> None:
        code = await self._call(self._commands, int, method, *values, permit=permit, begun=begun)
        if abs(code) in NOT_TAKEN:
            raise RefusedError(*NOT_TAKEN[abs(code)])
        if code != Code.OK:
            raise ConnectionError(f"{method} returned {code}")

    async def _six(self, method: str) -> tuple[float, ...]:
        if len(numbers := await self._get(list[float], method)) != 6:
            raise RpcError(f"{method}: {len(numbers)} numbers where 6 belong")
        return tuple(numbers)

    async def _mode(self) -> str:
        return await self._get(str, "RobotState.getRobotModeType")

    async def _safety(self) -> str:
        return await self._get(str, "RobotState.getSafetyModeType")

    async def connect(self) -> None:
        await super().connect()
        try:
            names = await self._get(list[str], "getRobotNames")
        except OSError as error:
            cause = str(error) or "no answer"
            raise ConnectionError(f"it lists no robots ({cause}). If it wants a login, {NO_LOGIN}") from error
        self._robot = self._options.robot or (names[0] if len(names) == 1 else None)
        if self._robot not in names:
            raise ConnectionError(f"set the option robot to one of {names}")

    async def _has_work(self) -> bool:
        """In the order in which work passes through the controller, so that none slips between two looks."""
        return (
            await self._get(str, "RuntimeMachine.getStatus") != "Stopped"
            or await self._get(int, "MotionControl.getQueueSize") != 0
            or await self._get(int, "MotionControl.getExecId") != -1
            or await self._in_servo_mode()
        )

    async def _sample(self) -> ArmState:
        has_work = await self._has_work()
        speeds_rad_s = await self._six("RobotState.getJointSpeeds")
        moving = not await self._get(bool, "RobotState.isSteady") or max(map(abs, speeds_rad_s)) > STILL_RAD_S
        mode, safety = await self._mode(), await self._safety()
        by_hand = await self._get(str, "RobotManage.getOperationalMode") == "Manual" or safety == "Recovery"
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
            joints_rad=await self._six("RobotState.getJointPositions"),
            speeds_rad_s=speeds_rad_s,
            pose=Pose(*await self._six("RobotState.getTcpPose")),
        )

    async def _halt(self, link: TcpLink) -> None:
        errors = []
        for method, *values in (
            ("MotionControl.stopJoint", self._options.stop_rad_s2),
            ("MotionControl.setServoMode", False),
            ("RuntimeMachine.abort",),
            ("MotionControl.clearPath",),
        ):
            try:
                for _ in range(BUSY_TRIES):
                    if abs(await self._call(link, int, str(method), *values)) != Code.BUSY:
                        break
                    await pause()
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
        safety = await self._safety()
        if safety == "ProtectiveStop":
            method = "RobotManage.setUnlockProtectiveStop"
        elif safety in FAULTY or await self._mode() == "Error":
            method = "RobotManage.restartInterfaceBoard"
        else:
            return
        await self._drop_path()
        await self._command(method, permit=permit)

    async def power_on(self, permit: Permit) -> None:
        if (mode := await self._mode()) == "Running":
            return
        async with asyncio.timeout(POWER_LIMIT_S * loop_speed()):
            if mode != "Idle":
                await self._command("RobotManage.poweron", permit=permit)
                await self._until_mode("Idle")
            await self._drop_path()
            await self._command("RobotManage.startup", permit=permit, begun=mode != "Idle")
            await self._until_mode("Running")

    async def _until_mode(self, wanted: str) -> None:
        while (mode := await self._mode()) != wanted:
            safety = await self._safety()
            if mode not in USABLE or safety in (*EMERGENCY, *FAULTY):
                raise RefusedError(Reason.COMMAND_FAILED, f"did not power on: it reports {mode} and {safety}")
            await pause()

    async def power_off(self) -> None:
        if await self._mode() != "PowerOff":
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
        return await self._get(bool, f"IoControl.get{await self._pins(index, output)}", index)

    async def write_output(self, index: int, on: bool, permit: Permit) -> None:
        await self._command(f"IoControl.set{await self._pins(index, True)}", index, on, permit=permit)

    async def _pins(self, index: int, output: bool) -> str:
        pins = "StandardDigitalOutput" if output else "StandardDigitalInput"
        if index not in range(await self._get(int, f"IoControl.get{pins}Num")):
            raise RefusedError(Reason.INVALID_ARGUMENT, f"has no pin {index}")
        return pins

    async def _enter_servo_mode(self, permit: Permit) -> None:
        await self._command("MotionControl.setServoMode", True, permit=permit)

    async def _in_servo_mode(self) -> bool:
        return await self._get(bool, "MotionControl.isServoModeEnabled")

    async def _push(self, joints_rad: Sequence[float]) -> bool:
        values = joints_rad, 0, 0, self._servo_period_s, SERVO_LOOKAHEAD_S, SERVO_GAIN
        code = await self._call(self._commands, int, "MotionControl.servoJoint", *values)
        if code not in (Code.OK, Code.QUEUE_FULL, Code.BUSY):
            raise ConnectionError(f"servoJoint returned {code}")
        return code == Code.OK
