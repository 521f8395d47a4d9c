"""The Robokit TCP API: its frames, its message numbers, and a client for one vehicle.

A frame is a 16-byte header and a JSON body. A vehicle has a port for each thousand of the message numbers,
and takes one connection on most of them. So requests to one port go one after another, and a status request
never holds up a stop. A late or wrong reply resets its connection, and nothing is ever sent again from here.
"""

import asyncio
import struct
from collections.abc import Callable, Mapping
from enum import IntEnum
from typing import TypeVar

import msgspec

from haulway.drivers.tcp.link import TcpLink, UnreachableError
from haulway.drivers.vendor.line import (
    MAX_MESSAGE_BYTES,
    Allowed,
    Line,
    NoAnswerError,
    NotSentError,
    RejectedError,
    all_of,
    decoded,
    last_look,
)

HEADER = struct.Struct(">BBHIH6x")  # sync, version, sequence, length of the body, message number
SYNC, VERSION = 0x5A, 1
REPLY_OFFSET = 10000
STATUS_PORT = 19204
PORT_OFFSETS = {1: 0, 2: 1, 3: 2, 4: 3}  # from the status port, by the message number's thousand
HIGHEST_STATUS_PORT = 0xFFFF - max(PORT_OFFSETS.values())
TIMED_OUT = 40100  # within the vehicle, which may yet act
SHOW_LIMIT_S = 2.0  # from the reply to a command until the status shows it; on the wall's clock


class Message(IntEnum):
    POSE = 1004
    SPEED = 1005
    EMERGENCY = 1012
    NAVIGATION = 1020
    MAP_LOAD = 1022
    JACK = 1027
    ALARMS = 1050
    TASKS = 1110
    MAPS = 1300
    STOP_MOTION = 2000
    MOTION = 2010
    SWITCH_MAP = 2022
    CANCEL = 3003
    GO_TO = 3051
    CLEAR_ERRORS = 4009


class TaskStatus(IntEnum):
    NONE = 0
    WAITING = 1
    RUNNING = 2
    SUSPENDED = 3
    COMPLETED = 4
    FAILED = 5
    CANCELLED = 6
    OVERTIME = 7
    NOT_FOUND = 404

    @property
    def ended(self) -> bool:
        return self not in (self.WAITING, self.RUNNING, self.SUSPENDED)

    @property
    def listed(self) -> bool:
        return self not in (self.NONE, self.NOT_FOUND)


class JackState(IntEnum):
    RISING = 0
    RAISED = 1
    SINKING = 2
    LOWERED = 3
    STOPPED = 4


class LoadStatus(IntEnum):
    FAILED = 0
    LOADED = 1
    LOADING = 2


# Replies. A field without a default is one without which the reply proves nothing.


class Outcome(msgspec.Struct, frozen=True):
    ret_code: int = 0
    err_msg: str = ""


class Pose(msgspec.Struct, frozen=True):
    x: float
    y: float
    angle: float
    current_station: str = ""


class Speed(msgspec.Struct, frozen=True):
    vx: float
    vy: float
    w: float
    is_stop: bool | None = None

    @property
    def still(self) -> bool:
        return self.is_stop is not False and all(abs(part) < 0.01 for part in (self.vx, self.vy, self.w))


class Emergency(msgspec.Struct, frozen=True):
    emergency: bool
    driver_emc: bool = False
    soft_emc: bool = False

    @property
    def active(self) -> bool:
        return self.emergency or self.driver_emc or self.soft_emc


class Navigation(msgspec.Struct, frozen=True):
    task_status: TaskStatus
    target_id: str = ""


class MapLoad(msgspec.Struct, frozen=True):
    loadmap_status: LoadStatus


class Maps(msgspec.Struct, frozen=True):
    current_map: str


class Jack(msgspec.Struct, frozen=True):
    jack_state: int | None = None
    is_full: bool | None = msgspec.field(default=None, name="jack_isFull")

    @property
    def loaded(self) -> bool | None:
        if self.jack_state == JackState.RAISED:
            return self.is_full is not False
        return False if self.jack_state == JackState.LOWERED else None


class Alarms(msgspec.Struct, frozen=True):
    fatals: list[object] = []
    errors: list[object] = []
    warnings: list[object] = []


class TaskRow(msgspec.Struct, frozen=True):
    task_id: str
    status: TaskStatus


class TaskList(msgspec.Struct, frozen=True):
    task_status_list: list[TaskRow] = []


class Tasks(msgspec.Struct, frozen=True):
    task_status_package: TaskList

    def status(self, task_id: str) -> TaskStatus:
        rows = self.task_status_package.task_status_list
        return next((row.status for row in rows if row.task_id == task_id), TaskStatus.NOT_FOUND)


Shape = TypeVar("Shape")


class SeerRefusalError(RejectedError):
    def __init__(self, outcome: Outcome) -> None:
        super().__init__(f"replies {outcome.ret_code} {outcome.err_msg[:200]!r}")
        self.code = outcome.ret_code


def frame(sequence: int, number: int, body: bytes) -> bytes:
    return HEADER.pack(SYNC, VERSION, sequence, len(body), number) + body


async def read_frame(reader: asyncio.StreamReader) -> tuple[int, int, bytes]:
    """Sequence, message number and body. Raises ValueError or EOFError."""
    sync, _, sequence, length, number = HEADER.unpack(await reader.readexactly(HEADER.size))
    if sync != SYNC:
        raise ValueError("that is no Robokit frame")
    if length > MAX_MESSAGE_BYTES:
        raise ValueError(f"{length} bytes are more than the limit of {MAX_MESSAGE_BYTES}")
    return sequence, number, await reader.readexactly(length)


class SeerLine:
    """`status_port` is the lowest of the vehicle's ports. `timeout_s` is on the wall's clock."""

    def __init__(self, host: str, status_port: int = STATUS_PORT, timeout_s: float = 2) -> None:
        self._links = {
            group: TcpLink(host, status_port + offset, timeout_s) for group, offset in PORT_OFFSETS.items()
        }
        self._sequence = 0

    def watch(self, changed: Callable[[], object]) -> bool:
        return False

    async def ask(self, topic: int, body: bytes, allowed: Allowed | None = None) -> bytes:
        sequence = self._sequence = self._sequence % 0xFFFF + 1

        async def read_reply(reader: asyncio.StreamReader) -> bytes:
            echoed, number, reply = await read_frame(reader)
            if (echoed, number) != (sequence, topic + REPLY_OFFSET):
                raise ValueError(f"message {number} is no reply to {topic}")
            return reply

        try:
            request = frame(sequence, topic, body)
            return await self._links[topic // 1000].ask(request, read_reply, lambda: last_look(allowed))
        except UnreachableError as error:
            raise NotSentError(f"cannot be reached at {error}") from error
        except OSError as error:
            raise NoAnswerError(f"does not answer ({str(error) or 'timed out'})") from error

    def close(self) -> None:
        for link in self._links.values():
            link.close()


class SeerClient:
    """Its calls raise `SeerRefusalError`, `NotSentError`, or `NoAnswerError` if the outcome is unknown."""

    def __init__(self, line: Line[int]) -> None:
        self.line = line

    async def read(self, number: int, shape: type[Shape], body: Mapping[str, object] | None = None) -> Shape:
        return decoded(await self._ask(number, body, None), shape)

    async def command(
        self, number: int, body: Mapping[str, object] | None = None, allowed: Allowed | None = None
    ) -> None:
        await self._ask(number, body, allowed)

    async def stop(self) -> None:
        """Ends navigation and open-loop motion. Each is tried whatever becomes of the other."""
        await all_of((self.command(Message.CANCEL), self.command(Message.STOP_MOTION)))

    async def _ask(self, number: int, body: Mapping[str, object] | None, allowed: Allowed | None) -> bytes:
        reply = await self.line.ask(number, msgspec.json.encode(body) if body else b"", allowed) or b"{}"
        if (outcome := decoded(reply, Outcome)).ret_code == TIMED_OUT:
            raise NoAnswerError(f"has timed out within itself ({TIMED_OUT})")
        if outcome.ret_code:
            raise SeerRefusalError(outcome)
        return reply
