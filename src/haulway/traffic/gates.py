"""Doors, and the cells that vehicles drive into: a vehicle gets their edges only while they are open.

A gate is asked for shortly before a vehicle needs it, and until that vehicle has reached the node after the
one behind it: before that, its tail may still be in the way.
"""

from collections.abc import Callable

from haulway.traffic.arrays import AFTER, GOAL, PASSED, TAKES
from haulway.traffic.graph import Graph
from haulway.traffic.plans import Plans

CELL_OPEN_S = 2.0


class Gates:
    def __init__(self, graph: Graph, tell: Callable[[str, bool], object]) -> None:
        site, self._graph, self._tell = graph.site, graph, tell
        edges = {name: set(door.edges) for name, door in site.doors.items()}
        self.open_s = {name: door.open_s for name, door in site.doors.items()}
        for name, cell in site.cells.items():
            if nodes := [node for station in cell.stations for node in site.stations[station].nodes]:
                edges[name] = {edge.id for node in nodes for edge in site.roadmap.entering[node]}
                self.open_s[name] = CELL_OPEN_S
        self.stances = {
            name: [stance for stance, edge in enumerate(graph.edges) if edge.id in own]
            for name, own in edges.items()
        }
        self._before: dict[int, list[str]] = {}  # by stance, the gates on the edge that leads to it
        for name, stances in self.stances.items():
            for stance in stances:
                self._before.setdefault(stance, []).append(name)
        self.open: set[str] = set()
        self._told: dict[str, tuple[bool, bool]] = {}
        # Until a vehicle has been heard of, it may stand in any gate of its fleet.
        self._unknown = {
            who: {
                name
                for name, own in self.stances.items()
                if any(part.first <= s < part.stances.stop for s in own)
            }
            for who, fleet in enumerate(site.fleet_of.values())
            for part in [graph.parts[fleet.name]]
        }
        self._wanted: dict[int, set[str]] = {}
        self._inside: dict[int, set[str]] = {}

    def look(self, plans: Plans, who: int, steered: bool) -> tuple[int, str] | None:
        """Asks for what the vehicle needs. Returns the first step that is held back, and by which gate."""
        self._unknown.pop(who, None)
        rows, base, passed = plans.rows(who).tolist(), plans.base_row(who), plans.marks.item(who, PASSED)
        wanted, held, ahead_s = self._around(int(rows[0][AFTER])), None, -plans.queues.ahead_s[who, 1]
        self._inside[who] = {*wanted, *self._before.get(int(rows[0][AFTER]) >> 1, ())}
        asking = steered
        for row, step in enumerate(rows):
            for name in () if row and step[GOAL] else self._before.get(int(step[AFTER]) >> 1, ()):
                if row <= base or (asking and ahead_s <= self.open_s[name]):
                    wanted.add(name)
                if row > base and held is None and not (name in wanted and name in self.open):
                    held = passed + row, name
            ahead_s += step[TAKES] if row > 1 else 0.0
            asking = asking and not (row and step[GOAL])
        self._wanted[who] = wanted
        return held

    def occupied(self, name: str) -> bool:
        """A vehicle is behind the gate, whether or not it was let in."""
        return any(name in names for names in self._inside.values())

    def speak(self) -> None:
        for name in self.stances:
            wanted = any(name in names for names in self._wanted.values())
            known = wanted or name in self._told or not any(name in names for names in self._unknown.values())
            if known and self._told.get(name) != (news := (wanted, wanted and self.occupied(name))):
                self._told[name] = news
                self._tell(name, wanted)

    def _around(self, shape: int) -> set[str]:
        """A vehicle off its stances is in every gate whose far node it holds. Nodes are the first spots."""
        if shape >> 1 < self._graph.first_spare:
            return set()
        spots, node = set(self._graph.spots_of(shape)), self._graph.lanes.node
        return {name for name, own in self.stances.items() if not spots.isdisjoint(node[own].tolist())}
