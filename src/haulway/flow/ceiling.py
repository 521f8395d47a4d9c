"""The most pallets an hour that a site could move of a task list, whoever did the dispatching.

A linear programme spreads the tasks over their routes so that the busiest carrier has as little work as can be.
A lift's work includes the gaps between its pallets that no order of the tasks avoids. A vehicle's is only its
loaded travel and handling. All other waiting is taken to be avoidable, so no plant quite reaches the figure.
"""

from collections import Counter
from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.optimize import linprog
from scipy.sparse import coo_array

from haulway.flow.network import Hop, Network
from haulway.site.model import Lift, Site


class Ceiling(NamedTuple):
    pallets_per_hour: float
    bottleneck: str  # a lift, a conveyor, or a fleet on one map


class _Table:
    """A sparse matrix whose rows have names."""

    def __init__(self) -> None:
        self.row_of: dict[object, int] = {}
        self._entries: list[tuple[float, int, int]] = []

    def add(self, row: object, column: int, value: float) -> None:
        self._entries.append((value, self.row_of.setdefault(row, len(self.row_of)), column))

    def matrix(self, columns: int) -> coo_array:
        values, rows, at = zip(*self._entries, strict=True)
        return coo_array((np.array(values), (np.array(rows), np.array(at))), (len(self.row_of), columns))


def ceiling(site: Site, trips: Iterable[tuple[str, str]]) -> Ceiling:
    """`trips` holds a source and a destination for each task: at least one, and each with a route."""
    network, counts = Network(site), Counter(trips)
    work_s, balance, column = _Table(), _Table(), 0  # column 0 is the time that all the work takes
    vehicles = Counter(
        (site.fleet_of[serial].name, site.roadmap.nodes[vehicle.start].map)
        for serial, vehicle in site.vehicles.items()
        if vehicle.start
    )
    for source, destination in counts:
        for route in network.routes(source, (*site.compulsory_stops(source, destination), destination)):
            column += 1
            balance.add((source, destination), column, 1)
            for hop in route:
                name, at_once = _worker(site, vehicles, hop)
                work_s.add(name, column, network.hop_s(*hop) / at_once)
                if hop.carrier in site.lifts:
                    balance.add((hop.carrier, "loads at", hop.source), column, -1)
                    balance.add((hop.carrier, "unloads at", hop.destination), column, 1)
    for lift in site.lifts.values():
        for unloaded_at, loading_at in product(lift.stations, repeat=2):
            column += 1
            work_s.add(lift.name, column, _gap_s(site, lift, unloaded_at, loading_at))
            balance.add((lift.name, "unloads at", unloaded_at), column, -1)
            balance.add((lift.name, "loads at", loading_at), column, 1)
    for worker in list(work_s.row_of):
        work_s.add(worker, 0, -1)
    answer = linprog(
        np.eye(1, column + 1)[0],
        work_s.matrix(column + 1),
        np.zeros(len(work_s.row_of)),
        balance.matrix(column + 1),
        [counts.get(row, 0) for row in balance.row_of],  # type: ignore[call-overload]
    )
    bottleneck = list(work_s.row_of)[int(np.argmin(answer["ineqlin"]["marginals"]))]
    return Ceiling(counts.total() * 3600 / answer["fun"], str(bottleneck))


def _worker(site: Site, vehicles: Counter[tuple[str, str]], hop: Hop) -> tuple[str, int]:
    """Who does the hop's work, and how many pallets they carry at once."""
    if belt := site.conveyors.get(hop.carrier):
        return belt.name, belt.capacity
    if vendor := site.vendor_fleets.get(hop.carrier):
        return vendor.name, vendor.transports
    if fleet := site.fleets.get(hop.carrier):
        level = site.stations[hop.source].map or ""
        return f"{fleet.name} on {level}", vehicles[fleet.name, level] or len(fleet.vehicles)
    return hop.carrier, 1


def _gap_s(site: Site, lift: Lift, unloaded_at: str, loading_at: str) -> float:
    """An empty ride. Without one, the landing must first be emptied and filled again."""
    if unloaded_at != loading_at:
        return lift.ride_s(unloaded_at, loading_at)
    others = [name for name in site.stations[loading_at].carriers if name != lift.name]
    fleets = [site.fleets.get(name) or site.vendor_fleets.get(name) for name in others]
    return min((fleet.pick_s + fleet.drop_s if fleet else 0 for fleet in fleets), default=0)
