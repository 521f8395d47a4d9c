"""A site with every name resolved: what the rest of Haulway knows about a plant. It never changes.

Every mapping and tuple is in file order, so that a simulation replays exactly. Stations, vehicles, fleets,
lifts, conveyors, doors and cells share one space of names.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from haulway.site.access import Access
from haulway.site.names import matches
from haulway.site.plc import Plc, SignalSettings, StopInput
from haulway.site.problems import Problem
from haulway.site.roadmap import Action, Edge, EdgeUse, Node, NodeUse, Roadmap
from haulway.site.sections import (
    Battery,
    Cell,
    Conveyor,
    Fleet,
    FloorPlan,
    FlowSettings,
    Lift,
    Sensing,
    Vehicle,
    VendorFleet,
    Via,
)
from haulway.site.webhooks import History, Webhook

if TYPE_CHECKING:
    from haulway.site.times import DrivingTimes

__all__ = [
    "Action",
    "Area",
    "Battery",
    "Cell",
    "Conveyor",
    "Door",
    "Edge",
    "EdgeUse",
    "Fleet",
    "FloorPlan",
    "FlowSettings",
    "Lift",
    "Node",
    "NodeUse",
    "Roadmap",
    "Sensing",
    "Site",
    "Station",
    "Vehicle",
    "VendorFleet",
    "Via",
    "matches",
]


class Station(msgspec.Struct, frozen=True, kw_only=True):
    """A place for one pallet."""

    name: str
    nodes: tuple[str, ...] = ()  # a vehicle handles the pallet from any one of them
    map: str | None = None
    x: float | None = None
    y: float | None = None
    height_m: float | None = None
    buffer: bool = False
    reject: bool = False
    sensing: Sensing = "reader"  # what is fitted; a server without any PLC treats all as "none"
    carriers: tuple[str, ...] = ()  # the fleets, lifts and conveyors that reach it
    landing: bool = False  # a lift or a conveyor reaches it
    simulated: bool = False

    @property
    def handover(self) -> bool:
        return len(self.carriers) > 1


class Area(msgspec.Struct, frozen=True, kw_only=True):
    """It holds the dock nodes of its stations, and the stations of its nodes."""

    name: str
    nodes: tuple[str, ...] = ()
    stations: tuple[str, ...] = ()
    devices: tuple[str, ...] = ()  # those named, and the lifts, conveyors, doors, cells, vendor fleets in it


class Door(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    edges: tuple[str, ...]
    open_s: float = 5
    simulated: bool = False


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Site:
    name: str
    path: Path  # of the site file
    roadmap: Roadmap
    stations: Mapping[str, Station]
    fleets: Mapping[str, Fleet]  # those that drive on the roadmap
    vendor_fleets: Mapping[str, VendorFleet]
    lifts: Mapping[str, Lift]
    conveyors: Mapping[str, Conveyor]
    vias: tuple[Via, ...]
    parking: Mapping[str, tuple[str, ...]]  # for every fleet, its nodes
    chargers: Mapping[str, tuple[str, ...]]  # for every fleet, its nodes
    areas: Mapping[str, Area]
    doors: Mapping[str, Door]
    floor_plans: Mapping[str, FloorPlan]  # by map
    cells: Mapping[str, Cell]
    flow: FlowSettings
    plcs: tuple[Plc, ...]
    signals: tuple[SignalSettings, ...]
    stop_inputs: tuple[StopInput, ...]
    safety: Mapping[str, Any]  # as typed; the safety gate checks it
    access: Access  # its paths are full paths
    webhooks: tuple[Webhook, ...]
    history: History
    warnings: tuple[Problem, ...] = ()  # about its files; `check_site` finds more

    @cached_property
    def times(self) -> "DrivingTimes":
        from haulway.site.times import DrivingTimes  # scipy takes half a second to import

        return DrivingTimes(self)

    @cached_property
    def vehicles(self) -> Mapping[str, Vehicle]:
        """By serial. Each has a `start` and a `start_deg`, unless the roadmap has no room left for it."""
        return {vehicle.serial: vehicle for fleet in self.fleets.values() for vehicle in fleet.vehicles}

    @cached_property
    def fleet_of(self) -> Mapping[str, Fleet]:
        return {vehicle.serial: fleet for fleet in self.fleets.values() for vehicle in fleet.vehicles}

    @cached_property
    def maps(self) -> tuple[str, ...]:
        placed = (station.map for station in self.stations.values() if station.map is not None)
        return tuple(dict.fromkeys([*(node.map for node in self.roadmap.nodes.values()), *placed]))

    def docks(self, fleet: str, station: str) -> tuple[str, ...]:
        """The nodes from which this fleet handles the station's pallet."""
        return tuple(node for node in self.stations[station].nodes if fleet in self.roadmap.nodes[node].uses)

    def compulsory_stops(self, source: str, destination: str) -> tuple[str, ...]:
        """Those between the two. A stop on the station where the pallet stands anyway is made with that stay."""
        due = (
            via.station
            for via in self.vias
            if matches(source, via.source) and matches(destination, via.destination)
        )
        return tuple(name for name, _ in groupby((source, *due, destination)))[1:-1]
