"""The site's geometry, for drawing it."""

from functools import lru_cache

import msgspec

from haulway.api.operation import Call, operation
from haulway.api.policy import OBSERVE
from haulway.site.model import Area, Edge, Site, Station

Point = tuple[float, float]


class Plan(msgspec.Struct):
    """Where a map's picture lies: its lower left corner, and its width."""

    x: float
    y: float
    width_m: float


class Map(msgspec.Struct):
    name: str
    plan: Plan | None


class NodeShape(msgspec.Struct, gc=False):
    id: str
    map: str
    x: float
    y: float


class EdgeShape(msgspec.Struct, omit_defaults=True, gc=False):
    id: str
    start: str
    end: str
    curve: tuple[Point, ...] = ()  # the whole line, unless it is straight


class FleetShape(msgspec.Struct):
    name: str
    size_m: Point  # length and width
    loaded_size_m: Point
    vehicles: list[str]
    parking: tuple[str, ...]
    chargers: tuple[str, ...]


class Machine(msgspec.Struct):
    name: str
    stations: tuple[str, ...]  # a lift's from bottom to top, a conveyor's in its direction


class DoorShape(msgspec.Struct):
    name: str
    edges: tuple[str, ...]


class Layout(msgspec.Struct):
    name: str
    maps: list[Map]
    nodes: list[NodeShape]
    edges: list[EdgeShape]
    stations: list[Station]
    fleets: list[FleetShape]
    lifts: list[Machine]
    conveyors: list[Machine]
    vendor_fleets: list[Machine]
    doors: list[DoorShape]
    areas: list[Area]


@operation("GET", "layout", OBSERVE)
async def read_layout(call: Call) -> Layout:
    """Maps, nodes, lanes, stations and machines, in metres. It changes only with a restart."""
    return layout_of(call.backend.site)


@lru_cache(maxsize=1)
def layout_of(site: Site) -> Layout:
    plans = {name: Plan(plan.x, plan.y, plan.width_m) for name, plan in site.floor_plans.items()}
    return Layout(
        name=site.name,
        maps=[Map(name, plans.get(name)) for name in site.maps],
        nodes=[NodeShape(node.id, node.map, node.x, node.y) for node in site.roadmap.nodes.values()],
        edges=[EdgeShape(e.id, e.start, e.end, _curve(e)) for e in site.roadmap.edges.values()],
        stations=list(site.stations.values()),
        fleets=[
            FleetShape(
                name,
                fleet.footprint_m(loaded=False),
                fleet.footprint_m(loaded=True),
                [vehicle.serial for vehicle in fleet.vehicles],
                site.parking[name],
                site.chargers[name],
            )
            for name, fleet in site.fleets.items()
        ],
        lifts=[Machine(name, lift.stations) for name, lift in site.lifts.items()],
        conveyors=[Machine(name, (belt.source, belt.destination)) for name, belt in site.conveyors.items()],
        vendor_fleets=[Machine(name, fleet.stations) for name, fleet in site.vendor_fleets.items()],
        doors=[DoorShape(name, door.edges) for name, door in site.doors.items()],
        areas=list(site.areas.values()),
    )


def _curve(edge: Edge) -> tuple[Point, ...]:
    curve = next((use.curve for use in edge.uses.values() if use.curve), None)
    return tuple((round(x, 3), round(y, 3)) for x, y in curve.path().points) if curve else ()
