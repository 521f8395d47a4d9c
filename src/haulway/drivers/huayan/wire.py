"""The text protocol: `Name,value,...,;` is answered by `Name,OK,value,...,;` or `Name,Fail,code,;`.

Lengths are in millimetres and angles in degrees.
"""

import asyncio
import math
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from haulway.cell.ports import Pose

PORT = 10003
ROBOT = 0
WRONG_STATE = 20018


class Fsm(IntEnum):
    """The states of the controller that matter here. There are 41."""

    EMERGENCY_STOP_HANDLING = 4
    EMERGENCY_STOP = 5
    POWERING_OFF = 6
    UNPOWERED = 7
    POWERING = 8
    SAFEGUARD_ERROR_HANDLING = 9
    SAFEGUARD_ERROR = 10
    SAFEGUARD_HANDLING = 11
    SAFEGUARD = 12
    MASTER_STOPPING = 13
    MASTER_STOPPED = 14
    MASTER_STARTING = 15
    VERSION_ERROR = 16
    ETHERCAT_ERROR = 17
    CHECKING = 18
    RESETTING = 19
    OUT_OF_SAFE_SPACE = 20
    COLLISION_STOP = 21
    ERROR = 22
    ENABLING = 23
    DISABLED = 24
    MOVING = 25
    STOPPING = 27
    DISABLING = 28
    HAND_GUIDED = 31
    HOLDING = 32
    STANDBY = 33
    SCRIPT_STOPPED = 38


class Flags(NamedTuple):
    """The answer to ReadRobotState."""

    moving: int
    enabled: int
    error: int
    error_code: int
    error_axis: int
    brakes_released: int
    paused: int
    emergency_stop: int
    safeguard: int
    powered: int
    box_connected: int
    waypoints_done: int
    in_position: int


def encode(*fields: object) -> bytes:
    """Numbers go without an exponent, which the controller is not known to read."""
    return (
        "".join(f"{each:.6f}," if isinstance(each, float) else f"{each}," for each in fields).encode() + b";"
    )


async def read_fields(reader: asyncio.StreamReader) -> list[str]:
    text = (await reader.readuntil(b";")).decode()
    return [field.strip() for field in text.removesuffix(";").removesuffix(",").split(",")]


def pose_to_wire(pose: Pose) -> list[float]:
    return [*(each * 1000.0 for each in pose[:3]), *map(math.degrees, pose[3:])]


def pose_from_wire(values: Sequence[float]) -> Pose:
    return Pose(*(each / 1000 for each in values[:3]), *map(math.radians, values[3:6]))
