"""How many vehicles each connected piece of the roadmap takes before a goal in it may be out of reach.

`haulway check` has judged the vehicles where the site file starts them. Traffic never takes one to another
piece, but people do. The last to come are then too many. They still give way: halted, they would block more.
"""

from collections import Counter

import numpy as np
from scipy.sparse.csgraph import connected_components

from haulway.site.reach import graph_of
from haulway.site.room import most_vehicles
from haulway.traffic.graph import Graph


class Crowding:
    def __init__(self, graph: Graph) -> None:
        self._graph, lanes = graph, graph.lanes
        arcs = slice(graph.stance_count, graph.first_spare_arc)
        node = lanes.node.astype(np.intp)
        links = graph_of(node[graph.source[arcs]], node[lanes.target[arcs]], len(graph.nodes))
        self._piece = connected_components(links, connection="weak")[1]
        starts = (vehicle.start for vehicle in graph.site.vehicles.values() if vehicle.start)
        self._checked = Counter(self._piece.item(graph.number[start]) for start in starts)
        self._most: dict[int, int] = {}
        self._piece_of: dict[str, int] = {}
        self._within: dict[int, list[str]] = {}  # in the order in which they came
        self.too_many: dict[str, int] = {}  # each with the most that its piece takes

    def move(self, serial: str, node: str | None) -> list[str]:
        """Returns those who have become too many, or no longer are."""
        piece = None if node is None else self._piece.item(self._graph.number[node])
        if piece == self._piece_of.get(serial):
            return []
        if serial in self._piece_of:
            self._within[self._piece_of.pop(serial)].remove(serial)
        if piece is not None:
            self._piece_of[serial] = piece
            self._within.setdefault(piece, []).append(serial)
        before = self.too_many
        self.too_many = {
            late: self._limit(piece)
            for piece, serials in self._within.items()
            if len(serials) > max(self._checked[piece], 1)
            for late in serials[self._limit(piece) :]
        }
        return sorted(before.keys() ^ self.too_many.keys())

    def _limit(self, piece: int) -> int:
        if piece not in self._most:
            nodes = [self._graph.nodes[node] for node in np.flatnonzero(self._piece == piece).tolist()]
            self._most[piece] = max(most_vehicles(self._graph.site, nodes), self._checked[piece])
        return self._most[piece]
