"""Vehicles of which nobody knows where they stand. No base grows wherever one of them could be.

One that has never told a place could be on any lane of its fleet. One that was driven away without a
position is still on the map where it was last seen, unless its fleet's lanes lead from map to map.
"""

import numpy as np

from haulway.traffic.graph import Graph

_Range = tuple[str, str | None]  # a fleet's lanes on one map, or on all


class Unlocated:
    def __init__(self, graph: Graph) -> None:
        floors = {}
        for fleet, part in graph.parts.items():
            first, end = graph.cover.indptr[[2 * part.arcs.start, 2 * part.arcs.stop]]
            floors[fleet] = np.zeros(graph.cover.shape[1], dtype=bool)
            floors[fleet][graph.cover.indices[first:end]] = True
        self._meets = {
            (one, other): one == other or bool((floors[one] & floors[other]).any())
            for one in floors
            for other in floors
        }
        roads = graph.site.roadmap
        self._roaming = {
            fleet
            for edge in roads.edges.values()
            if roads.nodes[edge.start].map != roads.nodes[edge.end].map
            for fleet in edge.uses
        }
        self._range_of: dict[str, _Range] = {}
        self._within: dict[_Range, dict[str, None]] = {}
        for serial, own in graph.site.fleet_of.items():
            self.add(serial, own.name, None)

    def add(self, serial: str, fleet: str, map_name: str | None) -> None:
        self.discard(serial)
        self._range_of[serial] = lanes = fleet, None if fleet in self._roaming else map_name
        self._within.setdefault(lanes, {})[serial] = None

    def discard(self, serial: str) -> bool:
        """True if some lanes may be safe again."""
        if (lanes := self._range_of.pop(serial, None)) is None:
            return False
        del self._within[lanes][serial]
        if self._within[lanes]:
            return False
        del self._within[lanes]
        return True

    def near(self, fleet: str, map_name: str | None) -> str | None:
        """One that a vehicle of this fleet could run into on this map."""
        for (other, its_map), serials in self._within.items():
            if self._meets[fleet, other] and (its_map in (None, map_name) or fleet in self._roaming):
                return next(iter(serials))
        return None
