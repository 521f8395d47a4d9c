"""The driver of a Huayan Elfin arm.

It is not known whether `GrpStop` empties the queue of waypoints. So the arm counts as quiescent, and is reset or
enabled, only while the controller says that all waypoints are done. Servo mode shows as the state
MOVING, so a stop is proved only once that has ended too.
"""

import asyncio
import math
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from typing import Annotated

from msgspec import Meta

from haulway.cell.config import Mount
from haulway.cell.ports import ArmState, Pose
from haulway.clock import loop_speed
from haulway.drivers.huayan.wire import (
    PORT,
    ROBOT,
    WRONG_STATE,
    Flags,
    Fsm,
    encode,
    pose_from_wire,
    pose_to_wire,
    read_fields,
)
from haulway.drivers.tcp.arm import POWER_LIMIT_S, STILL_RAD_S, Port, ServoPeriod, TcpArm
from haulway.drivers.tcp.link import HostOptions, TcpLink
from haulway.drivers.tcp.showing import pause
from haulway.errors import RefusedError
from haulway.safety import Facts, Permit, Reason

Frame = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{1,64}(?![\s\S])")]  # a comma would shift the fields

PROTECTIVE = (Fsm.SAFEGUARD_HANDLING, Fsm.SAFEGUARD, Fsm.OUT_OF_SAFE_SPACE, Fsm.COLLISION_STOP)
FAULTY = (Fsm.SAFEGUARD_ERROR_HANDLING, Fsm.SAFEGUARD_ERROR, Fsm.VERSION_ERROR, Fsm.ETHERCAT_ERROR, Fsm.ERROR)
AFTER_EMERGENCY = (Fsm.EMERGENCY_STOP_HANDLING, Fsm.EMERGENCY_STOP)
# The others are jogging, hand guiding, a pause or a script: somebody else has the arm, and it may move.
OURS = set(Fsm) - {Fsm.HAND_GUIDED, Fsm.HOLDING}
POWER_STEPS: dict[int, tuple[object, ...]] = {
    Fsm.UNPOWERED: ("Electrify",),
    Fsm.MASTER_STOPPED: ("StartMaster",),
    Fsm.DISABLED: ("GrpEnable", ROBOT),
}
JOINT_MOVE, LINEAR_MOVE = 0, 1
PINS = 8
SERVO_LOOKAHEAD_S = 0.2  # as in the sample of the maker's SDK


class Options(HostOptions, frozen=True, kw_only=True):
    port: Port = PORT
    tool: Frame = "TCP"  # as they are named on the teach pendant
    frame: Frame = "Base"
    servo_period_s: ServoPeriod = 0.02  # newer firmware reads 1 or more as a stiffness


class FailError(ConnectionError):
    def __init__(self, name: object, code: str) -> None:
        super().__init__(f"{name} failed with code {code}")
        self.wrong_state = code == str(WRONG_STATE)


class HuayanArm(TcpArm):
    def __init__(self, mount: Mount) -> None:
        self._options = options = mount.read(Options)
        super().__init__(options.host, options.port, options.servo_period_s)
        self._ids = count(1)

    async def _call(
        self, link: TcpLink, *request: object, permit: Permit | None = None, begun: bool = False
    ) -> list[str]:
        async def read_answer(reader: asyncio.StreamReader) -> list[str]:
            match await read_fields(reader):
                case [name, "OK", *_] | [name, "Fail", _, *_] as fields if name == request[0]:
                    return fields
                case other:
                    raise ValueError(f"{request[0]} got the answer {other}")

        name, verdict, *values = await self._ask(link, encode(*request), read_answer, permit, begun)
        if verdict == "Fail":
            raise FailError(name, values[0])
        return values

    async def _get(self, name: str, wanted: int, which: int = ROBOT) -> list[float]:
        """The first `wanted` numbers. A speed that is missing or NaN must never read as standstill."""
        values = await self._call(self._reads, name, which)
        with suppress(ValueError):
            numbers = [float(value) for value in values[:wanted]]
            if len(numbers) == wanted and all(map(math.isfinite, numbers)):
                return numbers
        raise ConnectionError(f"{name} got {values[:wanted]} where {wanted} numbers belong")

    async def _command(self, *request: object, permit: Permit | None, begun: bool = False) -> None:
        try:
            await self._call(self._commands, *request, permit=permit, begun=begun)
        except FailError as error:
            reason = Reason.DEVICE_NOT_READY if error.wrong_state else Reason.COMMAND_FAILED
            raise RefusedError(reason, f"refused it: {error}") from None

    async def _flags(self) -> Flags:
        return Flags(*map(int, await self._get("ReadRobotState", len(Flags._fields))))

    async def _fsm(self) -> int:
        return int((await self._get("ReadCurFSM", 1))[0])

    async def _sample(self) -> ArmState:
        flags, fsm = await self._flags(), await self._fsm()
        emergency_fault, emergency, safeguard_fault, safeguard = await self._get("ReadEmergencyInfo", 4)
        try:
            speeds_deg_s, place = await self._get("ReadActJointVel", 6), await self._get("ReadActPos", 12)
        except FailError:
            if flags.enabled or flags.brakes_released or flags.moving:
                raise
            speeds_deg_s, place = [0.0] * 6, []  # on its brakes, with its encoders off
        speeds_rad_s = tuple(map(math.radians, speeds_deg_s))
        moving = bool(flags.moving) or max(map(abs, speeds_rad_s)) > STILL_RAD_S
        at_work = fsm in (Fsm.MOVING, Fsm.STOPPING) or fsm not in OURS or flags.paused
        pressed = bool(emergency or flags.emergency_stop)
        needs_reset = fsm in FAULTY or (fsm in AFTER_EMERGENCY and not pressed)
        facts = Facts(
            connected=bool(flags.box_connected),
            ready=fsm in OURS,
            quiescent=bool(flags.waypoints_done) and not (moving or at_work),
            moving=moving,
            enabled=bool(flags.enabled),
            emergency_stop=pressed,
            protective_stop=bool(safeguard or flags.safeguard) or fsm in PROTECTIVE,
            fault=bool(flags.error or emergency_fault or safeguard_fault) or needs_reset,
        )
        return ArmState(
            facts=facts,
            joints_rad=tuple(map(math.radians, place[:6])) or (math.nan,) * 6,
            speeds_rad_s=speeds_rad_s,
            pose=pose_from_wire(place[6:12]) if place else None,
        )

    async def _halt(self, link: TcpLink) -> None:
        for request in (("GrpStop", ROBOT), ("StopScript",)):
            with suppress(FailError):  # such as with nothing to stop; the proof is in the samples
                await self._call(link, *request)

    async def _drop_path(self) -> None:
        await self._halt(self._commands)
        if not (await self._flags()).waypoints_done:
            raise RefusedError(Reason.HARDWARE_UNSAFE, "keeps old waypoints, and would go on with them")

    async def reset_fault(self, permit: Permit) -> None:
        facts = (await self._sample()).facts
        if facts.fault or facts.protective_stop:
            await self._drop_path()
            await self._command("GrpReset", ROBOT, permit=permit)

    async def power_on(self, permit: Permit) -> None:
        taken: set[int] = set()
        async with asyncio.timeout(POWER_LIMIT_S * loop_speed()):
            while (fsm := await self._fsm()) not in (Fsm.STANDBY, Fsm.MOVING):
                if fsm in (*PROTECTIVE, *FAULTY, *AFTER_EMERGENCY) or fsm not in OURS:
                    raise RefusedError(Reason.COMMAND_FAILED, f"did not power on: it is in state {fsm}")
                if fsm in POWER_STEPS and fsm not in taken:
                    if fsm == Fsm.DISABLED:
                        await self._drop_path()
                    await self._command(*POWER_STEPS[fsm], permit=permit, begun=bool(taken))
                    taken.add(fsm)
                await pause()

    async def power_off(self) -> None:
        """Sets the brakes. The 48 V stay on, as the encoders need them."""
        async with asyncio.timeout(self.timing.stop_timeout_s * loop_speed()):
            while await self._fsm() == Fsm.ENABLING:  # a power-on that was cancelled still runs its course
                await pause()
        if (await self._flags()).enabled:
            await self._command("GrpDisable", ROBOT, permit=None)

    async def move_joints(
        self, joints_rad: Sequence[float], speed_rad_s: float, acceleration_rad_s2: float, permit: Permit
    ) -> None:
        target = [0.0] * 6 + [math.degrees(each) for each in joints_rad]
        rates = math.degrees(speed_rad_s), math.degrees(acceleration_rad_s2)
        await self._move(self._waypoint(JOINT_MOVE, target, rates, permit), joints_rad)

    async def move_linear(
        self, pose: Pose, speed_m_s: float, acceleration_m_s2: float, permit: Permit
    ) -> None:
        target = pose_to_wire(pose) + await self._get("ReadActPos", 6)  # the joints pick the posture
        rates = speed_m_s * 1000.0, acceleration_m_s2 * 1000.0
        await self._move(self._waypoint(LINEAR_MOVE, target, rates, permit), pose)

    async def _waypoint(self, kind: int, target: list[float], rates: Sequence[float], permit: Permit) -> None:
        frames = self._options.tool, self._options.frame
        blend_mm, by_joints, no_seek = 0, int(kind == JOINT_MOVE), (0, 0, 0)
        request = ROBOT, *target, *frames, *rates, blend_mm, kind, by_joints, *no_seek, f"hw{next(self._ids)}"
        await self._command("WayPoint", *request, permit=permit)

    async def read_io(self, index: int, *, output: bool) -> bool:
        return bool((await self._get("ReadBoxDO" if output else "ReadBoxDI", 1, _pin(index)))[0])

    async def write_output(self, index: int, on: bool, permit: Permit) -> None:
        await self._command("SetBoxDO", _pin(index), int(on), permit=permit)

    async def _enter_servo_mode(self, permit: Permit) -> None:
        await self._command("StartServo", ROBOT, self._servo_period_s, SERVO_LOOKAHEAD_S, permit=permit)

    async def _in_servo_mode(self) -> bool:
        return await self._fsm() == Fsm.MOVING

    async def _push(self, joints_rad: Sequence[float]) -> bool:
        await self._call(self._commands, "PushServoJ", ROBOT, *map(math.degrees, joints_rad))
        return True


def _pin(index: int) -> int:
    if index not in range(PINS):
        raise RefusedError(Reason.INVALID_ARGUMENT, f"has no pin {index}")
    return index
