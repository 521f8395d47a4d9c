"""Driving times on an empty roadmap, from standstill to standstill, without picking or dropping.

Nothing is computed until it is asked for. One search backwards from a station answers every question about
getting there. Its times from stations are kept for good; those from all nodes are large, so only the most
recently used are kept. `math.inf` means that there is no way.
"""

import math
from collections import OrderedDict
from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from haulway.site.moves import Floats, Moves
from haulway.site.names import matches
from haulway.site.sections import Fleet, VendorFleet

if TYPE_CHECKING:
    from haulway.site.model import Site

MAX_KEPT_TIMES = 32_000_000  # for each fleet and load state, at four bytes each


class DrivingTimes:
    def __init__(self, site: "Site") -> None:
        self._site = site
        self._moves: dict[str, Moves] = {}
        self._searches: dict[tuple[str, bool], _Searches] = {}

    def between_s(self, fleet: str, source: str, destination: str, loaded: bool = True) -> float:
        """From the best dock of one station to the best of another. For a vendor's fleet, its rough time."""
        if vendor := self._site.vendor_fleets.get(fleet):
            return self._rough_s(vendor, source, destination)
        return self._searches_of(fleet, loaded).between_s(source, destination)

    def from_node_s(
        self, fleet: str, node: str, station: str, loaded: bool = False, theta: float | None = None
    ) -> float:
        """Without `theta`, the vehicle is taken to face as it best would after driving there."""
        return self._searches_of(fleet, loaded).from_node_s(node, station, theta)

    def to_station_s(self, fleet: str, station: str, loaded: bool = False) -> Floats:
        """`from_node_s` for each of the fleet's nodes, in the order of `moves(fleet).nodes`."""
        return self._searches_of(fleet, loaded).from_nodes_s(station)

    def moves(self, fleet: str) -> Moves:
        if fleet not in self._moves:
            self._moves[fleet] = Moves(self._site.roadmap, self._site.fleets[fleet])
        return self._moves[fleet]

    def _searches_of(self, fleet: str, loaded: bool) -> "_Searches":
        if (fleet, loaded) not in self._searches:
            moves = self.moves(fleet)
            searches = self._searches[fleet, loaded] = _Searches(self._site, moves, loaded)
            if np.array_equal(moves.admits[False], moves.admits[True]):
                self._searches[fleet, not loaded] = searches
        return self._searches[fleet, loaded]

    def _rough_s(self, fleet: VendorFleet, source: str, destination: str) -> float:
        ends = self._site.stations[source], self._site.stations[destination]
        if any(fleet.name not in end.carriers for end in ends) or len({end.map for end in ends} - {None}) > 1:
            return math.inf
        if source == destination:
            return 0.0
        for trip in fleet.trips:
            for a, b in ((source, destination), (destination, source)):
                if matches(a, trip.source) and matches(b, trip.destination):
                    return trip.travel_s
        return fleet.travel_s


class _Searches:
    """For one fleet in one load state. The graph is reversed, with one more vertex for each station."""

    def __init__(self, site: "Site", moves: Moves, loaded: bool) -> None:
        self.moves = moves
        fleet: Fleet = moves.fleet
        served = [name for name, station in site.stations.items() if fleet.name in station.carriers]
        self.number = {name: at for at, name in enumerate(served)}
        self.docks = [site.docks(fleet.name, name) for name in served]
        self.stations_on: dict[str, list[int]] = {}
        for station, nodes in enumerate(self.docks):
            for node in nodes:
                self.stations_on.setdefault(node, []).append(station)
        self.sources, self.exits = moves.pair(self.docks, moves.start)
        goals, entries = moves.pair(self.docks, moves.end)
        self.count = count = len(moves.start)
        heads = np.concatenate([moves.after, goals + count])
        tails = np.concatenate([moves.before, entries])
        costs = moves.drive_s[tails] + np.concatenate([moves.link_s, moves.arrive_s[entries]])
        kept = moves.admits[loaded][tails] & np.isfinite(costs)
        size = count + len(served)
        arcs = (heads[kept].astype(np.int32), tails[kept].astype(np.int32))
        self.graph = csr_array((costs[kept], arcs), shape=(size, size))
        self.first: list[int] = moves.first.tolist()
        self.set_off_s: list[float] = moves.set_off_s.tolist()
        self.from_moves: OrderedDict[int, memoryview[float]] = OrderedDict()
        self.from_stations: dict[int, memoryview[float]] = {}

    def between_s(self, source: str, destination: str) -> float:
        start, goal = self.number.get(source), self.number.get(destination)
        if start is None or goal is None:
            return math.inf
        if goal not in self.from_stations:
            times = np.full(len(self.docks), np.inf)
            onward_s = np.asarray(self._search(goal))[self.exits]
            np.minimum.at(times, self.sources, self.moves.set_off_s[self.exits] + onward_s)
            times[[station for node in self.docks[goal] for station in self.stations_on[node]]] = 0
            self.from_stations[goal] = memoryview(times.astype(np.float32).tobytes()).cast("f")
        return self.from_stations[goal][start]

    def from_node_s(self, node: str, station: str, theta: float | None) -> float:
        moves, goal = self.moves, self.number.get(station)
        if goal is None or node not in moves.number:
            return math.inf
        if node in self.docks[goal]:
            return 0.0
        onward_s, at = self._search(goal), moves.number[node]
        exits = range(self.first[at], self.first[at + 1])
        if theta is None:
            return min((self.set_off_s[move] + onward_s[move] for move in exits), default=math.inf)
        out = slice(exits.start, exits.stop)
        turn_s = moves.turn_s(np.array(theta), moves.heading_in[out], moves.rotation_in[out])
        return float((turn_s + moves.ramp_s[out] + np.asarray(onward_s[out])).min(initial=math.inf))

    def from_nodes_s(self, station: str) -> Floats:
        moves, times = self.moves, np.full(len(self.moves.nodes), np.inf)
        if (goal := self.number.get(station)) is not None:
            np.minimum.at(times, moves.start, moves.set_off_s + np.asarray(self._search(goal))[: self.count])
            times[[moves.number[node] for node in self.docks[goal]]] = 0
        return times

    def _search(self, goal: int) -> "memoryview[float]":
        """For each move, the time from entering it at speed until standing at the station."""
        if goal in self.from_moves:
            self.from_moves.move_to_end(goal)
        else:
            if len(self.from_moves) * self.count > MAX_KEPT_TIMES:
                self.from_moves.popitem(last=False)
            times = dijkstra(self.graph, indices=[self.count + goal])[0]
            self.from_moves[goal] = memoryview(times.astype(np.float32).tobytes()).cast("f")
        return self.from_moves[goal]
