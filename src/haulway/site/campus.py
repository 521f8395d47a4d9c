"""Makes up a campus of any size, with task lists: for a first site, for tests and for benchmarks.

Buildings stand in a row, each with its own fleet. Every floor is a one-way ring with stations on spurs along
its south side, hoists along its north side and parking places inside. Neighbours are linked on one floor:

- bridge: both fleets reach one station between the buildings;
- corridor: the western fleet drives on into its neighbour's ring;
- conveyors: one belt in each direction.

The seed picks that floor, the rings' lengths, and where the hoists stand. Pallets start on the first half of
a floor's stations and end on the second half.
"""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

from msgspec.structs import replace

from haulway.errors import InputError
from haulway.site.roadmap import Action, Dock, Edge, EdgeUse, Node, NodeUse, Roadmap
from haulway.site.task_list import ListedTask
from haulway.site.writing import SITE, site_texts, write_new

Link = Literal["bridge", "corridor", "conveyors"]
Load = Literal["one-way", "head-on", "mixed", "timed"]

PITCH_M = 3.0  # room for a vehicle to turn beside another
RING_ROWS = 4
GAP_COLUMNS = 6  # between buildings
VEHICLE = {"length_m": 1.2, "width_m": 0.8, "speed_m_s": 1.2, "acceleration_m_s2": 0.6, "turn_deg_s": 60}
LIMITS = {
    "buildings": (1, 50),
    "floors": (1, 50),
    "hoists": (1, 20),
    "vehicles": (1, 200),
    "stations": (2, 500),
}
MAX_STATIONS = 50_000
TIMED_SHARE = 30  # tasks an hour for each hoist, about half of what it can carry


@dataclass(frozen=True)
class Campus:
    buildings: int = 3
    floors: int = 5
    hoists: int = 1  # in each building
    vehicles: int = 2  # on each floor; the linking floor gets three more for each link
    stations: int = 6  # on each floor
    links: Sequence[Link] = ("bridge", "corridor")  # from west to east, repeated as needed
    batteries: bool = False  # with a charger on each floor
    seed: int = 0
    name: str = "Campus"

    def __post_init__(self) -> None:
        for key, (low, high) in LIMITS.items():
            if not low <= getattr(self, key) <= high:
                raise InputError(f"{key} must be {low} to {high}, not {getattr(self, key)}")
        if self.buildings * self.floors * (self.stations + self.vehicles) > MAX_STATIONS:
            raise InputError(f"that makes more than the limit of {MAX_STATIONS} stations and vehicles")

    def write(self, folder: Path) -> Path:
        """Returns the site file."""
        write_new(folder, site_texts(*self.draw()))
        return folder / SITE

    def draw(self) -> tuple[dict[str, Any], Roadmap]:
        """The site file's TOML, and the roadmap."""
        drawing = _Drawing(self)
        return drawing.document, Roadmap(drawing.nodes, drawing.edges, drawing.docks)

    def tasks(self, load: Load, count: int, seed: int = 0, per_hour: float | None = None) -> list[ListedTask]:
        """One-way runs from the first building to the last, head-on both ways, the others anywhere.

        Timed tasks are released at random, `per_hour` on average; all others at once.
        """
        pick, tasks, release_s = random.Random(seed), [], 0.0
        half, last = self.stations // 2, self.buildings
        per_s = (per_hour or TIMED_SHARE * self.hoists * self.buildings) / 3600
        for number in range(1, count + 1):
            start, end = pick.randint(1, last), pick.randint(1, last)
            if load in ("one-way", "head-on"):
                start, end = (last, 1) if load == "head-on" and pick.random() < 0.5 else (1, last)
            if load == "timed":
                release_s += pick.expovariate(per_s)
            source = _station(start, pick.randint(1, self.floors), pick.randint(1, half))
            destination = _station(end, pick.randint(1, self.floors), pick.randint(half + 1, self.stations))
            tasks.append(ListedTask(f"T{number:04}", f"P{number:04}", source, destination, round(release_s)))
        return tasks


def _station(building: int, floor: int, what: int | str) -> str:
    return f"B{building}_L{floor}_{what:02}" if isinstance(what, int) else f"B{building}_L{floor}_{what}"


class _Drawing:
    """Positions are columns and rows of the pitch."""

    def __init__(self, campus: Campus) -> None:
        self.campus, self.pick = campus, random.Random(campus.seed)
        self.nodes: dict[str, Node] = {}
        self.edges: dict[str, Edge] = {}
        self.docks: dict[str, Dock] = {}
        self.at: dict[tuple[int, float, float], str] = {}
        self.document: dict[str, Any] = {"name": campus.name}
        self.link_floor = self.pick.randint(1, campus.floors)
        self.links = [campus.links[at % len(campus.links)] for at in range(campus.buildings - 1)]
        west = 0
        for building in range(1, campus.buildings + 1):
            east = self._building(building, west)
            if building > 1:
                self._link(building - 1, west - GAP_COLUMNS, west)
            west = east + GAP_COLUMNS

    def _add(self, key: str, table: dict[str, Any]) -> None:
        self.document.setdefault(key, []).append(table)

    def _node(self, name: str, floor: int, column: float, row: float, fleets: Sequence[str]) -> str:
        uses = dict.fromkeys(fleets, NodeUse())
        self.nodes[name] = Node(name, f"L{floor}", column * PITCH_M, row * PITCH_M, uses)
        self.at[floor, column, row] = name
        return name

    def _lane(self, nodes: Sequence[str], two_way: bool = False) -> None:
        for start, end in (*pairwise(nodes), *pairwise(nodes[::-1] if two_way else ())):
            uses = {fleet: EdgeUse() for fleet in self.nodes[start].uses if fleet in self.nodes[end].uses}
            self.edges[f"{start}>{end}"] = Edge(f"{start}>{end}", start, end, uses)

    def _spur(self, name: str, floor: int, column: int, row: int, fleets: Sequence[str]) -> str:
        ring = self.at[floor, column, 0 if row < RING_ROWS / 2 else RING_ROWS]
        self._lane([ring, self._node(name, floor, column, row, fleets)], two_way=True)
        return name

    def _building(self, building: int, west: int) -> int:
        campus, fleet = self.campus, f"agv-{building}"
        linked = campus.vehicles + 3 * len(self.links[max(building - 2, 0) : building])
        columns = max(campus.stations, 2 * campus.hoists + 4, (linked + 4) // 2) + 3 + self.pick.randint(0, 3)
        first_hoist = west + self.pick.randint(2, columns - 2 * campus.hoists - 4)
        hoists = [first_hoist + 2 * at for at in range(campus.hoists if campus.floors > 1 else 0)]
        vehicles: list[dict[str, str]] = []
        for floor in range(1, campus.floors + 1):
            count = linked if floor == self.link_floor else campus.vehicles
            places = self._floor(building, floor, range(west, west + columns + 1), hoists, count)
            vehicles += [{"serial": f"{building}-{floor}-{at}", "start": p} for at, p in enumerate(places, 1)]
        table = {"name": fleet, "driver": "vda5050", "manufacturer": "haulway", **VEHICLE}
        battery = {"battery": {"low_percent": 25, "driving_h": 8}} if campus.batteries else {}
        self._add("fleet", {**table, "pick_s": 10, "drop_s": 10, "vehicles": vehicles, **battery})
        for number in range(1, len(hoists) + 1):
            landings = [_station(building, floor, f"HOIST{number}") for floor in range(1, campus.floors + 1)]
            times = {"transfer_s": 10, "start_stop_s": 4, "floor_s": 5}
            self._add("lift", {"name": f"hoist-{building}-{number}", "stations": landings, **times})
        self._add("area", {"name": f"building-{building}", "nodes": [f"b{building}-*"]})
        return west + columns

    def _floor(
        self, building: int, floor: int, columns: range, hoists: list[int], vehicles: int
    ) -> list[str]:
        """Returns where its vehicles start."""
        own, name, (west, east) = [f"agv-{building}"], f"b{building}-{floor}", (columns[0], columns[-1])
        visited = floor == self.link_floor and building > 1 and self.links[building - 2] == "corridor"
        fleets = [f"agv-{building - 1}", *own] if visited else own
        corners = [(column, 0) for column in columns] + [(east, row) for row in range(1, RING_ROWS)]
        corners += [(west + east - column, RING_ROWS - row) for column, row in corners]
        ring = [self._node(f"{name}-r{at}", floor, *spot, fleets) for at, spot in enumerate(corners)]
        self._lane([*ring, ring[0]])

        served: list[tuple[int | str, int, int]] = [
            (number, west + 1 + number, -1) for number in range(1, self.campus.stations + 1)
        ]
        served += [(f"HOIST{number}", column, RING_ROWS + 1) for number, column in enumerate(hoists, 1)]
        if floor == self.link_floor and self.links:
            served.append(("BUFFER", east - 2, RING_ROWS + 1))
            self._add("station", {"name": _station(building, floor, "BUFFER"), "buffer": True})
        for what, column, row in served:
            station = _station(building, floor, what)
            self.docks[station] = Dock(
                station, (self._spur(f"{name}-s{what}".lower(), floor, column, row, fleets),)
            )
        for at, column in enumerate((east - 1, east - 3) if visited else ()):
            self._spur(f"{name}-w{at}", floor, column, RING_ROWS + 1, fleets)

        inside = [(column, row) for row in (RING_ROWS - 1, 1) for column in range(east - 2, west + 1, -1)]
        count = vehicles + self.campus.batteries
        places = [self._spur(f"{name}-p{at}", floor, *inside[at], own) for at in range(count)]
        if self.campus.batteries:
            use = NodeUse(actions=(Action("startCharging"), Action("stopCharging")))
            self.nodes[places[-1]] = replace(self.nodes[places[-1]], uses={own[0]: use})
        return places[:vehicles]

    def _link(self, building: int, left: int, right: int) -> None:
        """From this building's east wall at column `left` to the next one's west wall."""
        floor, kind, other = self.link_floor, self.links[building - 1], building + 1

        def stub(owner: int, row: int, what: str, reach: Sequence[float]) -> str:
            wall, side = (left, 1) if owner == building else (right, -1)
            nodes = [
                self._node(f"b{owner}-{what}{at}".lower(), floor, wall + side * step, row, [f"agv-{owner}"])
                for at, step in enumerate(reach)
            ]
            self._lane([self.at[floor, wall, row], *nodes], two_way=True)
            return nodes[-1]

        if kind == "bridge":
            name = f"BRIDGE_{building}_{other}"
            self.docks[name] = Dock(
                name, (stub(building, 2, "east", (1, 2.5)), stub(other, 2, "west", (1, 2.5)))
            )
            return
        for row, (source, target) in ((1, (building, other)), (3, (other, building))):
            if kind == "corridor":
                nodes = [
                    self._node(f"c{source}-{target}-{column - left}", floor, column, row, [f"agv-{building}"])
                    for column in range(left + 1, right)
                ]
                lane = [self.at[floor, left, row], *nodes, self.at[floor, right, row]]
                self._lane(lane if source == building else lane[::-1])
                continue
            ends = {source: f"TO_B{target}", target: f"FROM_B{source}"}
            for owner, what in ends.items():
                station = _station(owner, floor, what)
                self.docks[station] = Dock(station, (stub(owner, row, f"{what}-", (1,)),))
            start, end = (_station(owner, floor, what) for owner, what in ends.items())
            belt = {"from": start, "to": end, "capacity": 4, "travel_s": 40}
            self._add("conveyor", {"name": f"belt-{source}-{target}", **belt})
