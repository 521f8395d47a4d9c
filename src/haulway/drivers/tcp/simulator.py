"""A simulated device's TCP port on loopback, with a cable that can be cut and answers that can be lost."""

import asyncio
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from email.message import Message
from email.parser import BytesHeaderParser

from haulway.cell.ports import Pose
from haulway.drivers.arm_controller import ArmController

TOOL_M_PER_RAD = 0.25


class TcpSimulator(ABC):
    def __init__(self) -> None:
        self.port = 0
        self.linked = True
        self.heard: deque[str] = deque(maxlen=10_000)  # the names of the requests
        self.unanswered: set[str] = set()  # the next request of each of these names is carried out in silence
        self._writers: set[asyncio.StreamWriter] = set()

    async def start(self) -> None:
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", self.port)
        self.port = self._server.sockets[0].getsockname()[1]

    async def close(self) -> None:
        self._server.close()
        self.cut()
        await asyncio.sleep(0)

    def cut(self) -> None:
        self.linked = False
        for writer in self._writers:
            writer.transport.abort()

    def mend(self) -> None:
        self.linked = True

    @abstractmethod
    async def answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> tuple[str, bytes]:
        """Reads one request and carries it out. Returns its name and the answer."""

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._writers.add(writer)
        try:
            with suppress(OSError, EOFError, asyncio.CancelledError):
                while self.linked:
                    name, answer = await self.answer(reader, writer)
                    self.heard.append(name)
                    if name in self.unanswered:
                        self.unanswered.remove(name)
                    else:
                        writer.write(answer)
        finally:
            self._writers.discard(writer)
            writer.transport.abort()


async def read_request(reader: asyncio.StreamReader) -> tuple[str, str, Message, bytes]:
    """The method, target, headers and body of an HTTP or RTSP request."""
    line, _, head = (await reader.readuntil(b"\r\n\r\n")).partition(b"\r\n")
    method, target, _ = line.decode().split()
    headers = BytesHeaderParser().parsebytes(head)
    return method, target, headers, await reader.readexactly(int(headers.get("Content-Length", 0)))


class StandInArm(ArmController):
    """Has no geometry: three joints shift its tool, and the other three turn it."""

    def __init__(self) -> None:
        super().__init__([0.0] * 6)

    @property
    def pose(self) -> Pose:
        joints_rad = self.joints_rad.tolist()
        return Pose(*(each * TOOL_M_PER_RAD for each in joints_rad[:3]), *joints_rad[3:])

    def move_linear(self, pose: Sequence[float], speed_m_s: float, acceleration_m_s2: float) -> None:
        joints_rad = [*(each / TOOL_M_PER_RAD for each in pose[:3]), *pose[3:]]
        self.move_joints(joints_rad, speed_m_s / TOOL_M_PER_RAD, acceleration_m_s2 / TOOL_M_PER_RAD)
