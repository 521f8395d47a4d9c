"""Works out what lies in a named area.

An area errs on the large side, because it is what a fire alarm stops: a lift with one landing in it belongs
to it, and so does a vendor's fleet with one station in it, since we cannot tell where its vehicles are.
"""

from collections.abc import Mapping

from haulway.site.model import Area, Door, Station
from haulway.site.names import Names
from haulway.site.roadmap import Node, Roadmap
from haulway.site.sections import AreaSettings
from haulway.site.site_file import SiteFile


def resolve_area(
    area: AreaSettings,
    file: SiteFile,
    roadmap: Roadmap,
    stations: Mapping[str, Station],
    doors: Mapping[str, Door],
    names: Names,
) -> Area:
    place = f"[[area]] {area.name}"
    placed: list[Node | Station] = [*roadmap.nodes.values(), *stations.values()]
    maps = names.expand(place, "map", area.maps, dict.fromkeys(each.map for each in placed if each.map))

    def covers(spot: Node | Station) -> bool:
        if area.rectangle is None or (maps and spot.map not in maps):
            return spot.map in maps
        (left, right), (bottom, top) = sorted(area.rectangle[::2]), sorted(area.rectangle[1::2])
        return (
            spot.x is not None and spot.y is not None and left <= spot.x <= right and bottom <= spot.y <= top
        )

    nodes = set(names.expand(place, "node", area.nodes, roadmap.nodes))
    nodes.update(node.id for node in roadmap.nodes.values() if covers(node))
    inside = set(names.expand(place, "station", area.stations, stations))
    inside.update(name for name, each in stations.items() if not each.nodes and covers(each))
    nodes.update(node for name in inside for node in stations[name].nodes)
    inside.update(name for name, each in stations.items() if not nodes.isdisjoint(each.nodes))

    reach = {each.name: each.stations for kind in (file.vendor_fleet, file.lift, file.cell) for each in kind}
    reach |= {belt.name: (belt.source, belt.destination) for belt in file.conveyor}
    members = {fleet.name: [vehicle.serial for vehicle in fleet.vehicles] for fleet in file.fleet}
    serials = [serial for fleet in members.values() for serial in fleet]
    named = names.expand(place, "device", area.devices, [*members, *serials, *reach, *doors])
    devices = [device for name in named for device in members.get(name, [name])]
    devices += [name for name, served in reach.items() if not inside.isdisjoint(served)]
    for door in doors.values():
        if any(roadmap.edges[edge].start in nodes or roadmap.edges[edge].end in nodes for edge in door.edges):
            devices.append(door.name)
    if not (nodes or inside or devices):
        names.error(place, "nothing lies in it")
    return Area(
        name=area.name,
        nodes=tuple(node for node in roadmap.nodes if node in nodes),
        stations=tuple(name for name in stations if name in inside),
        devices=tuple(dict.fromkeys(devices)),
    )
