"""Tables by stance that guide the search: the time to a goal, and what it costs to rest there.

They hold for the empty roadmap with its closed lanes. A table is made when it is first asked for, and the
most recently used are kept.
"""

from collections import OrderedDict
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from haulway.site.moves import Floats
from haulway.traffic import highways
from haulway.traffic.arrays import NEVER
from haulway.traffic.graph import Graph, Part
from haulway.traffic.search import FAR_S
from haulway.traffic.wishes import Rest

MAX_KEPT = 48_000_000  # entries, at four bytes each
# What it costs to rest on a node, in seconds of driving, beside a parking place.
ON_CHARGER_S, ON_DOCK_S, ON_LANE_S, ON_JUNCTION_S, IN_THE_WAY_S = 5, 40, 90, 30, 400
FORBIDDEN_S = 20_000  # in a door, a cell, a closed area or a trap, or between nodes
MAX_SPUR_EDGES = 8
LEAVING_S = 60  # the toll on each lane within a closed area
# For each kind of rest: the weight of the place, that of the time left to drive, and the cost of not arriving.
WEIGHTS = {
    Rest.PARK: (10, 0, 0),
    Rest.CHARGE: (10, 0, 3000),
    Rest.NEAR: (1, 2, 0),
    Rest.NEXT: (0.15, 6, 0),
    Rest.AT: (0.15, 6, 30),
}


class Costs:
    def __init__(
        self, graph: Graph, gates: Mapping[str, Collection[int]], delays_s: Mapping[str, float]
    ) -> None:
        """`gates` has, for each door, the stances behind it."""
        self.graph = graph
        width = graph.first_spare + 1  # the last column is for a vehicle between nodes
        self.tables = np.zeros((min(max(MAX_KEPT // width, 256), 20_000), width), dtype=np.float32)
        self.made = 0
        self._rows: OrderedDict[tuple[object, ...], int] = OrderedDict()
        self._backward: dict[tuple[str, bool], Any] = {}
        self._gated = np.zeros(graph.stance_count, dtype=bool)
        lanes, self._driving = graph.lanes, slice(2 * graph.stance_count, 2 * graph.first_spare_arc)
        for name, stances in gates.items():
            self._gated[list(stances)] = True
            lanes.toll_s[np.isin(lanes.target, list(stances)).repeat(2)] += delays_s[name]
        for part in graph.parts.values():
            shapes = slice(2 * part.arcs.start, 2 * part.arcs.stop)
            lanes.toll_s[shapes] += highways.tolls_s(graph, part)[part.moves.after].repeat(2)
        self._open_toll_s = lanes.toll_s.copy()
        self._shut = np.zeros(len(graph.nodes) + 1, dtype=bool)
        self._places = {name: self._place_costs(part) for name, part in graph.parts.items()}
        self._same = {name: np.array_equal(*part.moves.admits.values()) for name, part in graph.parts.items()}

    def close(self, edges: Collection[str], nodes: Collection[str]) -> None:
        """Sets all that is closed. Vehicles on closed nodes may still drive out."""
        graph, lanes = self.graph, self.graph.lanes
        self._shut[:] = False
        self._shut[[graph.number[node] for node in nodes]] = True
        barred = np.array([edge.id in edges for edge in graph.edges] + [False] * (graph.nowhere + 1))
        into, within = self._shut[lanes.node[lanes.target]], self._shut[lanes.node[graph.source]]
        toll_s = np.where(barred[lanes.target] | (into & ~within), NEVER, LEAVING_S * into)
        lanes.toll_s[self._driving] = (self._open_toll_s + toll_s.repeat(2))[self._driving]
        self._rows.clear()
        self._backward.clear()

    def to_goal(self, part: Part, loaded: bool, nodes: tuple[str, ...]) -> int:
        """The row of the time to the nearest of the nodes."""
        loaded = loaded and not self._same[part.moves.fleet.name]
        if (row := self._find(key := (part.first, loaded, nodes))) is None:
            row = self._keep(key, part, self.spread(part, loaded, self.goal_costs(part, nodes)), 1.0)
        return row

    def to_rest(self, part: Part, loaded: bool, rest: Rest, nodes: tuple[str, ...]) -> tuple[int, int]:
        """The rows of the cost to go, rest included, and of the cost of resting."""
        loaded = loaded and not self._same[part.moves.fleet.name]
        key = (part.first, loaded, rest, nodes)
        to_go, resting = self._find(key), self._find((*key, "resting"))
        if to_go is None or resting is None:
            costs = self._rest_costs(part, loaded, rest, nodes)
            resting = self._keep((*key, "resting"), part, costs, FORBIDDEN_S * 10)
            to_go = self._keep(key, part, self.spread(part, loaded, costs), 1.0)
        return to_go, resting

    def goal_costs(self, part: Part, nodes: tuple[str, ...]) -> Floats:
        numbers = [number for node in nodes if not self._shut[number := self.graph.number[node]]]
        there = np.isin(self.graph.lanes.node[part.stances], numbers) & np.isfinite(part.moves.arrive_s)
        return np.where(there, 0.0, np.inf)

    def spread(self, part: Part, loaded: bool, final: Floats, barred: Any = None) -> Floats:
        """By stance, the least sum of a drive and the `final` cost at its end. `barred` is by shape."""
        count, key = len(final), (part.moves.fleet.name, loaded)
        if barred is not None or key not in self._backward:
            lanes, shapes = self.graph.lanes, slice(2 * part.arcs.start + loaded, 2 * part.arcs.stop, 2)
            costs = lanes.takes_s[part.arcs] + lanes.toll_s[shapes]
            kept = (costs < NEVER) & (True if barred is None else ~barred[shapes])
            # One more vertex leads to every stance, at its final cost.
            heads = np.concatenate([part.moves.after[kept], np.full(count, count)]).astype(np.int32)
            tails = np.concatenate([part.moves.before[kept], np.arange(count)]).astype(np.int32)
            weights = np.concatenate([costs[kept], np.ones(count)])
            backward = csr_array((weights, (heads, tails)), shape=(count + 1, count + 1))
            if barred is None:
                self._backward[key] = backward
        else:
            backward = self._backward[key]
        backward.data[backward.indptr[count] :] = final
        self.made += 1
        return np.asarray(dijkstra(backward, indices=[count], limit=FAR_S))[0, :count]

    def _rest_costs(self, part: Part, loaded: bool, rest: Rest, nodes: tuple[str, ...]) -> Floats:
        graph, (place, distance, missing) = self.graph, WEIGHTS[rest]
        stays = slice(2 * part.first + loaded, 2 * part.stances.stop, 2)
        costs = place * self._places[part.moves.fleet.name] + missing
        there = self.goal_costs(part, nodes) == 0
        if distance:
            left_s = self.tables[self.to_goal(part, loaded, nodes), part.stances]
            costs = costs + distance * np.minimum(left_s, FORBIDDEN_S / 10)
        if rest in (Rest.NEAR, Rest.NEXT):  # whoever is on the dock must be able to leave it
            spots = [spot for arc in self._way_out(part, there) for spot in graph.spots_of(2 * arc + 1)]
            costs = costs + IN_THE_WAY_S * graph.touching(spots)[stays]
        unfit = self._gated[part.stances] | self._shut[graph.lanes.node[part.stances]] | ~graph.sound[stays]
        if rest in (Rest.CHARGE, Rest.AT):
            costs = np.where(there, 0, costs)
        return np.asarray(costs + FORBIDDEN_S * unfit, dtype=float)

    def _way_out(self, part: Part, there: Any) -> list[int]:
        """The arcs from these stances along their spur, and the one off its junction if there is no choice."""
        moves, arcs = part.moves, np.flatnonzero(there[part.moves.before])
        way, behind = arcs.tolist(), moves.end[there]
        for _ in range(MAX_SPUR_EDGES):
            reached = moves.end[moves.after[arcs]]
            arcs = np.flatnonzero(np.isin(moves.before, moves.after[arcs]))
            back = np.isin(moves.end[moves.after[arcs]], behind)
            arcs, behind = arcs[~back], reached
            if not back.any() or len(np.unique(moves.end[moves.after[arcs]])) != 1:
                break
            way += arcs.tolist()
        return [part.first_arc + arc for arc in way]

    def _place_costs(self, part: Part) -> Floats:
        graph, site, fleet = self.graph, self.graph.site, part.moves.fleet.name
        ends = np.stack([part.moves.in_roadmap[part.moves.start], part.moves.in_roadmap[part.moves.end]])
        pairs = np.unique(np.concatenate([ends, ends[::-1]], axis=1), axis=1)
        neighbours = np.bincount(pairs[0], minlength=len(graph.nodes))
        costs = np.where(neighbours > 1, ON_LANE_S, ON_DOCK_S / 2) + ON_JUNCTION_S * (neighbours > 2)
        costs[[graph.number[node] for each in site.stations.values() for node in each.nodes]] += ON_DOCK_S / 2
        costs[[graph.number[node] for node in site.chargers[fleet]]] = ON_DOCK_S / 2
        costs[[graph.number[node] for node in site.parking[fleet]]] = 0
        costs[[graph.number[node] for node in site.chargers[fleet]]] += ON_CHARGER_S
        return np.asarray(costs[ends[1]], dtype=float)

    def _find(self, key: tuple[object, ...]) -> int | None:
        if (row := self._rows.get(key)) is not None:
            self._rows.move_to_end(key)
        return row

    def _keep(self, key: tuple[object, ...], part: Part, values: Floats, between_nodes: float) -> int:
        if (row := self._find(key)) is None:
            full = len(self._rows) == len(self.tables)
            row = self._rows[key] = self._rows.popitem(last=False)[1] if full else len(self._rows)
        self.tables[row, part.stances], self.tables[row, -1] = np.minimum(values, FAR_S), between_nodes
        return row
