"""Finds what can never work on a site (errors) and what will be slow or was perhaps not meant (warnings).

Between stations that no route links, a task is refused at once, so that is a warning. An error is whatever
would leave an accepted task, or a vehicle, stuck for good, and a station that no task could ever use.
"""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from haulway.site.curves import ALONG_RAD
from haulway.site.model import Fleet, Site, matches
from haulway.site.problems import FileError, Problem, Problems, some
from haulway.site.reach import Ground, PalletWays, grounds_of
from haulway.site.roadmap import Roadmap
from haulway.site.room import check_room

MAX_GROUPS_NAMED = 10


def check_site(site: Site) -> list[Problem]:
    """Errors first. It includes the warnings from loading."""
    problems = Problems()
    if not site.stations:
        problems.error(site.path, "it has no stations")
    try:
        grounds = [ground for fleet in site.fleets.values() for ground in _check_fleet(site, fleet, problems)]
        served = {
            fleet: [s for g in grounds if g.fleet == fleet for s in g.stations] for fleet in site.fleets
        }
        _check_pallet_ways(site, served, _check_stations(site, grounds, problems), problems)
        check_room(site, grounds, problems)
    except FileError:
        pass  # There are too many errors to go on, and the last one says so.
    if gap := site.access.recovery_gap():
        problems.warn(site.path, f"nobody could recover the site from a safety latch: {gap}")
    return sorted([*site.warnings, *problems.found], key=lambda problem: problem.severity)


def check_layout(path: Path, roadmap: Roadmap, problems: Problems) -> None:
    """A layout alone may be a part of a site, and has no vehicles yet, so all of this is warnings."""
    used = {name: list[str]() for node in roadmap.nodes.values() for name in node.uses}
    for node in roadmap.nodes.values():
        for name in node.uses:
            used[name].append(node.id)
    for name, nodes in used.items():
        for ways, cause in (
            (roadmap.leaving, "one-way trap: no edge leaves"),
            (roadmap.entering, "no edge leads to"),
        ):
            if ends := [node for node in nodes if not any(name in edge.uses for edge in ways[node])]:
                problems.warn(f"{path}, vehicle type {name}", f"{cause} {some(ends)}", ends)
    for name, dock in roadmap.docks.items():
        if not any(edge.uses for node in dock.nodes for edge in roadmap.entering[node]):
            problems.warn(f"{path}, station {name}", "unreachable: no edge leads to it", dock.nodes)


def sideways_edges(site: Site, fleet: str) -> list[str]:
    """Those that only an omnidirectional vehicle can drive, which the simulator does not have."""
    found = []
    for edge in site.roadmap.edges.values():
        if (use := edge.uses.get(fleet)) and use.orientation is not None:
            courses = site.roadmap.path(edge, fleet).directions if use.orientation_type == "GLOBAL" else [0.0]
            if any(abs(math.remainder(use.orientation - course, math.pi)) >= ALONG_RAD for course in courses):
                found.append(edge.id)
    return found


def _check_fleet(site: Site, fleet: Fleet, problems: Problems) -> list[Ground]:
    place = f"{site.path}, fleet {fleet.name}"
    grounds, stranded = grounds_of(site, fleet.name)
    if not fleet.vehicles:
        problems.warn(place, "it has no vehicles")
    if sideways := sideways_edges(site, fleet.name):
        problems.warn(place, f"it cannot be simulated: its vehicles must drive sideways on {some(sideways)}")
    for serial in stranded:
        if start := site.vehicles[serial].start:
            problems.error(
                f"{site.path}, vehicle {serial}", f"one-way trap: it gets stuck from {start}", [start]
            )
        else:
            problems.error(
                f"{site.path}, vehicle {serial}", "no place to rest: every node that it can leave is taken"
            )
    for ground in grounds:
        who, inside = f"{site.path}, vehicles {some(ground.vehicles, 3)}", set(ground.nodes)
        rests = dict.fromkeys([*site.parking[fleet.name], *site.chargers[fleet.name]])
        if lost := [node for node in rests if node in ground.traps]:
            cause = f"one-way trap: no way leads back from the parking places or chargers {some(lost)}"
            problems.error(who, f"{cause}; add one, or list them in no_parking", lost)
        if traps := sorted(ground.traps - set(lost)):
            problems.warn(who, f"one-way trap: no way leads back from the nodes {some(traps)}", traps)
        if fleet.battery and inside.isdisjoint(site.chargers[fleet.name]):
            problems.error(who, "they have batteries, but can get to no charger and back")
        if not ground.stations:
            problems.warn(who, "they can get to no station and back")
    known = {
        node for ground in grounds for nodes in (ground.nodes, ground.traps, ground.ramps) for node in nodes
    }
    known.update(vehicle.start for vehicle in fleet.vehicles if vehicle.start)
    if grounds and (unused := [node for node in site.times.moves(fleet.name).nodes if node not in known]):
        problems.warn(place, f"no vehicle can get to the nodes {some(unused)}", unused)
    return grounds


def _check_stations(site: Site, grounds: Sequence[Ground], problems: Problems) -> set[str]:
    """Returns the stations that it found an error in."""
    served = {(ground.fleet, name) for ground in grounds for name in ground.stations}
    faulty = set()
    for ground in grounds:
        beyond, own = ground.traps | ground.ramps, set(ground.stations)
        for name, station in site.stations.items() if beyond else ():
            if name not in own and not beyond.isdisjoint(station.nodes):
                ahead = not ground.traps.isdisjoint(station.nodes)
                way = (
                    "to it, but not back"
                    if ahead
                    else f"on from it to {some(ground.stations, 1)}, but not back"
                )
                cause = f"one-way trap: {some(ground.vehicles, 3)} can drive {way}"
                problems.error(f"{site.path}, station {name}", cause, station.nodes)
                faulty.add(name)
    for name, station in site.stations.items():
        place = f"{site.path}, station {name}"
        absent = [each for each in station.carriers if each in site.fleets and (each, name) not in served]
        if name not in faulty and len(absent) == len(station.carriers):
            why = (
                f"no vehicle of {some(absent)} can drive there and back" if absent else "no carrier serves it"
            )
            problems.error(place, f"unreachable: {why}", station.nodes)
            faulty.add(name)
        elif name not in faulty and absent:
            problems.warn(place, f"no vehicle of {some(absent)} can drive there and back", station.nodes)
    return faulty


def _check_pallet_ways(
    site: Site, served: Mapping[str, list[str]], faulty: Collection[str], problems: Problems
) -> None:
    ways = PalletWays(site, served)
    piece = dict(zip(site.stations, ways.pieces(), strict=True))
    members = Counter(piece.values())
    # Between stations that share a dock, as the levels of a rack do, a vehicle moves pallets without driving.
    docked = Counter(node for station in site.stations.values() for node in station.nodes)
    racks = {
        name for name, station in site.stations.items() if any(docked[node] > 1 for node in station.nodes)
    }
    alone = {name for name in site.stations if members[piece[name]] == 1} - racks
    for name, station in site.stations.items():
        if name in alone and name not in faulty:
            cause = "unreachable: no pallet can be carried between it and any other station"
            problems.error(f"{site.path}, station {name}", cause, station.nodes)
    groups = [group for group in ways.groups() if group[0] not in alone and group[0] not in faulty]
    for group in groups[1 : MAX_GROUPS_NAMED + 1]:
        onward, back = (groups[0][0] in ways.linked(group[0], backward) for backward in (False, True))
        how = "only from" if onward else "only to" if back else "neither to nor from"
        nodes = [node for name in group for node in site.stations[name].nodes]
        problems.warn(site.path, f"from and to most stations, pallets go {how} {some(group)}", nodes)
    if len(groups) > MAX_GROUPS_NAMED + 1:
        problems.warn(
            site.path, f"{len(groups) - MAX_GROUPS_NAMED - 1} more groups of stations are cut off likewise"
        )
    for number, via in enumerate(site.vias, 1):
        for globs, backward, way in ((via.source, True, "from"), (via.destination, False, "on to")):
            meant, linked = (
                [s for s in site.stations if matches(s, globs)],
                ways.linked(via.station, backward),
            )
            if cut := [name for name in meant if name not in linked]:
                note = problems.error if len(cut) == len(meant) else problems.warn
                cause = f"no pallet can get to {via.station} {way} {some(cut)}"
                note(f"{site.path}, [[via]] {number}", cause, site.stations[via.station].nodes)
