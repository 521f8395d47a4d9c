"""SEER vehicles as one fleet. Each finds its own way; Haulway chooses the vehicle, and sends it station by station.

Rules:
- A pick and a drop are each one navigation task, under an id that is stored first and never used again.
- A task that did not complete is judged by the vehicle's jack, once the vehicle is at rest. What is left to do
  is a new task. So nothing is repeated after a stop, a lost reply or a restart of either side.
- A task that the vehicle does not list counts as waiting, for as long as it may take to show.
- A vehicle that fails on its way to a pallet hands the transport to another.
"""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import msgspec

from haulway.addresses import split_address
from haulway.clock import loop_speed
from haulway.drivers.plc.channel import Fate
from haulway.drivers.plugin import Section, Surroundings
from haulway.drivers.seer import wire
from haulway.drivers.seer.wire import JackState, Message, SeerClient, SeerLine, TaskStatus
from haulway.drivers.vendor.carrier import FleetCarrier, Parts, Robot, Transport
from haulway.drivers.vendor.line import (
    Line,
    MemoryLine,
    NoAnswerError,
    NotSentError,
    RejectedError,
    Simulator,
    all_of,
    patiently,
)
from haulway.drivers.vendor.options import (
    Options,
    PollSeconds,
    Timeout,
    fleet_of,
    options_of,
    place_of,
    refuse_fast_clock,
)
from haulway.errors import InputError
from haulway.safety import Intent
from haulway.site import sections
from haulway.site.model import Site, VendorFleet
from haulway.site.problems import unknown
from haulway.site.sections import Name

RETRY_S = 10.0  # after a drop that failed


class SeerVehicle(sections.Section, frozen=True, kw_only=True):
    name: Name
    address: Name | None = None  # HOST, or HOST:PORT of its status port; a simulated one needs none
    map: Name | None = None  # the site's map that it works on
    home: Name | None = None  # where it goes when it has no work

    def __post_init__(self) -> None:
        if self.address and split_address(self.address, wire.STATUS_PORT)[1] > wire.HIGHEST_STATUS_PORT:
            raise ValueError("the ports after the status port must exist too")


class SeerOptions(Options, frozen=True, kw_only=True):
    vehicles: Annotated[tuple[SeerVehicle, ...], msgspec.Meta(min_length=1)]
    positions: dict[str, Name] = msgspec.field(default_factory=dict)  # station -> its id on the vehicles' map
    pick_operation: Name = "JackLoad"
    drop_operation: Name = "JackUnload"
    jack: bool = True  # the vehicles report the state of a jack
    poll_s: PollSeconds = 0.5
    timeout_s: Timeout = 1


@dataclass(frozen=True, slots=True)
class _Sight:
    robot: Robot
    station: str  # the id of the one that it stands on
    target: str
    task_id: str
    status: TaskStatus  # of that task
    jack: int | None


class _Vehicle:
    def __init__(self, listed: SeerVehicle, line: Line[int]) -> None:
        self.listed, self.client = listed, SeerClient(line)
        self.sight: _Sight | None = None
        self.silent = ""  # why; it is then probed on the side, so that it holds up no other
        self.probe: asyncio.Task[None] | None = None
        self.last_station: str | None = None
        self.wants_home = False
        self.not_before_s = 0.0
        self.was_asked()  # perhaps by the last server

    def was_asked(self) -> None:
        self.shows_by_s = asyncio.get_running_loop().time() + wire.SHOW_LIMIT_S * loop_speed()


class SeerFleet(FleetCarrier):
    def __init__(
        self, around: Surroundings, fleet: VendorFleet, options: SeerOptions, lines: Sequence[Line[int]]
    ) -> None:
        steady = [line.watch(self.refresh) for line in lines]
        super().__init__(around, fleet, options.poll_s, options.timeout_s, all(steady))
        self._options = options
        self._vehicles = {
            one.name: _Vehicle(one, line) for one, line in zip(options.vehicles, lines, strict=True)
        }

    def close(self) -> None:
        super().close()
        for vehicle in self._vehicles.values():
            vehicle.client.line.close()
            if vehicle.probe:
                vehicle.probe.cancel()

    async def stop_robots(self) -> None:
        for vehicle in self._vehicles.values():
            vehicle.wants_home |= bool(vehicle.sight and vehicle.sight.target == vehicle.listed.home)
            vehicle.sight = None
        await all_of(patiently(vehicle.client.stop) for vehicle in self._vehicles.values())

    def may_start_work(self) -> bool:
        return any(transport.out for transport in self.transports.values())

    def _transport_of(self, vehicle: _Vehicle) -> Transport | None:
        return next((one for one in self.transports.values() if one.robot == vehicle.listed.name), None)

    def _code(self, transport: Transport) -> str:
        station = transport.destination if transport.picked else transport.source
        return self._options.positions.get(station, station)

    # Looking

    async def survey(self) -> Sequence[Robot]:
        robots = await all_of(map(self._look_at, self._vehicles.values()))
        if not any(robot.heard for robot in robots):
            raise NotSentError(f"has no vehicle that answers: {robots[0].name} {robots[0].trouble}")
        return robots

    async def _look_at(self, vehicle: _Vehicle) -> Robot:
        vehicle.sight = None
        if not vehicle.silent:
            try:
                sight = vehicle.sight = await self._read(vehicle)
                return sight.robot
            except (NoAnswerError, RejectedError) as error:
                vehicle.silent = str(error)
        if not vehicle.probe or vehicle.probe.done():
            vehicle.probe = asyncio.create_task(self._probe(vehicle))
        self.look_again()
        return Robot(vehicle.listed.name, heard=False, trouble=vehicle.silent)

    async def _probe(self, vehicle: _Vehicle) -> None:
        with suppress(NoAnswerError, RejectedError):
            await self._read(vehicle)
            vehicle.silent = ""

    async def _read(self, vehicle: _Vehicle) -> _Sight:
        """The task comes first, so that all else is no older than its end."""
        read, transport = vehicle.client.read, self._transport_of(vehicle)
        task_id, status = _task_id(transport) if transport and transport.out else "", TaskStatus.NONE
        if task_id:
            early = self.loop.time() < vehicle.shows_by_s
            tasks = await patiently(lambda: read(Message.TASKS, wire.Tasks, {"task_ids": [task_id]}))
            status = tasks.status(task_id)
            if early and not status.listed:
                status = TaskStatus.WAITING
                self.look_again()
        navigation = await patiently(lambda: read(Message.NAVIGATION, wire.Navigation))
        speed = await patiently(lambda: read(Message.SPEED, wire.Speed))
        emergency = await patiently(lambda: read(Message.EMERGENCY, wire.Emergency))
        alarms = await patiently(lambda: read(Message.ALARMS, wire.Alarms))
        pose = await patiently(lambda: read(Message.POSE, wire.Pose))
        jack = await patiently(lambda: read(Message.JACK, wire.Jack)) if self._options.jack else wire.Jack()
        state, at_work = jack.jack_state, not navigation.task_status.ended
        troubles = {
            "has its emergency stop pressed": emergency.active,
            "has a fault": bool(alarms.fatals or alarms.errors),
            "carries a pallet that is not booked on it": bool(jack.loaded) and not transport,
        }
        robot = Robot(
            vehicle.listed.name,
            moving=not speed.still or state in (JackState.RISING, JackState.SINKING),
            at_work=at_work,
            loaded=jack.loaded,
            emergency_stop=emergency.active,
            fault=troubles["has a fault"],
            trouble=next((trouble for trouble, present in troubles.items() if present), ""),
        )
        return _Sight(
            robot, pose.current_station, navigation.target_id if at_work else "", task_id, status, state
        )

    async def follow(self) -> None:
        for transport in self.transports.values():
            vehicle = self._vehicles.get(transport.robot)
            if transport.robot and not vehicle:
                transport.out = False
                self.settle(transport, Fate.IN_DOUBT, f"{transport.robot} is no longer in the site file")
            elif (
                vehicle
                and (sight := vehicle.sight)
                and transport.out
                and sight.task_id == _task_id(transport)
            ):
                at_rest = not (sight.robot.moving or sight.robot.at_work)
                if sight.status is TaskStatus.COMPLETED or (sight.status.ended and at_rest):
                    self._conclude(transport, vehicle, sight)

    def _conclude(self, transport: Transport, vehicle: _Vehicle, sight: _Sight) -> None:
        loaded, there = sight.robot.loaded, sight.station == self._code(transport)
        failed = sight.status in (TaskStatus.FAILED, TaskStatus.OVERTIME)
        transport.out, vehicle.wants_home = False, True
        self.save(transport)
        if sight.status is TaskStatus.COMPLETED or (there and loaded is (not transport.picked)):
            vehicle.last_station = transport.destination if transport.picked else transport.source
            if transport.picked:
                self.settle(transport, Fate.HANDLED)
            self.note_picked(transport)
        elif loaded is (not transport.picked) or (
            sight.jack is None and (there or sight.status is TaskStatus.NOT_FOUND)
        ):
            self.settle(
                transport, Fate.IN_DOUBT, f"{transport.robot} has ended its task without finishing it"
            )
        elif failed and transport.picked:
            transport.why = f"{transport.robot} cannot set it down."
            vehicle.not_before_s = self.loop.time() + RETRY_S
        elif failed and (loaded is False or not there):
            self.settle(transport, Fate.REFUSED, f"{transport.robot} could not fetch it")
        elif failed:
            self.settle(transport, Fate.IN_DOUBT, f"{transport.robot} has failed in the middle of its pick")

    # Commanding

    async def act(self, wanted: Mapping[str, Transport]) -> None:
        for transport in list(self.transports.values()):
            await self._review(transport, transport.id in wanted)
        if self.device.why_not():
            return
        if self.halt:
            self.end_halt()
        for transport in [self.transports.get(key, new) for key, new in wanted.items()]:
            if (
                transport.fate is Fate.UNFINISHED
                and not transport.out
                and (vehicle := self._choose(transport))
            ):
                await self._send_to(vehicle, transport)
        for vehicle in self._vehicles.values():
            if vehicle.wants_home and vehicle.listed.home and self._free(vehicle):
                vehicle.sight = None
                with suppress(RejectedError):
                    await self.send(
                        partial(vehicle.client.command, Message.GO_TO, {"id": vehicle.listed.home})
                    )
                vehicle.wants_home, vehicle.last_station = False, None

    async def _review(self, transport: Transport, wanted: bool) -> None:
        vehicle = self._vehicles.get(transport.robot)
        sight = vehicle.sight if vehicle else None
        broken = bool(sight and sight.robot.trouble and sight.robot.loaded is False and not transport.picked)
        if vehicle and sight and transport.out and not sight.status.ended and (broken or not wanted):
            vehicle.sight = None
            await self.send(partial(vehicle.client.command, Message.CANCEL, None), intent=Intent.STOP)
        elif not transport.out and not wanted:
            self.forget(transport)
        elif not transport.out and broken:
            transport.robot = ""
            self.save(transport)

    def _free(self, vehicle: _Vehicle, transport: Transport | None = None) -> bool:
        sight = vehicle.sight
        if not sight or sight.robot.trouble or self._transport_of(vehicle) not in (None, transport):
            return False
        going_home = sight.target == vehicle.listed.home
        return going_home or not (sight.robot.at_work or sight.robot.moving)

    def _choose(self, transport: Transport) -> _Vehicle | None:
        site = self.around.site
        if vehicle := self._vehicles.get(transport.robot):
            if self.loop.time() < vehicle.not_before_s:
                self.look_again()
                return None
            return vehicle if self._free(vehicle, transport) else None
        map_id = site.stations[transport.source].map or site.stations[transport.destination].map
        able = [
            one
            for one in self._vehicles.values()
            if self._free(one) and (one.listed.map or map_id) == (map_id or one.listed.map)
        ]

        def way_s(one: _Vehicle) -> float:
            if one.last_station is None:
                return self.fleet.travel_s / 2
            return site.times.between_s(self.name, one.last_station, transport.source)

        return min(able, key=way_s, default=None)

    async def _send_to(self, vehicle: _Vehicle, transport: Transport) -> None:
        options, vehicle.sight, first = self._options, None, not transport.robot
        transport.robot, transport.attempt = vehicle.listed.name, transport.attempt + 1
        operation = options.drop_operation if transport.picked else options.pick_operation
        body = {"id": self._code(transport), "task_id": _task_id(transport), "operation": operation}
        try:
            await self.send(partial(vehicle.client.command, Message.GO_TO, body), transport)
        except RejectedError as error:
            transport.out, transport.why = False, f"{transport.robot} {error}."
            vehicle.not_before_s = self.loop.time() + RETRY_S
            self.save(transport)
            if first:
                self.settle(transport, Fate.REFUSED, f"{transport.robot} {error}")
        except NotSentError:
            if first and not transport.out:
                transport.robot = ""
            raise
        finally:
            vehicle.was_asked()
        self.refresh()


def _task_id(transport: Transport) -> str:
    return f"{transport.id}.{transport.attempt}"


def read_options(site: Site, section: Section) -> SeerOptions:
    fleet = fleet_of(site, section)
    options, place = options_of(site, fleet, SeerOptions), place_of(site, fleet)
    maps = list(dict.fromkeys(filter(None, (site.stations[name].map for name in fleet.stations))))
    for vehicle in options.vehicles:
        if sum(other.name == vehicle.name for other in options.vehicles) > 1 or vehicle.name in site.stations:
            raise InputError(f"{place}: the name {vehicle.name} is used twice")
        if vehicle.map not in maps and (vehicle.map or len(maps) > 1):
            cause = unknown("map", vehicle.map, maps) if vehicle.map else "it needs the key 'map'"
            raise InputError(f"{place}, vehicles {vehicle.name}: {cause}")
    for name in maps if len(maps) > 1 else ():
        if all(vehicle.map != name for vehicle in options.vehicles):
            raise InputError(f"{place}: no vehicle works on the map {name}")
    return options


def build(
    around: Surroundings, sections: Sequence[Section], simulators: Mapping[str, Simulator[int]] | None = None
) -> Parts:
    """`simulators` are by the vehicle's name."""
    site, parts = around.site, Parts()
    for section in sections:
        options, place = read_options(site, section), place_of(site, section)
        lines: list[Line[int]] = []
        for vehicle in options.vehicles:
            if simulators:
                lines.append(MemoryLine(simulators[vehicle.name]))
            elif vehicle.address is None:
                raise InputError(f"{place}, vehicles {vehicle.name}: it needs the key 'address'")
            else:
                host, port = split_address(vehicle.address, wire.STATUS_PORT)
                refuse_fast_clock(place, host)
                lines.append(SeerLine(host, port, options.timeout_s))
        parts.carriers[section.name] = fleet = SeerFleet(around, fleet_of(site, section), options, lines)
        parts.run(fleet)
    return parts
