"""What a work cell asks of a driver: one port for each kind of device.

A driver only talks to its hardware. The cell polls it, reconnects it, admits its commands, waits for their end
and proves its stops. Units are metres, radians, newtons and seconds.

Rules:
- Nothing blocks the loop, and every wait for the hardware has a limit. Reads, commands and `stop` overlap.
- A command returns once the hardware has taken it. From then on, `read` does not say `quiescent` until it ends.
- A command raises RefusedError only if the hardware provably did not take it. Any other exception leaves the
  outcome unknown, and puts the device in quarantine.
- A driver that waits before it sends calls `expect_permitted` at the last moment. One that blocks sends with
  `permit.in_thread`, and reads and stops with `self.device.in_thread`.
- Only `power_on` and `enable` give torque. Connecting, stopping and resetting never do, and nothing resumes.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from enum import StrEnum, auto
from typing import Generic, NamedTuple, TypeVar

from msgspec import Struct

from haulway.errors import RefusedError
from haulway.safety import Device, Facts, Permit, Reason


class Timing(Struct, frozen=True, kw_only=True):
    poll_s: float = 0.02  # the pause between two reads while it is at work
    idle_poll_s: float = 0.1
    max_age_s: float = 1.0  # an older sample admits nothing
    link_timeout_s: float = 3.0  # a `connect` or `read` that takes longer has lost the link
    submit_timeout_s: float = 5.0
    stop_timeout_s: float = 10.0  # from the request to the proof
    still_samples: int = 2  # in a row, to prove standstill


class Sample(Struct, frozen=True, kw_only=True):
    facts: Facts  # `ready` does not depend on power, or the device could never be switched on


State = TypeVar("State", bound=Sample, covariant=True)


def unsupported(what: str) -> RefusedError:
    return RefusedError(Reason.UNSUPPORTED_COMMAND, f"has no {what}")


def expect_permitted(permit: Permit, *, begun: bool = False) -> None:
    """A command's validity is for its start, so it does not bind the later steps of one that has `begun`."""
    refusal = permit.lapsed()
    if refusal and not (begun and refusal.reason is Reason.DEADLINE_EXCEEDED_BEFORE_DISPATCH):
        raise refusal.error()


class Hardware(ABC, Generic[State]):
    timing = Timing()
    resets_faults = False  # it has a `reset_fault`
    device: Device  # set before the first `connect`
    changed: Callable[[], None]  # likewise; a driver may call it to have `read` called at once

    async def connect(self) -> None:
        """Opens the link. After an exception from this or `read` come `close`, a pause, and this again."""
        return

    @abstractmethod
    async def read(self) -> State:
        """A sample taken after this call began. Raises, too, if the controller or its bus has restarted."""

    @abstractmethod
    async def stop(self) -> None:
        """Ends all work for good, queued work too, and returns on the acknowledgement. Safe to repeat."""

    async def reset_fault(self, permit: Permit) -> None:
        """Clears a fault or a protective stop whose cause is gone."""
        raise unsupported("fault reset")

    async def close(self) -> None:
        """Drops the link, and sends nothing. Safe to repeat, also after a `connect` that failed."""
        return


class Pose(NamedTuple):
    """Of the tool in the arm's base frame. It is turned about the fixed x, then y, then z."""

    x_m: float
    y_m: float
    z_m: float
    roll_rad: float = 0.0
    pitch_rad: float = 0.0
    yaw_rad: float = 0.0


class ArmState(Sample, frozen=True, kw_only=True):
    """`facts.enabled` says that it is powered, with its brakes off."""

    joints_rad: tuple[float, ...]
    speeds_rad_s: tuple[float, ...]
    pose: Pose | None = None
    force_n: float | None = None  # on the tool; a touch task needs it


class Arm(Hardware[ArmState]):
    limits_rad: Sequence[tuple[float, float]] = ((-math.tau, math.tau),) * 6  # one pair for each joint
    max_speed_rad_s = math.pi
    max_speed_m_s = 2.0
    arrival_rad = 0.005  # at rest this near its target, a move has succeeded
    arrival_m = 0.002
    servos = False  # it has `begin_servo` and `servo`, and all its joints take a setpoint at one instant

    @abstractmethod
    async def move_joints(
        self, joints_rad: Sequence[float], speed_rad_s: float, acceleration_rad_s2: float, permit: Permit
    ) -> None:
        """Queues behind earlier moves. A full queue is BACKPRESSURE only if the controller said so."""

    async def move_linear(
        self, pose: Pose, speed_m_s: float, acceleration_m_s2: float, permit: Permit
    ) -> None:
        raise unsupported("linear move")

    @abstractmethod
    async def power_on(self, permit: Permit) -> None:
        """Drops any old path, powers and releases the brakes. May take a minute; a stop cancels it."""

    @abstractmethod
    async def power_off(self) -> None:
        """Is called after `stop`."""

    async def read_io(self, index: int, *, output: bool) -> bool:
        raise unsupported("digital I/O")

    async def write_output(self, index: int, on: bool, permit: Permit) -> None:
        raise unsupported("digital I/O")

    async def begin_servo(self, permit: Permit) -> None:
        """Holds the present position, and follows `servo` until `stop`."""
        raise unsupported("teleoperation")

    def servo(self, joints_rad: Sequence[float]) -> None:
        """Never waits. A newer setpoint replaces one that has not left, and `stop` drops it."""
        raise unsupported("teleoperation")


class Navigation(StrEnum):
    IDLE = auto()
    RUNNING = auto()  # also waiting, suspended, or being cancelled
    ARRIVED = auto()
    FAILED = auto()
    CANCELED = auto()


class Velocity(NamedTuple):
    forward_m_s: float = 0.0
    left_m_s: float = 0.0
    turn_rad_s: float = 0.0


class AgvState(Sample, frozen=True, kw_only=True):
    """The cell believes `facts.quiescent` only while `velocity` is zero and `navigation` has ended."""

    x_m: float
    y_m: float
    theta_rad: float
    velocity: Velocity | None  # measured; None if that feedback is lost
    navigation: Navigation  # of the last `navigate`
    station: str = ""
    map: str = ""


class Agv(Hardware[AgvState]):
    timing = Timing(poll_s=0.05, idle_poll_s=0.2, still_samples=3, stop_timeout_s=15.0)
    max_speed_m_s = 1.5
    max_turn_rad_s = 1.5

    @abstractmethod
    async def navigate(self, station: str, permit: Permit) -> None: ...

    @abstractmethod
    async def drive(self, velocity: Velocity, duration_s: float, permit: Permit) -> None:
        """Replaces the last one. The vehicle itself stops after `duration_s`, which is above 0."""

    async def switch_map(self, name: str, permit: Permit) -> None:
        """It is not `quiescent` until the map is loaded."""
        raise unsupported("map switch")


class DriveState(StrEnum):
    """As in CiA 402."""

    NOT_READY_TO_SWITCH_ON = auto()
    SWITCH_ON_DISABLED = auto()
    READY_TO_SWITCH_ON = auto()
    SWITCHED_ON = auto()
    OPERATION_ENABLED = auto()
    QUICK_STOP_ACTIVE = auto()
    FAULT_REACTION_ACTIVE = auto()
    FAULT = auto()


class CyclicMode(StrEnum):
    POSITION = auto()
    VELOCITY = auto()
    TORQUE = auto()


class MotorState(Sample, frozen=True, kw_only=True):
    """`facts.enabled` says that the state is OPERATION_ENABLED."""

    drive: DriveState
    position_rad: float
    velocity_rad_s: float  # measured


class Motor(Hardware[MotorState]):
    """`stop` is a quick stop, so only `enable` lets it move again."""

    limits_rad = (-math.inf, math.inf)
    max_speed_rad_s = 300.0
    max_torque_nm = 1.0
    arrival_rad = 0.01
    cyclic_modes: Sequence[CyclicMode] = ()
    # Where drives act on setpoints only at a shared signal, such as CANopen's SYNC, this sends it. The cell
    # calls it after `setpoint`. Motors whose `sync` is equal move as one group.
    sync: Callable[[], None] | None = None

    @abstractmethod
    async def enable(self, permit: Permit) -> None:
        """Leads to OPERATION_ENABLED at rest, with no old target. Resets no fault. A stop cancels it."""

    @abstractmethod
    async def disable(self) -> None:
        """Leads to SWITCH_ON_DISABLED. Is called after `stop`."""

    @abstractmethod
    async def move_to(self, position_rad: float, speed_rad_s: float, permit: Permit) -> None: ...

    @abstractmethod
    async def spin(self, velocity_rad_s: float, permit: Permit) -> None: ...

    async def begin_cyclic(self, mode: CyclicMode, permit: Permit) -> None:
        """Holds the present position, or zero velocity or torque, and follows `setpoint` until `stop`."""
        raise unsupported("cyclic mode")

    def setpoint(self, value: float) -> None:
        """Never waits. A newer setpoint replaces one that has not left, and `stop` drops it."""
        raise unsupported("cyclic mode")


class Frame(Struct, frozen=True, kw_only=True):
    """A picture, a stretch of sound, or one reading of each tactile pad."""

    data: bytes
    encoding: str  # "jpeg", "rgb24", "gray8" or "h264"; "pcm_s16le"; "f32le" newtons for tactile pads
    width: int = 0
    height: int = 0
    sample_rate_hz: int = 0
    channels: int = 0
    key: bool = True  # it can be decoded without the frames before it


class Source(Hardware[Sample]):
    """A camera, a microphone, or a hand's tactile pads. It is `quiescent` while it captures nothing."""

    timing = Timing(poll_s=0.05, idle_poll_s=0.25, still_samples=1, submit_timeout_s=15.0)

    @abstractmethod
    async def start(self, deliver: Callable[[Frame], None], permit: Permit) -> None:
        """Captures until `stop`, and calls `deliver` on the loop. Is called once for all viewers."""


class HandState(Sample, frozen=True, kw_only=True):
    fingers: tuple[float, ...]  # from 0, open, to 1, closed
    gripping: bool = False  # an object has ended the last move


class Hand(Hardware[HandState]):
    """A gripper is a hand with one finger. `stop` holds the fingers where they are, so that nothing drops."""

    finger_count = 5
    tactile: Source | None = None

    @abstractmethod
    async def move_fingers(self, fingers: Sequence[float], speed_per_s: float, permit: Permit) -> None: ...


class HeadState(Sample, frozen=True, kw_only=True):
    features: dict[str, float]  # each from 0 to 1
    speaking: bool = False


class Head(Hardware[HeadState]):
    feature_names: Sequence[str] = ()

    @abstractmethod
    async def express(self, features: Mapping[str, float], permit: Permit) -> None: ...

    async def speak(self, text: str, permit: Permit) -> None:
        raise unsupported("speech")


class PtzState(Sample, frozen=True, kw_only=True):
    pan: float | None = None  # these two from -1 to 1
    tilt: float | None = None
    zoom: float | None = None  # from 0 to 1


class Ptz(Hardware[PtzState]):
    timing = Timing(poll_s=0.1, idle_poll_s=0.5, max_age_s=2.0)

    @abstractmethod
    async def move(self, pan: float, tilt: float, zoom: float, duration_s: float, permit: Permit) -> None:
        """Each speed is from -1 to 1. The camera itself stops after `duration_s`."""


class SpeakerState(Sample, frozen=True, kw_only=True):
    """It is `quiescent` while it plays nothing."""

    volume: float  # from 0 to 1


class Speaker(Hardware[SpeakerState]):
    timing = Source.timing

    @abstractmethod
    async def play(self, sound: Frame, permit: Permit) -> None: ...

    @abstractmethod
    async def set_volume(self, volume: float, permit: Permit) -> None: ...


class BatteryState(Sample, frozen=True, kw_only=True):
    percent: float
    voltage_v: float
    current_a: float  # above 0 while it charges


class Battery(Hardware[BatteryState]):
    timing = Timing(idle_poll_s=1.0, max_age_s=5.0, still_samples=1)

    async def stop(self) -> None:
        """It only reports."""
