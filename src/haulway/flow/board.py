"""All that flow knows about the plant. The other modules each keep one side of it up to date.

Nothing here decides anything. Whoever changes a fact calls `wake`, and the dispatcher then makes one pass.
"""

import asyncio
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Literal

import msgspec

from haulway.flow import search
from haulway.flow.alarms import Alarms
from haulway.flow.network import Network
from haulway.flow.passes import Passes
from haulway.flow.ports import Carrier, CarrierReport, Errand, TaskBook
from haulway.flow.register import Register
from haulway.flow.steps import Act, Steps
from haulway.flow.tasks import Leg, LegStatus, Task, TaskStatus
from haulway.flow.timetable import Aim, Place, Timetable, Trip
from haulway.journal import Journal
from haulway.site.model import Sensing, Site

LINK_LAG_S = 2.0  # a sensor and a carrier may tell of one event this far apart
TASK_ALARMS = ("pallet_missing", "dispatch_refused", "outcome_unknown", "no_refuge")
Outage = Literal["draining", "out_of_service"]


class Resting(msgspec.Struct):
    """A pallet on a station that no trip accounts for."""

    pallet: str | None
    since_unix_s: float
    ours: bool  # delivered or set down, so no surprise


class StationFacts(msgspec.Struct):
    """The part of a station's state that is stored."""

    resting: Resting | None = None
    keyed: str | None = None  # what a person says is there, until the station is empty or reads a new tag
    overruled: str | None = None  # what the reader showed when they said so
    outage: Outage | None = None


@dataclass(slots=True, eq=False)
class StationState:
    name: str
    sensing: Sensing
    place: Place
    facts: StationFacts
    occupied: bool | None = None
    tag: str | None = None
    changed_s: float = 0.0  # when the reading last changed
    settled_s: float = 0.0  # until then the reading may be a flicker, or older than a carrier's report
    seen: bool = False  # the sensor has shown the pallet that is being put down
    left: str | None = None  # the pallet that was taken last
    timer: asyncio.TimerHandle | None = None

    @property
    def pallet(self) -> str | None:
        return self.facts.keyed or self.tag


@dataclass(slots=True, eq=False)
class CarrierState:
    name: str
    group: str  # its fleet; else its own name
    place: Place | None  # of a vehicle or a lift
    outage: Outage | None
    port: Carrier | None = None
    report: CarrierReport = CarrierReport(False, "has not reported yet")  # noqa: RUF009 (frozen)
    failing_s: float | None = None  # since when it is unavailable
    down: str | None = None  # why it gets no more bookings
    odd_s: float | None = None  # since when its load is not what was booked
    shunned_until_s: float = 0.0  # it has refused, so others should be asked first
    node: int | None = None
    arrival_s: float = 0.0
    errands: tuple[Errand, ...] | None = None


class Board:
    def __init__(
        self,
        site: Site,
        journal: Journal,
        book: TaskBook,
        wall_s: Callable[[], float],
        unsensed: Collection[str],
        speed: float,
        passes: Passes,
    ) -> None:
        self.site, self.journal, self.wall_s, self.speed = site, journal, wall_s, speed
        self.lag_s = LINK_LAG_S * speed
        self.now_s = asyncio.get_running_loop().time
        self.register = Register(site, journal, book, wall_s)
        self.steps = Steps(site)
        self.timetable = Timetable(self.steps, journal)
        self.timetable.restore(self.register.open, self.now_s())
        self.trips = self.timetable.trips
        self.closed: dict[str, str] = {}  # the stations that take no pallet, and why
        self.network = Network(site, self.serves, self.closed)
        self._served: dict[tuple[str, str], bool] = {}
        self.in_cells = {station for cell in site.cells.values() for station in cell.stations}
        self.stations = self._load_stations(unsensed)
        self.carriers = self._load_carriers()
        self.groups: dict[str, list[CarrierState]] = {}
        for carrier in self.carriers.values():
            self.groups.setdefault(carrier.group, []).append(carrier)
        self.to_rebook: dict[Trip, None] = {}
        self.upset = True  # the timetable must be looked at before the next routine round
        self.alarms = Alarms(journal, wall_s, speed)
        self.passes, self.wake = passes, passes.wake

    def _load_stations(self, unsensed: Collection[str]) -> dict[str, StationState]:
        stored = self.journal.load("station", StationFacts)
        stations = {}
        for name, station in self.site.stations.items():
            sensing = "none" if name in unsensed else station.sensing
            state = StationState(
                name, sensing, self.timetable.place_named[name], stored.get(name, StationFacts())
            )
            state.changed_s = self.now_s()
            if sensing == "none":
                state.occupied = bool(
                    state.facts.keyed or state.facts.resting or self.timetable.on(state.place)
                )
            stations[name] = state
        return stations

    def _load_carriers(self) -> dict[str, CarrierState]:
        site = self.site
        outages: dict[str, Outage] = self.journal.load("outage", Outage)  # type: ignore[arg-type]
        groups = {serial: fleet.name for serial, fleet in site.fleet_of.items()}
        groups |= {name: name for name in (*site.lifts, *site.conveyors, *site.vendor_fleets)}
        return {
            name: CarrierState(
                name, group, self.timetable.place_named.get(name), outages.get(name), failing_s=self.now_s()
            )
            for name, group in groups.items()
        }

    def close(self) -> None:
        self.passes.close()
        self.alarms.close()
        for station in self.stations.values():
            if station.timer:
                station.timer.cancel()

    def rebook(self, trip: Trip | None = None) -> None:
        """Something has changed what can be booked."""
        if trip:
            self.to_rebook[trip] = None
        self.upset = True
        self.wake()

    def end(self, task: Task, status: TaskStatus) -> None:
        self.register.end(task, status)
        for kind in TASK_ALARMS:
            self.alarms.clear(kind, task.id)

    def set_closed(self, station: str, why: str | None) -> None:
        if self.closed.get(station) == why:
            return
        if why:
            self.closed[station] = why
        else:
            del self.closed[station]
        if self.site.stations[station].buffer or self.site.stations[station].handover:
            self.network.forget()
        self.rebook()

    def carriers_changed(self) -> None:
        self._served.clear()
        self.network.forget()
        self.rebook()

    def set_trouble(self, trip: Trip, why: str | None) -> None:
        if trip.trouble != why:
            trip.trouble = why
            self.rebook()

    def serves(self, group: str, station: str) -> bool:
        if (group, station) not in self._served:
            self._served[group, station] = bool(self.working_at(group, station))
        return self._served[group, station]

    def working_at(self, group: str, station: str) -> list[CarrierState]:
        """The carriers of a group that are in service and can get to the station."""
        working = [
            carrier
            for carrier in self.groups.get(group, ())
            if not carrier.down and (not carrier.outage or carrier.outage == "draining")
        ]
        return self.reaching(working, station) if working else []

    def reaching(self, members: list[CarrierState], station: str) -> list[CarrierState]:
        """Of one group. A fleet's vehicles may be on other floors."""
        if (group := members[0].group) not in self.site.fleets:
            return members
        row = self.steps.run_row(group, station, loaded=False)
        run_s = self.steps.run_s[row]
        return [
            vehicle
            for vehicle in members
            if vehicle.node is not None and run_s[vehicle.node] < search.NO_WAY_S
        ]

    def locate(self, carrier: CarrierState) -> None:
        if carrier.place and carrier.port and (bound := carrier.port.bound_for()):
            lift = self.site.lifts.get(carrier.name)
            was = carrier.node
            carrier.node = (
                lift.stations.index(bound[0]) if lift else self.steps.column(carrier.group, bound[0])
            )
            carrier.arrival_s = bound[1]
            if was is None:
                self.carriers_changed()

    def carrier_of(self, trip: Trip) -> CarrierState | None:
        """Who makes the trip's next step."""
        if len(trip.stays) < 2:
            return None
        step, target = trip.stays[1].step, trip.stays[1].place
        if step.carrier in self.site.fleets:
            return self.carriers[target.name if target and step.act is Act.PICK else trip.place.name]
        return self.carriers.get(step.carrier)

    def update_legs(self, trip: Trip) -> None:
        """Makes the task's legs say what is done, what is booked, and past that the fastest way on."""
        task = trip.task
        legs = [leg for leg in task.legs if leg.picked_unix_s is not None]
        aboard = legs[-1] if legs and legs[-1].finished_unix_s is None else None
        if aboard:
            legs.pop()
        hops, vehicles, vehicle = [], [], trip.place.name
        for stay in trip.stays[1:]:
            if stay.step.act is Act.PICK and stay.place:
                vehicle = stay.place.name
            elif stay.step.act in (Act.DROP, Act.CARRY):
                hops.append((stay.step.carrier, stay.step.source, stay.step.destination))
                vehicles.append(vehicle if stay.step.carrier in self.site.fleets else None)
        if not trip.booked:
            last = trip.stays[-1].step
            carried = last.carrier if last.act in (Act.PICK, Act.SHIFT) else None
            here = last.source if carried else trip.stays[-1].place.name  # type: ignore[union-attr]
            onward = self.register.network.routes(
                here, (*trip.stops, task.destination), carried, choice=False
            )
            hops += onward[0][: bool(carried) if trip.aim is Aim.SET_DOWN else None] if onward else []
            vehicles += [vehicle] if carried in self.site.fleets else []
        ahead = [
            Leg(order, carrier, self.network.kind(carrier), source, destination)
            for order, (carrier, source, destination) in enumerate(hops, len(legs) + 1)
        ]
        for leg, name in zip(ahead, vehicles, strict=False):
            leg.vehicle = name
        if ahead and (aboard or trip.flight):
            old = task.legs[len(legs)] if len(task.legs) > len(legs) else ahead[0]
            ahead[0].status, ahead[0].picked_unix_s = LegStatus.RUNNING, old.picked_unix_s
            ahead[0].started_unix_s = self.wall_s() if old.started_unix_s is None else old.started_unix_s
        legs += ahead or ([aboard] if aboard else [])
        if legs != task.legs:
            task.legs = legs
            self.register.save(task)
