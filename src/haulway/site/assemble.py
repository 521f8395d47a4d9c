"""Resolves the names in a site file against its roadmap, and derives what follows from them.

A name that leads nowhere is an error, and so is a glob that matches nothing: a typing slip in a compulsory
stop or a fire area would otherwise go unseen until it matters.
"""

import json
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import asdict, replace

from haulway.site.areas import resolve_area
from haulway.site.model import Door, Site, Station
from haulway.site.names import Names, select
from haulway.site.plc import Plc
from haulway.site.problems import Problems
from haulway.site.roadmap import Roadmap
from haulway.site.sections import Cell, DoorSettings, Fleet, FloorPlan
from haulway.site.site_file import SiteFile
from haulway.site.starts import with_starts

CHARGING = "startCharging"


def assemble(
    file: SiteFile, roadmap: Roadmap, path: Path = Path("site.toml"), problems: Problems | None = None
) -> Site:
    """Raises FileError with everything that does not fit."""
    names = Names(path, problems or Problems())
    stations = _stations(file, roadmap, names)
    vendor_fleets = {
        fleet.name: replace(
            fleet, stations=names.expand(f"[[fleet]] {fleet.name}", "station", fleet.stations, stations)
        )
        for fleet in file.vendor_fleet
    }
    file = replace(file, vendor_fleet=tuple(vendor_fleets[fleet.name] for fleet in file.vendor_fleet))
    _check_references(file, roadmap, stations, names)
    names.problems.raise_errors()
    stations = _with_carriers(file, roadmap, stations)
    parking = _parking(file, roadmap, stations, names)
    doors = {door.name: _door(door, roadmap, names) for door in file.door}
    areas = {area.name: resolve_area(area, file, roadmap, stations, doors, names) for area in file.area}
    chargers = {fleet.name: _chargers(fleet, file, roadmap) for fleet in file.fleet}
    floor_plans = {plan.name: _floor_plan(plan, names) for plan in file.map}
    cells = {cell.name: _cell(cell, names) for cell in file.cell}
    plcs = tuple(_plc(plc, names) for plc in file.plc)
    names.problems.raise_errors()
    return Site(
        name=file.name,
        path=path,
        roadmap=roadmap,
        stations=stations,
        fleets=with_starts(file.fleet, roadmap, parking),
        vendor_fleets=vendor_fleets,
        lifts={lift.name: lift for lift in file.lift},
        conveyors={conveyor.name: conveyor for conveyor in file.conveyor},
        vias=file.via,
        parking=parking,
        chargers=chargers,
        areas=areas,
        doors=doors,
        floor_plans=floor_plans,
        cells=cells,
        flow=file.flow,
        safety=file.safety,
        plcs=plcs,
        signals=file.signal,
        stop_inputs=file.stop_input,
        access=file.access.relative_to(path.parent),
        webhooks=file.webhook,
        history=file.history,
        warnings=tuple(names.problems.found),
    )


def _is_glob(name: str) -> bool:
    return any(sign in name for sign in "*?[")


def _stations(file: SiteFile, roadmap: Roadmap, names: Names) -> dict[str, Station]:
    """A station exists once a layout, a vendor's fleet or a table that places it names it."""
    stations = {}
    for name, dock in roadmap.docks.items():
        x, y = dock.position or (None, None)
        stations[name] = Station(name=name, nodes=dock.nodes, height_m=dock.height_m, x=x, y=y)
    # Where a lift meets a conveyor no vehicle comes, so two devices that agree on a name make a station too.
    ends = Counter(name for lift in file.lift for name in dict.fromkeys(lift.stations))
    ends.update(name for belt in file.conveyor for name in (belt.source, belt.destination))
    declared = [
        *(name for fleet in file.vendor_fleet for name in fleet.stations),
        *(name for name, devices in ends.items() if devices > 1),
        *(each.name for each in file.station if each.nodes is not None or each.name in ends or each.map),
        *(each.name for each in file.station if not roadmap.docks),
    ]
    for name in declared:
        if name not in stations and not _is_glob(name):
            stations[name] = Station(name=name)
    for settings in file.station:
        place = f"[[station]] {settings.name}"
        given = {key: value for key, value in asdict(settings).items() if value is not None and key != "name"}
        if names.exist(place, "node", settings.nodes or (), roadmap.nodes):
            for name in names.expand(place, "station", [settings.name], stations):
                stations[name] = replace(stations[name], **given)
    return stations


def _check_references(
    file: SiteFile, roadmap: Roadmap, stations: Mapping[str, Station], names: Names
) -> None:
    kinds = (
        file.fleet,
        file.vendor_fleet,
        file.lift,
        file.conveyor,
        file.door,
        file.cell,
        file.plc,
        file.stop_input,
    )
    serials = [vehicle.serial for fleet in file.fleet for vehicle in fleet.vehicles]
    names.once(
        "stations, vehicles and devices",
        [*stations, *serials, *(each.name for kind in kinds for each in kind)],
    )
    names.once("[[area]]", [area.name for area in file.area])
    names.once("[[map]]", [plan.name for plan in file.map])
    names.once("[[webhook]]", [hook.name for hook in file.webhook])
    _check_fleets(file, roadmap, names)
    for vendor in file.vendor_fleet:
        for trip in vendor.trips:
            globs = (*trip.source, *trip.destination)
            names.expand(f"[[fleet]] {vendor.name}, trips", "station", globs, vendor.stations)
    for lift in file.lift:
        names.exist(f"[[lift]] {lift.name}", "station", lift.stations, stations)
        names.once(f"[[lift]] {lift.name}", lift.stations)
    for belt in file.conveyor:
        names.exist(f"[[conveyor]] {belt.name}", "station", (belt.source, belt.destination), stations)
        names.once(f"[[conveyor]] {belt.name}", (belt.source, belt.destination))
    for number, via in enumerate(file.via, 1):
        names.exist(f"[[via]] {number}", "station", [via.station], stations)
        names.expand(f"[[via]] {number}", "station", (*via.source, *via.destination), stations)
    for cell in file.cell:
        names.exist(f"[[cell]] {cell.name}", "station", cell.stations, stations)
    for charger in file.charger:
        place = f"[[charger]] {charger.node}"
        names.exist(place, "node", [charger.node], roadmap.nodes)
        names.exist(place, "fleet", charger.fleets, [fleet.name for fleet in file.fleet])
    for stop in file.stop_input:
        areas = [area.name for area in file.area]
        names.exist(f"[[stop_input]] {stop.name}", "area", [stop.area] if stop.area else [], areas)
    maps = dict.fromkeys(each.map for kind in (roadmap.nodes, stations) for each in kind.values() if each.map)
    names.exist("[[map]]", "map", [plan.name for plan in file.map], maps)


def _check_fleets(file: SiteFile, roadmap: Roadmap, names: Names) -> None:
    types = dict.fromkeys(name for node in roadmap.nodes.values() for name in node.uses)
    starts: dict[str, str] = {}
    for fleet in file.fleet:
        place = f"[[fleet]] {fleet.name}"
        if not roadmap.nodes:
            names.error(place, "a VDA 5050 fleet needs a roadmap; set `layout` or [tables]")
        elif names.exist(place, "vehicleTypeId", [fleet.name], types):
            for vehicle in fleet.vehicles:
                here, start = f"{place}, vehicle {vehicle.serial}", vehicle.start
                if start is None or not names.exist(here, "node", [start], roadmap.nodes):
                    continue
                if fleet.name not in roadmap.nodes[start].uses:
                    names.error(here, f"it starts on {start}, which its fleet may not use")
                if starts.setdefault(start, vehicle.serial) != vehicle.serial:
                    names.error(here, f"it starts on {start}, and so does {starts[start]}")
        try:
            json.dumps(fleet.action_parameters, allow_nan=False)
        except (TypeError, ValueError):
            names.error(
                place, "action_parameters holds a date, a time, nan or inf, which JSON lacks; quote it"
            )
        if fleet.battery and fleet.battery.low_percent >= fleet.battery.resume_percent:
            names.error(place, "battery.low_percent must be below battery.resume_percent")


def _with_carriers(file: SiteFile, roadmap: Roadmap, stations: Mapping[str, Station]) -> dict[str, Station]:
    others: dict[str, list[str]] = {name: [] for name in stations}
    fixed = [(lift.name, lift.stations) for lift in file.lift]
    fixed += [(belt.name, (belt.source, belt.destination)) for belt in file.conveyor]
    for carrier, served in [*((fleet.name, fleet.stations) for fleet in file.vendor_fleet), *fixed]:
        for name in served:
            others[name].append(carrier)
    landings = {name for _, served in fixed for name in served}
    resolved = {}
    for name, station in stations.items():
        nodes = [roadmap.nodes[node] for node in station.nodes]
        fleets = [fleet.name for fleet in file.fleet if any(fleet.name in node.uses for node in nodes)]
        station = replace(station, carriers=(*fleets, *others[name]), landing=name in landings)
        if nodes and station.map is None:
            station = replace(station, map=nodes[0].map)
        if nodes and (station.x is None or station.y is None):
            station = replace(
                station, x=sum(n.x for n in nodes) / len(nodes), y=sum(n.y for n in nodes) / len(nodes)
            )
        resolved[name] = station
    return resolved


def _parking(
    file: SiteFile, roadmap: Roadmap, stations: Mapping[str, Station], names: Names
) -> dict[str, tuple[str, ...]]:
    barred = {node for station in stations.values() for node in station.nodes}
    for glob in file.no_parking:
        barred.update(selected := select(glob, roadmap.nodes))
        if not selected:
            names.problems.warn(f"{names.path}, no_parking", f"{glob!r} matches no node")
    named = set(names.expand("parking", "node", file.parking, roadmap.nodes))
    parking: dict[str, list[str]] = {fleet.name: [] for fleet in file.fleet}
    for node in roadmap.nodes:
        ins, outs = roadmap.entering[node], roadmap.leaving[node]
        dead_end = len({edge.start for edge in ins} | {edge.end for edge in outs}) == 1
        if node not in barred and (dead_end or node in named):
            for fleet, places in parking.items():
                if all(any(fleet in e.uses and e.uses[fleet].unloaded for e in way) for way in (ins, outs)):
                    places.append(node)
    return {fleet: tuple(places) for fleet, places in parking.items()}


def _chargers(fleet: Fleet, file: SiteFile, roadmap: Roadmap) -> tuple[str, ...]:
    named = {each.node for each in file.charger if not each.fleets or fleet.name in each.fleets}
    return tuple(
        node.id
        for node in roadmap.nodes.values()
        if (use := node.uses.get(fleet.name))
        and (node.id in named or any(action.type == CHARGING for action in use.actions))
    )


def _door(door: DoorSettings, roadmap: Roadmap, names: Names) -> Door:
    place = f"[[door]] {door.name}"
    edges = list(names.expand(place, "edge", door.edges, roadmap.edges))
    if door.between and names.exist(place, "node", door.between, roadmap.nodes):
        for start, end in (door.between, door.between[::-1]):
            edges += [edge.id for edge in roadmap.leaving[start] if edge.end == end]
    if not edges:
        names.error(place, "it crosses no edge; give `edges`, or `between` with two neighbouring nodes")
    return Door(
        name=door.name, edges=tuple(dict.fromkeys(edges)), open_s=door.open_s, simulated=door.simulated
    )


def _floor_plan(plan: FloorPlan, names: Names) -> FloorPlan:
    return replace(plan, image=str(names.file(f"[[map]] {plan.name}", plan.image)))


def _plc(plc: Plc, names: Names) -> Plc:
    files = {key: getattr(plc, key) for key in ("certificate", "private_key", "server_certificate")}
    place = f"[[plc]] {plc.name}"
    return replace(plc, **{key: str(names.file(place, name)) for key, name in files.items() if name})


def _cell(cell: Cell, names: Names) -> Cell:
    place = f"[[cell]] {cell.name}"
    if cell.address and cell.config:
        names.error(place, "give either `address` or `config`, not both")
    if not (cell.address or cell.config or cell.simulated):
        names.error(place, "it needs `address`, `config` or `simulated = true`")
    return replace(cell, config=str(names.file(place, cell.config))) if cell.config else cell
