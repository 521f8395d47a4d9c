"""The driver of a SEER vehicle that belongs to a work cell.

Rules:
- A navigation is followed by an id of our own, since the vehicle's general status may still be the last one's.
  It counts as taken once the vehicle lists that id.
- A velocity always has a duration, since the vehicle reads 0 as "for ever". One whose outcome is unknown
  may yet begin, so a stop is repeated until that time is over.
- A map that is being loaded cannot be called off, so the vehicle is not at rest until that has ended.
"""

import asyncio
import math
import secrets
from collections.abc import Mapping
from typing import Annotated

from msgspec import Meta

from haulway.cell.config import Mount
from haulway.cell.ports import Agv, AgvState, Navigation, Velocity
from haulway.clock import loop_speed
from haulway.drivers.seer import wire
from haulway.drivers.seer.wire import LoadStatus, Message, SeerClient, SeerLine, SeerRefusalError, TaskStatus
from haulway.drivers.tcp.link import HostOptions
from haulway.drivers.tcp.showing import send_and_see
from haulway.drivers.vendor.line import NoAnswerError, NotSentError
from haulway.errors import RefusedError
from haulway.safety import IDLE, Permit, Reason

ENDINGS = {
    TaskStatus.COMPLETED: Navigation.ARRIVED,
    TaskStatus.FAILED: Navigation.FAILED,
    TaskStatus.OVERTIME: Navigation.FAILED,
    TaskStatus.CANCELLED: Navigation.CANCELED,
}
REASONS = {
    **dict.fromkeys((40001, 40002, 40003, 40005, 40051), Reason.INVALID_ARGUMENT),
    40102: Reason.BACKPRESSURE,
}
STOP_AGAIN_S = 0.1


class Options(HostOptions, frozen=True, kw_only=True):
    status_port: Annotated[int, Meta(ge=1, le=wire.HIGHEST_STATUS_PORT)] = wire.STATUS_PORT


class SeerAgv(Agv):
    resets_faults = True

    def __init__(self, mount: Mount) -> None:
        options = mount.read(Options)
        self._client = SeerClient(SeerLine(options.host, options.status_port))
        self._task_id = ""  # of the navigation under way
        self._navigation = Navigation.IDLE
        self._driven_until_s = self._may_begin_until_s = 0.0
        self._map = ""

    async def close(self) -> None:
        self._client.line.close()

    async def _status_of(self, task_id: str) -> TaskStatus:
        return (await self._client.read(Message.TASKS, wire.Tasks, {"task_ids": [task_id]})).status(task_id)

    async def _follow_navigation(self) -> None:
        if task_id := self._task_id:
            status = await self._status_of(task_id)
            if task_id != self._task_id:  # a new one has replaced it meanwhile
                return
            if status.ended:
                self._task_id, self._navigation = "", ENDINGS.get(status, Navigation.FAILED)
            if not status.listed:
                raise ConnectionError("the vehicle has forgotten its task, so it has restarted")

    async def _read_map(self) -> tuple[LoadStatus, str]:
        """The name is empty unless a map is loaded."""
        status = (await self._client.read(Message.MAP_LOAD, wire.MapLoad)).loadmap_status
        if status is not LoadStatus.LOADED:
            return status, ""
        return status, (await self._client.read(Message.MAPS, wire.Maps)).current_map

    async def read(self) -> AgvState:
        client = self._client
        driven = asyncio.get_running_loop().time() < self._driven_until_s
        await self._follow_navigation()
        navigation = self._navigation
        anyones = await client.read(Message.NAVIGATION, wire.Navigation)
        try:
            speed = await client.read(Message.SPEED, wire.Speed)
        except (SeerRefusalError, NoAnswerError):  # if the link is gone, the next request shows it
            speed = None
        pose = await client.read(Message.POSE, wire.Pose)
        alarms = await client.read(Message.ALARMS, wire.Alarms)
        at_work = driven or navigation is Navigation.RUNNING or not anyones.task_status.ended
        if not (at_work and self._map):  # it changes maps only at rest, and listing them all takes time
            load, self._map = await self._read_map()
            at_work |= load is LoadStatus.LOADING
        facts = IDLE.but(
            moving=speed and not speed.still,
            quiescent=False if at_work else speed and speed.still,
            emergency_stop=(await client.read(Message.EMERGENCY, wire.Emergency)).active,
            fault=bool(alarms.fatals or alarms.errors),
            degraded=bool(alarms.warnings),
        )
        return AgvState(
            facts=facts,
            x_m=pose.x,
            y_m=pose.y,
            theta_rad=pose.angle,
            velocity=Velocity(speed.vx, speed.vy, speed.w) if speed else None,
            navigation=navigation,
            station=pose.current_station,
            map=self._map,
        )

    async def stop(self) -> None:
        try:
            while asyncio.get_running_loop().time() < self._may_begin_until_s:
                await self._client.stop()
                await asyncio.sleep(STOP_AGAIN_S * loop_speed())
            await self._client.stop()
        except (NotSentError, NoAnswerError) as error:
            raise ConnectionError(str(error)) from error
        except SeerRefusalError as error:
            raise RefusedError(Reason.STOP_UNCONFIRMED, str(error)) from None
        self._driven_until_s = 0.0

    async def _command(self, number: Message, body: Mapping[str, object] | None, permit: Permit) -> None:
        try:
            await self._client.command(number, body, lambda: not permit.lapsed())
        except NotSentError as error:
            lapsed = permit.lapsed()
            raise lapsed.error() if lapsed else RefusedError(Reason.DEVICE_DISCONNECTED, str(error)) from None
        except SeerRefusalError as error:
            raise RefusedError(REASONS.get(error.code, Reason.DEVICE_NOT_READY), str(error)) from None

    async def reset_fault(self, permit: Permit) -> None:
        try:
            await self.stop()  # or it would go on with its task once the error is gone
        except (RefusedError, ConnectionError) as error:
            raise RefusedError(Reason.HARDWARE_UNSAFE, f"may keep its old task: it {error}") from None
        await self._command(Message.CLEAR_ERRORS, None, permit)

    async def navigate(self, station: str, permit: Permit) -> None:
        task_id = secrets.token_hex(12)

        async def listed() -> bool:
            return (await self._status_of(task_id)).listed

        go = self._command(Message.GO_TO, {"id": station, "task_id": task_id}, permit)
        await send_and_see(go, listed, wire.SHOW_LIMIT_S)
        self._task_id, self._navigation = task_id, Navigation.RUNNING

    async def drive(self, velocity: Velocity, duration_s: float, permit: Permit) -> None:
        body = dict(zip(("vx", "vy", "w"), velocity, strict=True), duration=math.ceil(duration_s * 1000))
        now_s, speed = asyncio.get_running_loop().time, loop_speed()
        try:
            await self._command(Message.MOTION, body, permit)
        except NoAnswerError:
            self._may_begin_until_s = now_s() + wire.SHOW_LIMIT_S * speed
            self._driven_until_s = self._may_begin_until_s + duration_s * speed
            raise
        self._driven_until_s = now_s() + duration_s * speed

    async def switch_map(self, name: str, permit: Permit) -> None:
        """A vehicle that is on that map is left alone, as loading it again would cost it its position."""

        async def begun() -> bool:
            return await self._read_map() != before

        try:
            before = await self._read_map()
        except (SeerRefusalError, NoAnswerError) as error:
            raise RefusedError(Reason.DEVICE_UNAVAILABLE, str(error)) from None
        if before != (LoadStatus.LOADED, name):
            switch = self._command(Message.SWITCH_MAP, {"map_name": name}, permit)
            await send_and_see(switch, begun, wire.SHOW_LIMIT_S)
