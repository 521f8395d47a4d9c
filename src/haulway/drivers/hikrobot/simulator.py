"""An RCS-2000 V3 in front of one or more simulated fleets.

Where the manuals are silent, it does the worst: a request that comes again after its task has ended creates a
second one, and a task that it does not know is simply missing from a successful reply.
"""

import asyncio
import itertools
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec

from haulway.drivers.hikrobot.driver import (
    BAD_REQUEST,
    CALLBACK_PATH,
    DONE,
    NO_SUCH_TASK,
    REPEAT,
    HikrobotOptions,
    map_names,
)
from haulway.drivers.vendor.line import Line, Loss, NoAnswerError, Simulator
from haulway.sim.depot import Depot, Order, Step
from haulway.sim.plant import Plant
from haulway.site.model import VendorFleet

TASK_STATUS = {
    Step.QUEUED: "1",
    Step.FETCHING: "2",
    Step.CARRYING: "2",
    Step.DONE: "9",
    Step.CANCELLED: "5",
    Step.FAILED: "5",
}
METHODS = {Step.FETCHING: "start", Step.DONE: "end", Step.CANCELLED: "cancel", Step.FAILED: "cancel"}
CALLBACK_ATTEMPTS, CALLBACK_RETRY_S = 5, 5.0
MAX_CALLBACKS = 1000

Reply = tuple[str, str, Any]  # code, message, data


class _Position(msgspec.Struct, rename="camel"):
    position_code: str
    type: str


class _Request(msgspec.Struct, rename="camel"):
    req_code: str
    task_typ: str = ""
    task_code: str = ""
    task_codes: list[str] = []
    position_code_path: list[_Position] = []
    map_short_name: str = ""
    robots: list[str] = []
    robot_count: str = ""


class RcsSimulator(Simulator[str]):
    def __init__(self, plant: Plant, fleets: Mapping[str, tuple[VendorFleet, HikrobotOptions]]) -> None:
        super().__init__()
        self.depots = {name: Depot(plant, fleet, options.robots) for name, (fleet, options) in fleets.items()}
        self.tells_speed = True
        self.callback_lines: dict[str, Line[str]] = {}  # by fleet
        self._options = {name: options for name, (_, options) in fleets.items()}
        self._maps = {name: map_names(plant.site, *both) for name, both in fleets.items()}
        self._numbers = itertools.count(1)
        self._callbacks: set[asyncio.Task[None]] = set()
        for name, depot in self.depots.items():
            depot.on_change.append(self.changed)
            depot.on_step.append(partial(self._call_back, name))

    def close(self) -> None:
        for task in self._callbacks:
            task.cancel()
        for line in self.callback_lines.values():
            line.close()

    def answer(self, topic: str, body: bytes) -> bytes:
        calls: dict[str, Callable[[_Request], Reply]] = {
            "genAgvSchedulingTask": self._create,
            "queryTaskStatus": self._tasks,
            "queryAgvStatus": self._robots,
            "cancelTask": self._cancel,
            "stopRobot": partial(self._pause, True),
            "resumeRobot": partial(self._pause, False),
        }
        if not (call := calls.get(topic.rpartition("/")[2])):
            return b""
        try:
            request = msgspec.json.decode(body, type=_Request)
        except (ValueError, RecursionError) as error:
            return msgspec.json.encode({"code": BAD_REQUEST, "message": str(error), "reqCode": ""})
        code, message, data = (
            call(request) if 0 < len(request.req_code) <= 32 else (BAD_REQUEST, "reqCode", "")
        )
        return msgspec.json.encode(
            {"code": code, "message": message, "reqCode": request.req_code, "data": data}
        )

    def _order(self, task_code: str) -> tuple[Depot, Order] | None:
        return next(
            ((one, one.orders[task_code]) for one in self.depots.values() if task_code in one.orders), None
        )

    def _create(self, request: _Request) -> Reply:
        task_code = request.task_code or request.req_code
        if (known := self._order(task_code)) and known[1].open:
            return REPEAT, "the request is being carried out", ""
        for name, depot in self.depots.items():
            options = self._options[name]
            stations = {options.positions.get(station, station): station for station in depot.fleet.stations}
            path = [stations.get(position.position_code, "") for position in request.position_code_path]
            if len(path) == 2 and all(path) and request.task_typ == options.task_type:
                why = depot.take(task_code, *path)
                return (BAD_REQUEST, why, "") if why else (DONE, "successful", task_code)
        return BAD_REQUEST, "no such position or task type", ""

    def _tasks(self, request: _Request) -> Reply:
        orders = (known[1] for known in map(self._order, request.task_codes) if known)
        rows = [
            {
                "taskCode": one.id,
                "taskStatus": TASK_STATUS[one.step],
                "agvCode": one.robot.name if one.robot else "",
            }
            for one in orders
        ]
        return DONE, "successful", rows

    def _on_map(self, map_name: str) -> list[tuple[Depot, str]]:
        return [
            (depot, code)
            for name, depot in self.depots.items()
            for code, floor in depot.floor_of.items()
            if self._maps[name][floor % len(self._maps[name])] == map_name
        ]

    def _robots(self, request: _Request) -> Reply:
        rows = []
        for depot, code in self._on_map(request.map_short_name):
            robot = depot.robots[code]
            x, y = robot.position()
            working = "6" if robot.handling else "2" if depot.order_of(robot) else "4"
            row = {
                "robotCode": code,
                "posX": f"{x * 1000:.0f}",
                "posY": f"{y * 1000:.0f}",
                "speed": f"{robot.speed_m_s * 1000:.0f}" if self.tells_speed else "",
                "status": "11" if robot.fault or robot.emergency_stop else "5" if robot.paused else working,
                "stop": "1" if robot.paused else "0",
                "podCode": robot.pallet or "",
            }
            rows.append(row)
        return DONE, "successful", rows

    def _cancel(self, request: _Request) -> Reply:
        if not (known := self._order(request.task_code)):
            return NO_SUCH_TASK, "no such task", ""
        known[0].cancel(known[1])
        return DONE, "successful", ""

    def _pause(self, paused: bool, request: _Request) -> Reply:
        named = [(one, code) for one in self.depots.values() for code in request.robots if code in one.robots]
        for depot, code in self._on_map(request.map_short_name) if request.robot_count == "-1" else named:
            depot.robots[code].set(paused=paused)
        return DONE, "successful", ""

    def _call_back(self, fleet: str, order: Order) -> None:
        if fleet in self.callback_lines and len(self._callbacks) < MAX_CALLBACKS:
            body = {
                "reqCode": f"rcs{next(self._numbers)}",
                "method": METHODS.get(order.step, self._options[fleet].picked_method),
                "taskCode": order.id,
                "robotCode": order.robot.name if order.robot else "",
                "currentPositionCode": order.robot.station if order.robot else "",
            }
            task = asyncio.create_task(self._deliver(self.callback_lines[fleet], msgspec.json.encode(body)))
            self._callbacks.add(task)
            task.add_done_callback(self._callbacks.discard)

    async def _deliver(self, line: Line[str], body: bytes) -> None:
        loss = self.losses.draw() if self.connected else Loss.REQUEST_LOST
        copies = {Loss.NONE: 1, Loss.REQUEST_LOST: 0}.get(loss, 2)
        for _ in range(CALLBACK_ATTEMPTS if copies else 0):
            with suppress(NoAnswerError):
                await line.ask(CALLBACK_PATH, body)
                if not (copies := copies - 1):
                    return
            await asyncio.sleep(CALLBACK_RETRY_S)
