"""One SEER vehicle at the far end of the Robokit TCP API.

Where the maker's behaviour is not known, it takes the less helpful one: a task id that comes again is a new
task, and the stop of open-loop motion does not end navigation.
"""

import asyncio
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec

from haulway.drivers.seer.wire import (
    PORT_OFFSETS,
    REPLY_OFFSET,
    STATUS_PORT,
    JackState,
    LoadStatus,
    Message,
    TaskStatus,
    frame,
    read_frame,
)
from haulway.drivers.vendor.line import Simulator
from haulway.flow.ports import Handling
from haulway.sim.plant import Obstacle
from haulway.sim.robot import Range, RobotBody

REMEMBERED_TASKS = 100
OPERATIONS = {"JackLoad": Handling.PICK, "JackUnload": Handling.DROP}
WRONG_TYPE, ILLEGAL_VALUE, FORBIDDEN, UNKNOWN_MESSAGE = 40002, 40003, 40101, 60001
NO_SUCH_MAP, MAP_NOT_LOADED = 40051, 41001


class _Request(msgspec.Struct):
    id: str = ""
    task_id: str = ""
    operation: str = ""
    task_ids: list[str] = []
    vx: float = 0
    vy: float = 0
    w: float = 0
    duration: int = 0  # ms; 0 is for ever
    map_name: str = ""


class SeerSimulator(Simulator[int]):
    def __init__(
        self,
        body: RobotBody,
        stations: Mapping[str, str] | None = None,
        operations: Mapping[str, Handling] = OPERATIONS,
    ) -> None:
        """`stations` gives the site's name for those that the vehicle's map calls otherwise."""
        super().__init__()
        self.body = body
        self.button = False
        self.maps = {"ground": True, "upstairs": True}  # by name, whether it can be loaded
        self.map, self.map_load, self.map_load_s = "ground", LoadStatus.LOADED, 2.0
        self.show_s = 0.0  # from the reply to a navigation or a map switch until it begins
        self._stations, self._operations = stations or {}, operations
        self._ids = {station: own for own, station in self._stations.items()}
        self._loop = asyncio.get_running_loop()
        self._tasks: dict[str, TaskStatus] = {}
        self._task_id = self._target = ""
        self._bound_for: str | None = None
        self._velocity, self._angle, self._since_s = (0.0, 0.0, 0.0), 0.0, 0.0
        self._expiry: asyncio.TimerHandle | None = None
        self._servers: list[asyncio.Server] = []
        self._clients: dict[asyncio.StreamWriter, None] = {}
        body.on_change.append(self.changed)

    @classmethod
    def alone(cls, places: Mapping[str, tuple[float, float]], speed_m_s: float = 1) -> "SeerSimulator":
        """A vehicle outside any plant, which starts on the first of these stations."""
        range_ = Range("seer", places, lambda one, other: math.dist(places[one], places[other]) / speed_m_s)
        return cls(RobotBody("seer", range_, next(iter(places))))

    @property
    def moving(self) -> bool:
        return self.body.moving or any(self._velocity)

    def set_button(self, pressed: bool) -> None:
        self.button = pressed
        self._drive(0, 0, 0)
        self.body.set(emergency_stop=pressed)

    def restart(self) -> None:
        """Its controller forgets every task."""
        self._end(TaskStatus.CANCELLED)
        self._drive(0, 0, 0)
        self._tasks.clear()
        self._task_id = self._target = ""
        self.changed()

    async def listen(self, host: str, status_port: int = STATUS_PORT) -> None:
        for offset in PORT_OFFSETS.values():
            self._servers.append(
                await asyncio.start_server(partial(self._talk, offset), host, status_port + offset)
            )

    def close(self) -> None:
        while self._servers:
            self._servers.pop().close()
        for writer in self._clients:
            writer.transport.abort()

    async def _talk(self, offset: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._clients[writer] = None
        with suppress(OSError, EOFError, ValueError, asyncio.CancelledError):
            while True:
                sequence, number, body = await read_frame(reader)
                known = PORT_OFFSETS.get(number // 1000) == offset
                if (reply := self.receive(number if known else 0, body)) is not None:
                    writer.write(frame(sequence, (number + REPLY_OFFSET) % 0x10000, reply))
                    await writer.drain()
        del self._clients[writer]
        writer.close()

    def answer(self, topic: int, body: bytes) -> bytes:
        try:
            request = msgspec.json.decode(body or b"{}", type=_Request)
        except (ValueError, RecursionError) as error:
            return msgspec.json.encode(_refusal(WRONG_TYPE, str(error)))
        reply = self._status(topic, request) if topic < 2000 else self._command(topic, request)
        return msgspec.json.encode({"ret_code": 0, **reply})

    def _status_of(self, task_id: str) -> TaskStatus:
        return self._tasks.get(task_id, TaskStatus.NOT_FOUND)

    def _status(self, number: int, request: _Request) -> dict[str, Any]:
        body = self.body
        match number:
            case Message.POSE:
                self._integrate()
                (x, y), station = body.position(), body.station if body.at_station else ""
                here = self._ids.get(station, station)
                return {"x": x, "y": y, "angle": self._angle, "confidence": 1, "current_station": here}
            case Message.SPEED:
                vx, vy, w = (body.speed_m_s, 0, 0) if body.speed_m_s else self._velocity
                return {"vx": vx, "vy": vy, "w": w, "is_stop": not (vx or vy or w)}
            case Message.MAP_LOAD:
                return {"loadmap_status": self.map_load}
            case Message.MAPS:
                return {"current_map": self.map, "maps": list(self.maps)}
            case Message.EMERGENCY:
                return {"emergency": self.button, "driver_emc": False, "soft_emc": False}
            case Message.NAVIGATION:
                status = self._status_of(self._task_id) if self._tasks else TaskStatus.NONE
                return {"task_status": status, "target_id": self._target}
            case Message.JACK:
                state = JackState.RAISED if body.pallet else JackState.LOWERED
                if body.handling:
                    state = JackState.RISING if body.handling is Handling.PICK else JackState.SINKING
                return {"jack_state": state, "jack_isFull": bool(body.pallet)}
            case Message.ALARMS:
                return {"fatals": [], "errors": [{"desc": "fault"}] if body.fault else [], "warnings": []}
            case Message.TASKS:
                rows = [{"task_id": one, "status": self._status_of(one)} for one in request.task_ids]
                return {"task_status_package": {"task_status_list": rows}}
        return _refusal(UNKNOWN_MESSAGE, "unknown message")

    def _command(self, number: int, request: _Request) -> dict[str, Any]:
        body = self.body
        if number in (Message.MOTION, Message.GO_TO) and (body.fault or body.emergency_stop):
            return _refusal(FORBIDDEN, "it has a fault or an emergency stop")
        match number:
            case Message.GO_TO:
                return self._go_to(request)
            case Message.MOTION:
                self._end(TaskStatus.CANCELLED)
                self._drive(request.vx, request.vy, request.w)
                if request.duration > 0:
                    self._expiry = self._loop.call_later(
                        min(request.duration / 1000, 1e6), self._drive, 0, 0, 0
                    )
            case Message.STOP_MOTION:
                self._drive(0, 0, 0)
            case Message.SWITCH_MAP:
                if request.map_name not in self.maps:
                    return _refusal(NO_SUCH_MAP, "no such map")
                self._later(self._load_map, request.map_name)
            case Message.CANCEL:
                self._end(TaskStatus.CANCELLED)
            case Message.CLEAR_ERRORS:
                body.set(fault=False)
            case _:
                return _refusal(UNKNOWN_MESSAGE, "unknown message")
        return {}

    def _go_to(self, request: _Request) -> dict[str, Any]:
        station, handling = (
            self._stations.get(request.id, request.id),
            self._operations.get(request.operation),
        )
        if self.body.way_s(station) == math.inf or (request.operation and not handling):
            return _refusal(ILLEGAL_VALUE, "no such station or operation")
        if self.map_load is not LoadStatus.LOADED:
            return _refusal(MAP_NOT_LOADED, "no map is loaded")
        self._later(self._set_off, request, station, handling)
        return {}

    def _set_off(self, request: _Request, station: str, handling: Handling | None) -> None:
        self._end(TaskStatus.CANCELLED)
        self._drive(0, 0, 0)
        self._task_id, self._target = request.task_id, request.id
        self._tasks.pop(request.task_id, None)
        self._tasks[request.task_id] = TaskStatus.RUNNING
        if len(self._tasks) > REMEMBERED_TASKS:
            del self._tasks[next(iter(self._tasks))]
        if handling is Handling.DROP and self.body.range.plant:
            self._bound_for = station
            self.body.range.plant.keep_clear(station, True)
        self.body.go(station, handling, self._arrived)

    def _arrived(self, obstacle: Obstacle | None) -> None:
        self._end(TaskStatus.FAILED if obstacle else TaskStatus.COMPLETED)

    def _end(self, status: TaskStatus) -> None:
        if self._tasks.get(self._task_id) is TaskStatus.RUNNING:
            self._tasks[self._task_id] = status
            self.body.cancel()
        if self._bound_for and self.body.range.plant:
            self.body.range.plant.keep_clear(self._bound_for, False)
            self._bound_for = None

    def _load_map(self, name: str) -> None:
        """It names the new map at once, whatever becomes of loading it."""
        self.map, self.map_load = name, LoadStatus.LOADING
        ending = LoadStatus.LOADED if self.maps[name] else LoadStatus.FAILED
        self._loop.call_later(self.map_load_s, setattr, self, "map_load", ending)

    def _later(self, begin: Callable[..., None], *values: object) -> None:
        if self.show_s:
            self._loop.call_later(self.show_s, begin, *values)
        else:
            begin(*values)

    def _drive(self, vx: float, vy: float, w: float) -> None:
        self._integrate()
        if self._expiry:
            self._expiry.cancel()
        if self._velocity != (vx, vy, w):
            self._velocity = vx, vy, w
            self.changed()

    def _integrate(self) -> None:
        (vx, vy, w), now_s = self._velocity, self._loop.time()
        span_s, self._since_s = now_s - self._since_s, now_s
        if vx or vy or w:
            turn = math.remainder(max(min(w * span_s, 1e9), -1e9), math.tau)
            cos, sin = math.cos(self._angle + turn / 2), math.sin(self._angle + turn / 2)
            self.body.shift((vx * cos - vy * sin) * span_s, (vx * sin + vy * cos) * span_s)
            self._angle = math.remainder(self._angle + turn, math.tau)


def _refusal(code: int, why: str) -> dict[str, Any]:
    return {"ret_code": code, "err_msg": why}
