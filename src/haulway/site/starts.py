"""Gives every vehicle a node and a heading to start from, where the site file does not.

The simulator and the check need them; a real vehicle reports where it is. Vehicles go to each map in turn, so
that no floor is left without one: to parking places first, then to lanes, and last onto docks.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

from msgspec.structs import replace

from haulway.site.roadmap import Node, Roadmap
from haulway.site.sections import Fleet, Vehicle

GAP_M = 0.3  # between the circles in which two vehicles turn


def spacing_m(length_m: float, width_m: float) -> float:
    """Vehicles this far apart are clear of each other however they face."""
    return math.hypot(length_m, width_m) + GAP_M


def with_starts(
    fleets: Sequence[Fleet], roadmap: Roadmap, parking: Mapping[str, Collection[str]]
) -> dict[str, Fleet]:
    taken = [roadmap.nodes[vehicle.start] for fleet in fleets for vehicle in fleet.vehicles if vehicle.start]
    apart_m = max((spacing_m(fleet.length_m, fleet.width_m) for fleet in fleets), default=0)
    resolved = {}
    for fleet in fleets:
        free = _free_nodes(roadmap, fleet.name, set(parking[fleet.name]), taken, apart_m)
        vehicles = tuple(_placed(vehicle, fleet, roadmap, free) for vehicle in fleet.vehicles)
        resolved[fleet.name] = replace(fleet, vehicles=vehicles)
    return resolved


def _free_nodes(
    roadmap: Roadmap, fleet: str, parking: set[str], taken: list[Node], apart_m: float
) -> Iterator[str]:
    docks = {node for dock in roadmap.docks.values() for node in dock.nodes}
    usable = [
        node
        for node in roadmap.nodes.values()
        if any(fleet in edge.uses for edge in roadmap.leaving[node.id])
    ]
    by_map: dict[str, list[Node]] = {node.map: [] for node in usable}
    for node in sorted(usable, key=lambda node: (node.id not in parking, node.id in docks))[::-1]:
        by_map[node.map].append(node)  # the best last
    vehicles = Counter(node.map for node in taken if fleet in node.uses)
    while maps := [name for name, nodes in by_map.items() if nodes]:
        node = by_map[min(maps, key=vehicles.__getitem__)].pop()
        if all(
            o.map != node.map or math.dist((node.x, node.y), (o.x, o.y)) >= apart_m for o in reversed(taken)
        ):
            taken.append(node)
            vehicles[node.map] += 1
            yield node.id


def _placed(vehicle: Vehicle, fleet: Fleet, roadmap: Roadmap, free: Iterator[str]) -> Vehicle:
    start = vehicle.start or next(free, None)
    vehicle = replace(vehicle, start=start, simulated=vehicle.simulated or fleet.simulated)
    if start is None or vehicle.start_deg is not None:
        return vehicle
    theta = roadmap.nodes[start].uses[fleet.name].theta
    if theta is None:  # it faces the way out
        exits = (edge for edge in roadmap.leaving[start] if fleet.name in edge.uses)
        theta = next((first for edge in exits for first, _ in roadmap.headings(edge, fleet.name)), 0.0)
    return replace(vehicle, start_deg=math.degrees(theta))
