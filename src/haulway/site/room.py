"""Whether vehicles have room to get out of each other's way, and where they will queue.

Vehicles whose grounds share a node share one yard. A lane of a yard that is the only link between its two
sides is a single track: nobody can pass on it, so all who stand on it must fit somewhere else before another
vehicle can get through.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import shapely

from haulway.site.curves import CORNER_RAD, angle_between
from haulway.site.model import Fleet, Site
from haulway.site.problems import Problems, some
from haulway.site.reach import Ground

CLEARANCE_M = 0.1  # that traffic control keeps around each vehicle
ROUNDING_M = 0.001  # to traffic control, outlines that touch overlap
LONG_TRACK_M = 25
CROWDED_SHARE = 0.4  # of the places in a yard


@dataclass
class Yard:
    grounds: list[Ground]
    neighbours: dict[str, dict[str, None]]  # whichever way the lanes run

    @property
    def vehicles(self) -> list[str]:
        return [serial for ground in self.grounds for serial in ground.vehicles]


def check_room(site: Site, grounds: Sequence[Ground], problems: Problems) -> None:
    _check_starts(site, problems)
    for yard in _yards(site, grounds):
        if len(yard.vehicles) > 1:
            place = f"{site.path}, vehicles {some(yard.vehicles, 3)}"
            apart_m = max(_apart_m(site.fleets[ground.fleet]) for ground in yard.grounds)
            whole, yard = yard, _without_stubs(site, yard, apart_m)
            _check_stubs(site, whole, yard, problems)
            _check_rest(site, yard, apart_m, place, problems)
            _check_queues(site, yard, place, problems)


def most_vehicles(site: Site, nodes: Sequence[str]) -> int:
    """How many `check_room` would let share these connected nodes."""
    used = {name: [node for node in nodes if name in site.roadmap.nodes[node].uses] for name in site.fleets}
    grounds = [Ground(name, own, []) for name, own in used.items() if own and site.fleets[name].vehicles]
    apart_m = max(_apart_m(site.fleets[ground.fleet]) for ground in grounds)
    yard = _without_stubs(site, max(_yards(site, grounds), key=lambda one: len(one.neighbours)), apart_m)
    places, needed, longest = _room(site, yard, apart_m)
    return 1 if len(longest) == len(yard.neighbours) else max(places - needed, 1)


def _apart_m(fleet: Fleet) -> float:
    """So far from a loaded vehicle that stands, another can turn."""
    along, across = (side / 2 + CLEARANCE_M for side in fleet.footprint_m(True))
    return math.hypot(along, across) + max(along, across)


def _yards(site: Site, grounds: Sequence[Ground]) -> Iterator[Yard]:
    joined: list[tuple[set[str], list[Ground]]] = []
    for ground in grounds:
        nodes, members = set(ground.nodes), [ground]
        for other in [each for each in joined if not each[0].isdisjoint(nodes)]:
            joined.remove(other)
            nodes, members = nodes | other[0], other[1] + members
        joined.append((nodes, members))
    for _, members in joined:
        neighbours: dict[str, dict[str, None]] = {node: {} for ground in members for node in ground.nodes}
        for ground in members:
            inside = set(ground.nodes)
            for edge in (edge for node in ground.nodes for edge in site.roadmap.leaving[node]):
                if ground.fleet in edge.uses and edge.end in inside:
                    neighbours[edge.start][edge.end] = neighbours[edge.end][edge.start] = None
        yield Yard(members, neighbours)


def _sole_links(neighbours: dict[str, dict[str, None]]) -> set[tuple[str, str]]:
    """The bridges of a connected graph, both ways round, by Tarjan's search without recursion."""
    root = next(iter(neighbours))
    order, low, links = {root: 0}, {root: 0}, set[tuple[str, str]]()
    stack = [(root, root, iter(neighbours[root]))]
    while stack:
        node, parent, onward = stack[-1]
        for other in onward:
            if other not in order:
                order[other] = low[other] = len(order)
                stack.append((other, node, iter(neighbours[other])))
                break
            if other != parent:
                low[node] = min(low[node], order[other])
        else:
            stack.pop()
            low[parent] = min(low[parent], low[node])
            if low[node] > order[parent]:
                links |= {(parent, node), (node, parent)}
    return links


def _single_tracks(yard: Yard) -> Iterator[list[str]]:
    """Each from one junction or dead end to the next."""
    neighbours, links = yard.neighbours, _sole_links(yard.neighbours)
    for start, second in ((a, b) for a in neighbours if len(neighbours[a]) != 2 for b in neighbours[a]):
        if (start, second) in links:
            track = [start, second]
            while len(neighbours[track[-1]]) == 2:
                track += [node for node in neighbours[track[-1]] if node != track[-2]]
            links.discard((track[-1], track[-2]))
            yield track


def _places(site: Site, nodes: Sequence[str], apart_m: float) -> int:
    """How many vehicles can stand on these nodes at once, counted greedily."""
    taken: dict[tuple[str, int, int], list[tuple[float, float]]] = {}
    count = 0
    for node in map(site.roadmap.nodes.__getitem__, nodes):
        column, row, spot = int(node.x // apart_m), int(node.y // apart_m), (node.x, node.y)
        near = (taken.get((node.map, column + i, row + j), ()) for i in (-1, 0, 1) for j in (-1, 0, 1))
        if all(math.dist(spot, other) >= apart_m for cell in near for other in cell):
            taken.setdefault((node.map, column, row), []).append(spot)
            count += 1
    return count


def _without_stubs(site: Site, yard: Yard, apart_m: float) -> Yard:
    """A dead end that is too short to take a vehicle clear of its junction is no siding."""
    stubs = set[str]()
    for track in _single_tracks(yard):
        track = track[::-1] if len(yard.neighbours[track[0]]) == 1 else track
        if len(yard.neighbours[track[-1]]) == 1 and _places(site, track, apart_m) == 1:
            stubs.update(track[1:])
    kept = {node: others for node, others in yard.neighbours.items() if node not in stubs}
    return Yard(
        yard.grounds, {node: dict.fromkeys(o for o in others if o in kept) for node, others in kept.items()}
    )


def _check_stubs(site: Site, whole: Yard, yard: Yard, problems: Problems) -> None:
    """Two that start in short dead ends of one junction leave each other no room to turn on it."""
    nodes, turning = site.roadmap.nodes, dict[str, str]()

    def course(start: str, end: str) -> float:
        return math.atan2(nodes[end].y - nodes[start].y, nodes[end].x - nodes[start].x)

    for serial in whole.vehicles:
        stub = site.vehicles[serial].start or ""
        for junction in whole.neighbours.get(stub, ()) if stub not in yard.neighbours else ():
            onward = [course(junction, node) for node in yard.neighbours.get(junction, ())]
            if not onward or any(
                abs(angle_between(course(stub, junction), way)) < CORNER_RAD for way in onward
            ):
                continue
            if (other := turning.setdefault(junction, serial)) != serial:
                cause = f"they start too close together for either to turn on {junction}"
                problems.error(f"{site.path}, vehicles {other} and {serial}", cause, [junction])


def _room(site: Site, yard: Yard, apart_m: float) -> tuple[int, int, list[str]]:
    """The yard's places, how many of them must stay free, and the single track that needs those."""
    longest = max(_single_tracks(yard), key=lambda track: _places(site, track, apart_m), default=[])
    needed = max(_places(site, longest, apart_m), 1) + 1  # all who stand on it, and one to step aside
    return _places(site, list(yard.neighbours), apart_m), needed, longest


def _check_rest(site: Site, yard: Yard, apart_m: float, place: str, problems: Problems) -> None:
    count, neighbours = len(yard.vehicles), yard.neighbours
    places, needed, longest = _room(site, yard, apart_m)
    starts = [site.vehicles[serial].start or "" for serial in yard.vehicles]
    if len(longest) == len(neighbours):
        cause = (
            f"no place to rest: {count} vehicles share one lane without a siding, so none can pass another"
        )
        problems.error(place, cause, longest)
    elif places - count < needed and longest and places > count:
        cause = (
            f"no place to rest: clearing the single track from {longest[0]} to {longest[-1]} takes {needed} "
            f"free places, and {count} vehicles leave {places - count}"
        )
        problems.error(place, cause, longest)
    elif places - count < needed:
        problems.error(place, f"no place to rest: {count} vehicles share room for {places}", starts)
    elif count > CROWDED_SHARE * places:
        problems.warn(place, f"slow: {count} vehicles crowd {places} places; fewer may carry more", starts)
    elif (
        len(parking := {node for g in yard.grounds for node in site.parking[g.fleet] if node in neighbours})
        < count
    ):
        cause = (
            f"slow: {count} vehicles have {len(parking)} parking places, so idle ones must keep making way"
        )
        problems.warn(place, cause, starts)


def _check_queues(site: Site, yard: Yard, place: str, problems: Problems) -> None:
    nodes, neighbours, tracks = site.roadmap.nodes, yard.neighbours, list(_single_tracks(yard))
    lengths = [
        sum(math.dist((nodes[a].x, nodes[a].y), (nodes[b].x, nodes[b].y)) for a, b in pairwise(t))
        for t in tracks
    ]
    if long := [track for track, length_m in zip(tracks, lengths, strict=True) if length_m > LONG_TRACK_M]:
        named = some([f"{track[0]} to {track[-1]}" for track in long])
        cause = f"slow: vehicles take turns on single tracks of over {LONG_TRACK_M} m: {named}"
        problems.warn(place, cause, [node for track in long for node in track])
    blocking = {
        name: docks
        for ground in yard.grounds
        for name in ground.stations
        for docks in [site.docks(ground.fleet, name)]
        if all(len(neighbours.get(node, ())) > 1 for node in docks)
    }
    if blocking:
        cause = f"slow: a vehicle blocks a through lane while it picks or drops at {some(blocking)}"
        problems.warn(place, cause, [node for docks in blocking.values() for node in docks])


def _check_starts(site: Site, problems: Problems) -> None:
    starts = {serial: site.roadmap.nodes[each.start] for serial, each in site.vehicles.items() if each.start}
    serials, bodies = list(starts), []
    for serial, node in starts.items():
        fleet, theta = site.fleet_of[serial], math.radians(site.vehicles[serial].start_deg or 0)
        along, across = (side_m / 2 + CLEARANCE_M + ROUNDING_M for side_m in (fleet.length_m, fleet.width_m))
        cos, sin = math.cos(theta), math.sin(theta)
        corners = ((along, across), (-along, across), (-along, -across), (along, -across))
        bodies.append(
            shapely.Polygon([(node.x + a * cos - b * sin, node.y + a * sin + b * cos) for a, b in corners])
        )
    if not bodies:
        return
    for a, b in shapely.STRtree(bodies).query(bodies, predicate="intersects").T.tolist():
        one, other = starts[serials[a]], starts[serials[b]]
        if a < b and one.map == other.map:
            place = f"{site.path}, vehicles {serials[a]} and {serials[b]}"
            problems.error(
                place, f"they start too close together, on {one.id} and {other.id}", (one.id, other.id)
            )
