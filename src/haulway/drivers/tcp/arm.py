"""An arm whose controller answers requests on a TCP port.

Rules:
- Reads, commands and stops each have a connection of their own, so that none waits for another's answer.
- These controllers acknowledge a move before it shows in their state. A move counts as taken once the arm is
  seen at work or at its target. If neither shows, it may still begin, so its outcome is unknown.
- In servo mode they take one position for each period, and try to be there at its end. So setpoints are not
  passed on as they come: each period has one step towards the newest, which the arm's top speed limits.
"""

import asyncio
import math
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from haulway.cell.guard import inhibit_of
from haulway.cell.ports import Arm, ArmState, Pose, Timing, expect_permitted
from haulway.clock import loop_speed
from haulway.drivers.tcp.link import Answer, Read, TcpLink, UnreachableError
from haulway.drivers.tcp.showing import UnseenError, send_and_see
from haulway.errors import RefusedError
from haulway.safety import Blocker, Permit, Reason

Port = Annotated[int, Meta(ge=1, le=65535)]
ServoPeriod = Annotated[float, Meta(ge=0.005, le=0.5)]
STILL_RAD_S = 0.002
SHOW_LIMIT_S = 1.0
POWER_LIMIT_S = 55.0


class TcpArm(Arm):
    timing = Timing(poll_s=0.05, idle_poll_s=0.2)
    resets_faults = servos = True

    def __init__(self, host: str, port: int, servo_period_s: float) -> None:
        self._reads, self._commands, self._stops = (TcpLink(host, port) for _ in range(3))
        self._servo_period_s = servo_period_s
        self._setpoint: Sequence[float] = ()
        self._pump: asyncio.Task[None] | None = None

    @abstractmethod
    async def _sample(self) -> ArmState: ...

    @abstractmethod
    async def _halt(self, link: TcpLink) -> None:
        """Brakes, drops all work, and leaves servo mode."""

    @abstractmethod
    async def _enter_servo_mode(self, permit: Permit) -> None: ...

    @abstractmethod
    async def _in_servo_mode(self) -> bool: ...

    @abstractmethod
    async def _push(self, joints_rad: Sequence[float]) -> bool:
        """False if the controller has no room for it now."""

    async def connect(self) -> None:
        for link in (self._reads, self._commands, self._stops):
            await link.open()

    async def close(self) -> None:
        self._end_pump()
        for link in (self._reads, self._commands, self._stops):
            link.close()

    async def read(self) -> ArmState:
        failure = self._pump.exception() if self._pump and self._pump.done() else None
        state = await self._sample()
        if failure is None or inhibit_of(state.facts):  # which is then the cause
            return state
        deaf = Blocker(Reason.DEVICE_NOT_READY, f"takes no more setpoints: {str(failure) or 'no answer'}")
        return replace(state, facts=state.facts.but(blockers=(deaf,)))

    async def stop(self) -> None:
        self._end_pump()
        await self._halt(self._stops)

    @staticmethod
    async def _ask(
        link: TcpLink, request: bytes, read: Read[Answer], permit: Permit | None, begun: bool
    ) -> Answer:
        """With a permit, the request leaves only if that still holds."""
        if permit is None:
            return await link.ask(request, read)
        try:
            return await link.ask(request, read, lambda: expect_permitted(permit, begun=begun))
        except UnreachableError as error:
            raise RefusedError(Reason.DEVICE_DISCONNECTED, f"cannot be reached at {error}") from error

    async def _send_and_see(self, send: Awaitable[None], shows: Callable[[], Awaitable[bool]]) -> bool:
        """False if a stop has come. That is sent again after this, when the command can no longer slip past."""
        stops = self.device.stops_begun
        try:
            await send_and_see(send, shows, SHOW_LIMIT_S)
        except UnseenError:
            if self.device.stops_begun == stops:
                raise
        return self.device.stops_begun == stops

    async def _move(self, send: Awaitable[None], target: Pose | Sequence[float]) -> None:
        async def shows() -> bool:
            state = await self._sample()
            return not state.facts.quiescent or self._is_at(state, target)

        await self._send_and_see(send, shows)

    async def begin_servo(self, permit: Permit) -> None:
        here_rad = (await self._sample()).joints_rad
        if await self._send_and_see(self._enter_servo_mode(permit), self._in_servo_mode):
            self._end_pump()
            self._setpoint, self._pump = here_rad, asyncio.create_task(self._follow_setpoints(here_rad))

    def servo(self, joints_rad: Sequence[float]) -> None:
        self._setpoint = joints_rad

    async def _follow_setpoints(self, sent_rad: Sequence[float]) -> None:
        period_s, loop = self._servo_period_s, asyncio.get_running_loop()
        while True:
            due_s = loop.time() + period_s * loop_speed()
            step_rad = _towards(sent_rad, self._setpoint, self.max_speed_rad_s * period_s)
            if await self._push(step_rad):
                sent_rad = step_rad
            await asyncio.sleep(due_s - loop.time())

    def _end_pump(self) -> None:
        if self._pump and not self._pump.cancel():
            self._pump.exception()  # read, so that asyncio does not log it as lost
        self._pump = None

    def _is_at(self, state: ArmState, target: Pose | Sequence[float]) -> bool:
        if not isinstance(target, Pose):
            return math.dist(state.joints_rad, target) <= self.arrival_rad
        if state.pose is None:
            return False
        turns_rad = [math.remainder(a - b, math.tau) for a, b in zip(state.pose[3:], target[3:], strict=True)]
        near = math.dist(state.pose[:3], target[:3]) <= self.arrival_m
        return near and math.hypot(*turns_rad) <= self.arrival_rad


def _towards(start_rad: Sequence[float], goal_rad: Sequence[float], reach_rad: float) -> list[float]:
    """On the straight line in joint space, with no joint going further than `reach_rad`."""
    ways_rad = [goal - start for start, goal in zip(start_rad, goal_rad, strict=True)]
    share = reach_rad / max(reach_rad, *map(abs, ways_rad))
    return [start + share * way for start, way in zip(start_rad, ways_rad, strict=True)]
