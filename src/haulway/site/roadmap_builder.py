"""Joins the nodes, edges and stations of several files into one roadmap, and checks that they fit.

Within a file an id may stand only once. A later file may repeat a node on the same spot, or an edge between
the same nodes, to add its own vehicle types; and a station, to add its own interaction nodes.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from haulway.site.problems import Problems, some
from haulway.site.roadmap import Dock, Edge, EdgeUse, Frame, Node, Roadmap

SAME_SPOT_M = 0.05
MAX_EDGES_AT_NODE = 200  # the turns at a node grow with its square
USE_PREFIX = "an earlier file uses this id for another one; give one of the layouts a prefix"


class RoadmapBuilder:
    def __init__(self, problems: Problems) -> None:
        self.problems = problems
        self.nodes: dict[str, Node] = {}
        self.edges: dict[str, Edge] = {}
        self.docks: dict[str, Dock] = {}
        self.frames: dict[str, dict[str, Frame]] = {}
        self.begin_file()

    def begin_file(self) -> None:
        self.nodes_in_file: set[str] = set()
        self.edges_in_file: set[str] = set()
        self.stations_in_file: set[str] = set()

    def add_node(self, place: str, node: Node) -> None:
        earlier = self.nodes.get(node.id)
        if earlier is None:
            self.nodes[node.id] = node
        elif node.id in self.nodes_in_file:
            self.problems.error(place, "two nodes have this id")
        elif earlier.map != node.map or math.dist((earlier.x, earlier.y), (node.x, node.y)) > SAME_SPOT_M:
            self.problems.error(place, USE_PREFIX)
        else:
            self.nodes[node.id] = replace(earlier, uses={**earlier.uses, **node.uses})
        self.nodes_in_file.add(node.id)

    def add_edge(self, place: str, edge_id: str, start: str, end: str, uses: Mapping[str, EdgeUse]) -> None:
        if not self._has_nodes(place, (start, end)):
            return
        for vehicle_type, use in uses.items():
            if flaw := _flaw(self.nodes[start], self.nodes[end], vehicle_type, use):
                self.problems.warn(place, f"{flaw}, so {vehicle_type} will not drive it", (start, end))
                uses = {other: kept for other, kept in uses.items() if other != vehicle_type}
        earlier = self.edges.get(edge_id)
        if earlier is None:
            self.edges[edge_id] = Edge(edge_id, start, end, uses)
        elif edge_id in self.edges_in_file:
            self.problems.error(place, "two edges have this id")
        elif (earlier.start, earlier.end) != (start, end):
            self.problems.error(place, USE_PREFIX)
        else:
            self.edges[edge_id] = replace(earlier, uses={**earlier.uses, **uses})
        self.edges_in_file.add(edge_id)

    def add_station(
        self,
        place: str,
        name: str,
        nodes: Sequence[str],
        height_m: float | None = None,
        position: tuple[float, float] | None = None,
    ) -> None:
        if name in self.stations_in_file:
            self.problems.error(place, "two stations have this name")
        elif self._has_nodes(place, nodes):
            dock = self.docks.get(name) or Dock(name, (), height_m, position)
            self.docks[name] = replace(dock, nodes=tuple(dict.fromkeys([*dock.nodes, *nodes])))
        self.stations_in_file.add(name)

    def add_frame(self, place: str, vehicle_type: str, frame: Frame) -> None:
        for earlier in self.frames.setdefault(vehicle_type, {}).values():
            if earlier != frame and (earlier.site_map == frame.site_map or earlier.own_map == frame.own_map):
                cause = (
                    f"{vehicle_type} has nodes on map {frame.own_map} that are placed in two ways, but its "
                    "vehicles navigate in one; give its files the same x, y, rotation_deg, prefix and maps"
                )
                self.problems.error(place, cause)
        self.frames[vehicle_type][frame.site_map] = frame

    def finish(self, place: object) -> Roadmap:
        ends = Counter(node for edge in self.edges.values() for node in (edge.start, edge.end))
        if hubs := [node for node, count in ends.items() if count > MAX_EDGES_AT_NODE]:
            self.problems.error(place, f"more than {MAX_EDGES_AT_NODE} edges meet at {some(hubs)}", hubs)
        moved = {
            vehicle_type: tuple(frames.values())
            for vehicle_type, frames in self.frames.items()
            if any(frame != Frame(site_map, site_map) for site_map, frame in frames.items())
        }
        return Roadmap(self.nodes, self.edges, self.docks, moved)

    def _has_nodes(self, place: str, nodes: Sequence[str]) -> bool:
        before = self.problems.errors
        for node in nodes:
            if node not in self.nodes:
                self.problems.unknown(place, "node", node, self.nodes)
        return self.problems.errors == before


def _flaw(start: Node, end: Node, vehicle_type: str, use: EdgeUse) -> str | None:
    for node in (start, end):
        if vehicle_type not in node.uses:
            return f"node {node.id} does not allow that vehicle type"
    if start is end:
        return "it ends where it starts"
    if use.curve:
        points = use.curve.path().points
        gap_m = max(math.dist(points[0], (start.x, start.y)), math.dist(points[-1], (end.x, end.y)))
        if gap_m > SAME_SPOT_M:
            return f"its trajectory misses its nodes by {gap_m:.2f} m"
    return None
