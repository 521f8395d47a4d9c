"""`driver = "http"`: lifts through the hoist service, and fleets through the AGV service."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import msgspec

from haulway.drivers.plc import machine
from haulway.drivers.plc.carriers import LiftDriver
from haulway.drivers.plc.channel import RECORDS, Record
from haulway.drivers.plc.link import Link
from haulway.drivers.plugin import Section, Surroundings
from haulway.drivers.services import messages
from haulway.drivers.services.hoists import HoistLink, HoistOptions
from haulway.drivers.vendor.carrier import Parts, Robot, Transport
from haulway.drivers.vendor.line import Allowed, Line, RejectedError, Simulator, decoded, patiently
from haulway.drivers.vendor.options import PollSeconds, WebOptions, fleet_of, open_line, options_of
from haulway.drivers.vendor.server_fleet import Course, Progress, ServerFleet
from haulway.site.model import Lift, Site
from haulway.site.sections import Name

COURSES = {"done": Course.DONE, "cancelled": Course.ABANDONED, "failed": Course.ABANDONED}


class AgvOptions(WebOptions, frozen=True, kw_only=True):
    positions: dict[str, Name] = msgspec.field(default_factory=dict)  # station -> its code at the service
    poll_s: PollSeconds = 1


class AgvService:
    memory_s = 86_400.0

    def __init__(self, fleet: str, options: AgvOptions, line: Line[str]) -> None:
        self.line, self._fleet, self._positions = line, fleet, options.positions

    async def _ask(self, path: str, allowed: Allowed | None = None, **fields: Any) -> bytes:
        """The service keeps each id for a day, so any request may come twice."""
        body = msgspec.json.encode(messages.FleetRequest(self._fleet, **fields))
        return await patiently(partial(self.line.ask, path, body, allowed))

    async def _command(self, path: str, allowed: Allowed | None = None, **fields: Any) -> None:
        verdict = decoded(await self._ask(path, allowed, **fields), messages.Verdict)
        if not verdict.accepted:
            raise RejectedError(f"its service replies {verdict.why[:200]!r}")

    async def robots(self) -> Sequence[Robot]:
        return [_robot(state) for state in decoded(await self._ask(messages.ROBOTS), messages.Robots).robots]

    async def look_up(self, ids: Sequence[str]) -> Mapping[str, Progress]:
        tasks = decoded(await self._ask(messages.STATUS, ids=list(ids)), messages.Tasks).tasks
        return {
            one.id: Progress(
                COURSES.get(one.status, Course.UNDER_WAY), one.robot, one.status == "carrying", one.why[:200]
            )
            for one in tasks
        }

    async def create(self, transport: Transport, allowed: Allowed) -> None:
        source, destination = (
            self._positions.get(end, end) for end in (transport.source, transport.destination)
        )
        await self._command(
            messages.RECEIVE,
            allowed,
            id=transport.id,
            pallet=transport.pallet,
            source=source,
            destination=destination,
        )

    async def cancel(self, transport_id: str, allowed: Allowed) -> None:
        await self._command(messages.CANCEL, allowed, id=transport_id)

    async def pause(self) -> None:
        await self._command(messages.PAUSE)

    async def resume(self, robots: Sequence[str], allowed: Allowed) -> None:
        await self._command(messages.RESUME, allowed, robots=list(robots))


def _robot(state: messages.RobotState) -> Robot:
    troubles = {
        "is offline": not state.online,
        "has its emergency stop pressed": state.emergency_stop,
        "has a fault": state.fault,
    }
    return Robot(
        state.robot,
        heard=state.online,
        moving=state.moving,
        at_work=state.busy,
        paused=state.paused,
        emergency_stop=state.emergency_stop,
        fault=state.fault,
        trouble=next((trouble for trouble, present in troubles.items() if present), ""),
    )


def read_options(site: Site, section: Section) -> HoistOptions | AgvOptions:
    if isinstance(section, Lift):
        return options_of(site, section, HoistOptions)
    return options_of(site, fleet_of(site, section), AgvOptions)


def build(
    around: Surroundings, sections: Sequence[Section], simulators: Mapping[str, Simulator[str]] | None = None
) -> Parts:
    site, parts = around.site, Parts()
    services: dict[tuple[HoistOptions, Simulator[str] | None], list[Lift]] = {}
    for section in sections:
        options, simulator = read_options(site, section), simulators[section.name] if simulators else None
        if isinstance(options, HoistOptions):
            services.setdefault((options, simulator), []).append(site.lifts[section.name])
            continue
        service = AgvService(section.name, options, open_line(site, section, options, simulator, bearer=True))
        fleet = ServerFleet(around, fleet_of(site, section), service, options.poll_s, options.timeout_s)
        parts.carriers[fleet.name] = fleet
        parts.run(fleet)
    links: dict[str, Link] = {}
    stored = around.journal.load(RECORDS, Record)
    handshake = machine.Surroundings(around.journal, around.gate, around.news, around.alarms, links, stored)
    for (options, simulator), lifts in services.items():
        line = open_line(site, lifts[0], options, simulator, bearer=True)
        parts.run(link := HoistLink([lift.name for lift in lifts], options, line, around.alarms))
        for lift in lifts:
            links[lift.name] = link
            parts.carriers[lift.name] = hoist = LiftDriver(lift, handshake)
            parts.ends.append(hoist.close)
    return parts
