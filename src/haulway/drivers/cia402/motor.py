"""The driver of a CiA 402 drive on CANopen. A stop is proved by the measured velocity, never by a state."""

import math
from collections.abc import Callable
from typing import Annotated, Literal

from msgspec import Meta

from haulway.cell.config import Mount
from haulway.cell.ports import CyclicMode, DriveState, Motor, MotorState
from haulway.drivers.cia402 import objects
from haulway.drivers.cia402.bus import shared_bus
from haulway.drivers.cia402.drive import Command, Drive
from haulway.drivers.cia402.objects import Control, Entry, Mode, state_of
from haulway.errors import InputError, RefusedError
from haulway.safety import IDLE, Permit, Reason
from haulway.site.sections import Name, Section

Node = Annotated[int, Meta(ge=1, le=127)]
Positive = Annotated[float, Meta(gt=0, le=1e9)]
Angle = Annotated[float, Meta(ge=-1e9, le=1e9)]
INT32_LIMIT = 2**31 - 1
CYCLIC = {
    CyclicMode.POSITION: (Mode.CYCLIC_POSITION, Entry.TARGET_POSITION),
    CyclicMode.VELOCITY: (Mode.CYCLIC_VELOCITY, Entry.TARGET_VELOCITY),
    CyclicMode.TORQUE: (Mode.CYCLIC_TORQUE, Entry.TARGET_TORQUE),
}


class Options(Section, frozen=True, kw_only=True):
    interface: Name = "socketcan"  # any of python-can's
    channel: Name
    bitrate: Annotated[int, Meta(ge=10_000, le=1_000_000)] = 1_000_000
    node: Node
    host_node: Node = 127
    counts_per_turn: Positive
    velocity_unit: Literal["counts/s", "rpm"] = "counts/s"
    max_speed_rad_s: Positive = Motor.max_speed_rad_s
    limits_rad: tuple[Angle, Angle] | None = None
    rated_torque_nm: Positive | None = None  # without it, there is no torque mode
    still_rad_s: Annotated[float, Meta(gt=0, le=1)] = 0.02
    after_quick_stop: Literal["hold", "release"] = "hold"
    emergency_stop_input: Annotated[int, Meta(ge=0, le=31)] | None = None  # its bit in object 0x60FD
    heartbeat_timeout_s: Annotated[float, Meta(ge=0.25, le=60)] = 1.0
    answer_timeout_s: Annotated[float, Meta(ge=0.01, le=2)] = 0.5


class Cia402Motor(Motor):
    resets_faults = True

    def __init__(self, mount: Mount) -> None:
        self._options = options = mount.read(Options)
        self._bus = bus = shared_bus(options.interface, options.channel, options.bitrate, options.host_node)
        if bus.settings != (options.bitrate, options.host_node):
            raise InputError(f"{mount.place}: the drives on {options.channel} differ in bitrate or host_node")
        if options.node in (*bus.nodes, options.host_node):
            raise InputError(f"{mount.place}: node {options.node} is taken on {options.channel}")
        per_rad = options.counts_per_turn / math.tau
        self._scales = {  # the drive's units in one of ours
            Entry.TARGET_POSITION: per_rad,
            Entry.TARGET_VELOCITY: 60 / math.tau if options.velocity_unit == "rpm" else per_rad,
            Entry.TARGET_TORQUE: 1000 / (options.rated_torque_nm or math.inf),
        }
        low, high = options.limits_rad or (-math.inf, math.inf)
        if low >= high:
            raise InputError(f"{mount.place}: limits_rad must rise")
        bus.nodes.add(options.node)
        self.limits_rad = low, high
        self.max_speed_rad_s = min(options.max_speed_rad_s, INT32_LIMIT / self._scales[Entry.TARGET_VELOCITY])
        self.max_torque_nm = options.rated_torque_nm or 0.0
        self.arrival_rad = max(Motor.arrival_rad, 2 / per_rad)
        self.cyclic_modes = [mode for mode, (_, target) in CYCLIC.items() if self._scales[target]]
        self.sync = bus.sync
        self._attached: Drive | None = None
        self._stops = 0
        self._streamed: Entry | None = None

    @property
    def _drive(self) -> Drive:
        if self._attached is None or not self._bus.carries(self._attached.network):
            raise RefusedError(Reason.DEVICE_DISCONNECTED, "has no working CAN bus")
        return self._attached

    async def connect(self) -> None:
        options = self._options
        drive = Drive(await self._bus.join(options.node), options.node, options.answer_timeout_s)
        self._attached = drive
        hold = options.after_quick_stop == "hold"

        def configure() -> None:
            drive.put(Entry.QUICK_STOP_OPTION, objects.RAMP_THEN_HOLD if hold else objects.RAMP_THEN_RELEASE)
            drive.put(Entry.ON_LOST_LINK, objects.QUICK_STOP_ON_LOST_LINK)
            drive.put(
                Entry.WATCHED_HEARTBEAT, options.host_node << 16 | round(options.heartbeat_timeout_s * 1000)
            )

        await self.device.in_thread(configure)
        self._bus.send(objects.NMT, bytes([objects.NMT_START, options.node]))

    async def close(self) -> None:
        drive, self._attached, self._streamed = self._attached, None, None
        if drive:
            drive.detach()
        await self._bus.leave(self._options.node)

    async def read(self) -> MotorState:
        drive = self._drive
        return await self.device.in_thread(lambda: self._sample(drive))

    def _sample(self, drive: Drive) -> MotorState:
        status = drive.get(Entry.STATUSWORD)
        state = state_of(status)
        enabled = state is DriveState.OPERATION_ENABLED
        has_target = enabled and _has_target(drive, status)
        velocity_rad_s = drive.get(Entry.VELOCITY) / self._scales[Entry.TARGET_VELOCITY]
        position_rad = drive.get(Entry.POSITION) / self._scales[Entry.TARGET_POSITION]
        button = self._options.emergency_stop_input
        moving = abs(velocity_rad_s) > self._options.still_rad_s
        facts = IDLE.but(
            ready=bool(status & objects.REMOTE) and state is not DriveState.NOT_READY_TO_SWITCH_ON,
            quiescent=not (moving or has_target),
            moving=moving,
            enabled=enabled,
            emergency_stop=button is not None and bool(drive.get(Entry.INPUTS) >> button & 1),
            fault=state in (DriveState.FAULT, DriveState.FAULT_REACTION_ACTIVE),
            degraded=bool(status & objects.WARNING),
        )
        if drive.rebooted:
            raise ConnectionError("the drive has restarted, and lost its settings")
        return MotorState(facts=facts, drive=state, position_rad=position_rad, velocity_rad_s=velocity_rad_s)

    async def stop(self) -> None:
        self._stops += 1
        self._streamed = None
        drive = self._drive
        await self.device.in_thread(lambda: drive.put(Entry.CONTROLWORD, Control.QUICK_STOP), stop=True)

    async def disable(self) -> None:
        await self.device.in_thread(self._drive.disable, stop=True)

    async def reset_fault(self, permit: Permit) -> None:
        await permit.in_thread(self._drive.reset_fault)

    async def _run(self, permit: Permit, steps: Callable[[Command], None]) -> bool:
        """False if a stop has come meanwhile."""
        stops = self._stops
        command = Command(self._drive, lambda: self._stops != stops)
        await permit.in_thread(lambda: steps(command))
        return self._stops == stops

    async def enable(self, permit: Permit) -> None:
        await self._run(permit, Command.enable)

    async def move_to(self, position_rad: float, speed_rad_s: float, permit: Permit) -> None:
        position = self._scaled(Entry.TARGET_POSITION, position_rad)
        speed = max(1, self._scaled(Entry.TARGET_VELOCITY, speed_rad_s))
        await self._run(permit, lambda command: command.move_to(position, speed))

    async def spin(self, velocity_rad_s: float, permit: Permit) -> None:
        velocity = self._scaled(Entry.TARGET_VELOCITY, velocity_rad_s)
        await self._run(permit, lambda command: command.spin(velocity))

    async def begin_cyclic(self, mode: CyclicMode, permit: Permit) -> None:
        if await self._run(permit, lambda command: command.begin_cyclic(*CYCLIC[mode])):
            self._streamed = CYCLIC[mode][1]

    def setpoint(self, value: float) -> None:
        if target := self._streamed:
            self._bus.send(objects.RPDO_2 + self._options.node, target.encode(self._scaled(target, value)))

    def _scaled(self, target: Entry, value: float) -> int:
        if abs(scaled := round(value * self._scales[target])) > INT32_LIMIT:
            raise RefusedError(Reason.INVALID_ARGUMENT, f"cannot count as far as {value:g}")
        return scaled


def _has_target(drive: Drive, status: int) -> bool:
    """In a cyclic mode, or one that is not ours, an enabled drive may move at any time."""
    mode = drive.get(Entry.MODE_SHOWN)
    if mode == Mode.PROFILE_VELOCITY:
        return drive.get(Entry.TARGET_VELOCITY) != 0
    return mode != Mode.PROFILE_POSITION or not status & objects.TARGET_REACHED
