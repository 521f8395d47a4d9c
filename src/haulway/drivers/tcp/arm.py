"""An arm whose controller answers requests on a TCP port.

Rules:
- Reads, commands and stops each have a connection of their own, so that none waits for another's answer.
- These controllers acknowledge a move before it shows in their state. A move counts as taken once the arm is
  seen at work or at its target. If neither shows, it may still begin, so its outcome is unknown.
"""

import asyncio
import math
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from typing import Annotated, Generic

from msgspec import Meta

from haulway.cell.ports import Arm, ArmState, Pose, Timing
from haulway.clock import loop_speed
from haulway.drivers.tcp.link import Answer, TcpLink
from haulway.site.sections import Name, Section

Port = Annotated[int, Meta(ge=1, le=65535)]
STILL_RAD_S = 0.002
SHOW_LIMIT_S = 1.0
POWER_LIMIT_S = 55.0
LOOK_EVERY_S = 0.02


class ArmOptions(Section, frozen=True, kw_only=True):
    host: Name


class TcpArm(Arm, Generic[Answer]):
    timing = Timing(poll_s=0.05, idle_poll_s=0.2)
    resets_faults = True

    def __init__(
        self, host: str, port: int, read: Callable[[asyncio.StreamReader], Awaitable[Answer]]
    ) -> None:
        self._reads, self._commands, self._stops = (TcpLink(host, port, read) for _ in range(3))

    async def connect(self) -> None:
        for link in (self._reads, self._commands, self._stops):
            await link.open()

    async def close(self) -> None:
        for link in (self._reads, self._commands, self._stops):
            link.close()

    async def stop(self) -> None:
        await self._halt(self._stops)

    @abstractmethod
    async def _halt(self, link: TcpLink[Answer]) -> None:
        """Brakes, and drops all work."""

    async def _move(self, send: Awaitable[None], target: Pose | Sequence[float]) -> None:
        stops = self.device.stops_begun
        await send
        try:
            async with asyncio.timeout(SHOW_LIMIT_S * loop_speed()):
                while (state := await self.read()).facts.quiescent and not self._is_at(state, target):
                    await self._pause()
        except TimeoutError:
            if self.device.stops_begun == stops:  # or else a stop has dropped it, and will be sent again
                raise TimeoutError("the controller acknowledged the move, and shows no sign of it") from None

    def _is_at(self, state: ArmState, target: Pose | Sequence[float]) -> bool:
        if not isinstance(target, Pose):
            return math.dist(state.joints_rad, target) <= self.arrival_rad
        if state.pose is None:
            return False
        turns_rad = [math.remainder(a - b, math.tau) for a, b in zip(state.pose[3:], target[3:], strict=True)]
        near = math.dist(state.pose[:3], target[:3]) <= self.arrival_m
        return near and math.hypot(*turns_rad) <= self.arrival_rad

    @staticmethod
    async def _pause() -> None:
        await asyncio.sleep(LOOK_EVERY_S * loop_speed())
