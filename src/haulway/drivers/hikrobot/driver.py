"""The calls of an RCS-2000 V3, and its callbacks.

A transport's id is both its `taskCode` and its `reqCode`. A callback carries no credentials and may be about a
sub-task, so it only makes the driver ask, but for one thing that asking may not show: that the pallet is lifted.
"""

import asyncio
import itertools
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Annotated, Generic, TypeVar
from urllib.parse import urlsplit

import msgspec

from haulway.addresses import split_address
from haulway.drivers.plugin import Section, Surroundings
from haulway.drivers.vendor.carrier import Parts, Robot, Transport
from haulway.drivers.vendor.line import (
    Allowed,
    Line,
    NoAnswerError,
    RejectedError,
    Simulator,
    all_of,
    decoded,
    patiently,
)
from haulway.drivers.vendor.options import (
    PollSeconds,
    WebOptions,
    check_url,
    fleet_of,
    open_line,
    options_of,
    place_of,
    token_of,
)
from haulway.drivers.vendor.server_fleet import Course, Progress, ServerFleet
from haulway.errors import InputError
from haulway.site.model import Site, VendorFleet
from haulway.site.sections import Name

STATUS_PATH = "/rcms-dps/rest/queryAgvStatus"
CALLBACK_PATH = "/agvCallbackService/agvCallback"
DONE, BAD_REQUEST, REPEAT, NO_SUCH_TASK = "0", "1", "6", "100"
COURSES = {"4": Course.CANCELLING, "5": Course.ABANDONED, "9": Course.DONE}  # by taskStatus
STUCK = {"0": "Its server could not send it to a robot.", "10": "Its server shows it as interrupted."}
AT_LEISURE = {"1", "4", "7"}  # a robot's status: task done, idle, charging
PAUSED = "5"
FAULTS = {"3", *map(str, range(11, 35))}
UNMEASURED = "has neither a speed nor a position"

Scalar = str | int | float | None  # the manuals promise text, and servers also send numbers
Data = TypeVar("Data")


class HikrobotOptions(WebOptions, frozen=True, kw_only=True):
    status_url: Name | None = None  # where robots are asked for, if not at `url`
    prefix: str = "/rcms/services/rest/hikRpcService"
    maps: tuple[Name, ...] = ()  # mapShortName; by default the maps of its stations
    robots: tuple[Name, ...] = ()  # by default all on those maps
    positions: dict[str, Name] = msgspec.field(default_factory=dict)  # station -> positionCode
    position_type: Name = "00"
    task_type: Name = "F01"
    container_type: Name | None = None
    pallet_field: Annotated[str, msgspec.Meta(pattern="^(podCode|ctnrCode)$")] | None = None
    client_code: Name | None = None
    callback: Name | None = None  # HOST:PORT to listen on
    picked_method: Name = "outbin"
    poll_s: PollSeconds = 5
    memory_s: Annotated[float, msgspec.Meta(ge=10)] = 600

    def __post_init__(self) -> None:
        super().__post_init__()
        check_url("status_url", self.status_url)
        if self.status_url and self.url and urlsplit(self.status_url).scheme != urlsplit(self.url).scheme:
            raise ValueError("url and status_url must both be http, or both https")
        if self.callback:
            split_address(self.callback)


def map_names(site: Site, fleet: VendorFleet, options: HikrobotOptions) -> Sequence[str]:
    maps = (site.stations[name].map for name in fleet.stations)
    return options.maps or list(dict.fromkeys(filter(None, maps))) or [fleet.name]


class _Reply(msgspec.Struct):
    code: str | int
    message: Scalar = None


class _Rows(msgspec.Struct, Generic[Data]):
    data: list[Data] | str | None = None  # "" if there are none


class _TaskRow(msgspec.Struct, rename="camel"):
    task_code: str
    task_status: str | int
    agv_code: Scalar = None


class _RobotRow(msgspec.Struct, rename="camel"):
    robot_code: str | int
    status: str | int
    pos_x: Scalar = None
    pos_y: Scalar = None
    robot_dir: Scalar = None
    speed: Scalar = None
    stop: Scalar = None
    pod_code: Scalar = None
    online: bool | str | None = None


class _Callback(msgspec.Struct, rename="camel"):
    req_code: Scalar = ""
    method: Scalar = None
    task_code: Scalar = None


class Rcs:
    def __init__(
        self,
        around: Surroundings,
        fleet: VendorFleet,
        options: HikrobotOptions,
        line: Line[str],
        token: str | None,
    ) -> None:
        self.line, self.memory_s = line, options.memory_s
        self._options, self._wall_s = options, around.wall_s
        self._maps = map_names(around.site, fleet, options)
        self._signature = {"clientCode": options.client_code, "tokenCode": token}
        self._stem = f"{list(around.site.vendor_fleets).index(fleet.name):x}"
        self._requests = itertools.count()
        self._map_of: dict[str, str] = {}  # by robot
        self._poses: dict[str, tuple[Scalar, ...]] = {}

    async def _call(self, name: str, fields: Mapping[str, object], allowed: Allowed | None = None) -> bytes:
        """A request without its own `reqCode` gets a new one, or the server would skip it as a repeat."""
        options = self._options
        code = f"hw{self._stem}-{round(self._wall_s() * 1000):x}-{next(self._requests) % 0x10000:x}"
        body = {"reqCode": code, **self._signature, **fields}
        path = f"{options.prefix.rstrip('/')}/{name}"
        if name == "queryAgvStatus":
            path = (options.status_url or "").rstrip("/") + STATUS_PATH
        data = await self.line.ask(path, msgspec.json.encode({k: v for k, v in body.items() if v}), allowed)
        reply = decoded(data, _Reply)
        if str(reply.code) == DONE or (str(reply.code) == REPEAT and "reqCode" in fields):
            return data
        failure = RejectedError if str(reply.code) in (BAD_REQUEST, NO_SUCH_TASK) else NoAnswerError
        raise failure(f"replies {str(reply.code)[:20]} to {name}: {str(reply.message)[:200]!r}")

    async def _rows(self, name: str, fields: Mapping[str, object], shape: type[_Rows[Data]]) -> list[Data]:
        rows = decoded(await patiently(partial(self._call, name, fields)), shape).data
        if rows and isinstance(rows, str):
            raise NoAnswerError(f"sends text where {name} has a list")
        return rows if isinstance(rows, list) else []

    async def robots(self) -> Sequence[Robot]:
        # V3.1 names the map by the first key, and the sample of V3.3 by the second.
        asks = (
            self._rows("queryAgvStatus", {"mapShortName": name, "mapCode": name}, _Rows[_RobotRow])
            for name in self._maps
        )
        rows = {
            str(row.robot_code): (name, row)
            for name, its_rows in zip(self._maps, await all_of(asks), strict=True)
            for row in its_rows
        }
        self._map_of = {code: name for code, (name, _) in rows.items()}
        robots = [
            self._robot(code, rows[code][1])
            if code in rows
            else Robot(code, heard=False, trouble="is not listed")
            for code in self._options.robots or rows
        ]
        self._poses = {code: (row.pos_x, row.pos_y, row.robot_dir) for code, (_, row) in rows.items()}
        return robots

    def _robot(self, code: str, row: _RobotRow) -> Robot:
        if str(row.online).lower() == "false":
            return Robot(code, heard=False, trouble="is offline")
        status = str(row.status)
        paused = status == PAUSED or str(row.stop) == "1"
        at_work = status not in AT_LEISURE
        try:
            moving = float(row.speed if row.speed is not None else "") != 0
        except ValueError:  # many servers leave the speed empty
            pose = row.pos_x, row.pos_y, row.robot_dir
            if {*pose[:2]} & {None, ""}:
                return Robot(code, heard=False, at_work=at_work, paused=paused, trouble=UNMEASURED)
            moving = pose != self._poses.get(code) if code in self._poses else at_work and not paused
        trouble = f"has fault {status}" if status in FAULTS else ""
        return Robot(
            code,
            moving=moving,
            at_work=at_work,
            paused=paused,
            loaded=bool(row.pod_code),
            fault=bool(trouble),
            trouble=trouble,
        )

    async def look_up(self, ids: Sequence[str]) -> Mapping[str, Progress]:
        return {
            row.task_code: Progress(
                COURSES.get(str(row.task_status), Course.UNDER_WAY),
                str(row.agv_code or ""),
                why=STUCK.get(str(row.task_status), ""),
            )
            for row in await self._rows("queryTaskStatus", {"taskCodes": ids}, _Rows[_TaskRow])
        }

    async def create(self, transport: Transport, allowed: Allowed) -> None:
        options = self._options
        fields = {
            "reqCode": transport.id,
            "taskCode": transport.id,
            "taskTyp": options.task_type,
            "ctnrTyp": options.container_type,
            "positionCodePath": [
                {"positionCode": options.positions.get(station, station), "type": options.position_type}
                for station in (transport.source, transport.destination)
            ],
            **({options.pallet_field: transport.pallet} if options.pallet_field else {}),
        }
        await self._call("genAgvSchedulingTask", fields, allowed)

    async def cancel(self, transport_id: str, allowed: Allowed) -> None:
        await self._call("cancelTask", {"taskCode": transport_id, "forceCancel": "0"}, allowed)

    async def pause(self) -> None:
        everyone: list[Mapping[str, object]] = [
            {"robotCount": "-1", "mapShortName": name} for name in self._maps
        ]
        groups = self._groups(self._options.robots) if self._options.robots else everyone
        await all_of(patiently(partial(self._call, "stopRobot", group)) for group in groups)

    async def resume(self, robots: Sequence[str], allowed: Allowed) -> None:
        listed = [code for code in robots if code in self._map_of]
        await all_of(
            patiently(partial(self._call, "resumeRobot", one, allowed)) for one in self._groups(listed)
        )

    def _groups(self, robots: Sequence[str]) -> list[Mapping[str, object]]:
        by_map: dict[str | None, list[str]] = {}
        for code in robots:
            by_map.setdefault(self._map_of.get(code), []).append(code)
        return [
            {"robots": codes, "robotCount": str(len(codes)), "mapShortName": name}
            for name, codes in by_map.items()
        ]


class Callbacks:
    """For all the fleets that name one address. It hears only the hosts of their servers."""

    def __init__(self) -> None:
        self.fleets: list[tuple[ServerFleet, HikrobotOptions]] = []

    async def handle(self, peer: str, path: str, body: bytes) -> tuple[int, bytes]:
        hosts = dict.fromkeys(urlsplit(options.url or "").hostname for _, options in self.fleets)
        if peer not in hosts and not any([peer in await _addresses(host) for host in hosts]):
            return 403, b"{}"
        try:
            call = decoded(body, _Callback)
        except NoAnswerError:
            return 400, msgspec.json.encode({"code": BAD_REQUEST, "message": "that is no callback"})
        for fleet, options in self.fleets:
            if transport := fleet.transports.get(str(call.task_code)):
                if call.method == options.picked_method and transport.out:
                    fleet.note_picked(transport)
                    fleet.tell_flow()
                else:
                    fleet.wake()
        return 200, msgspec.json.encode({"code": DONE, "message": "successful", "reqCode": call.req_code})


async def _addresses(host: str | None) -> list[str]:
    with suppress(OSError):
        return [str(found[4][0]) for found in await asyncio.get_running_loop().getaddrinfo(host, None)]
    return []


def read_options(site: Site, section: Section) -> HikrobotOptions:
    return options_of(site, fleet_of(site, section), HikrobotOptions)


def build(
    around: Surroundings, sections: Sequence[Section], simulators: Mapping[str, Simulator[str]] | None = None
) -> Parts:
    site, parts = around.site, Parts()
    callbacks: dict[str, Callbacks] = {}
    for section in sections:
        fleet, options = fleet_of(site, section), read_options(site, section)
        simulator = simulators[fleet.name] if simulators else None
        line = open_line(site, fleet, options, simulator, bearer=False)
        token = None if simulator else token_of(place_of(site, fleet), options)
        if simulator:
            options = msgspec.structs.replace(options, status_url=None)
        carrier = ServerFleet(
            around, fleet, Rcs(around, fleet, options, line, token), options.poll_s, options.timeout_s
        )
        parts.carriers[fleet.name] = carrier
        parts.run(carrier)
        if options.callback and not simulator:
            callbacks.setdefault(options.callback, Callbacks()).fleets.append((carrier, options))
    for address, hearing in callbacks.items():
        from haulway.drivers.vendor.web import Listener

        try:
            parts.run(Listener("Hikrobot's callbacks", *split_address(address), hearing.handle))
        except InputError:
            parts.close()
            raise
    return parts
