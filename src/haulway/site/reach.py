"""Where vehicles and pallets can get at all, however long it takes.

A vehicle's ground is the part of the roadmap in which it can drive from anywhere to anywhere, empty, under
all rules on facing and turning. Of several that it can get into, it is the one with the most stations. What
the ground leads on to is a trap, because there is no way back.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, connected_components

from haulway.site.model import Site
from haulway.site.moves import Indices, Moves


@dataclass
class Ground:
    fleet: str
    nodes: list[str]
    stations: list[str]
    vehicles: list[str] = field(default_factory=list)
    traps: set[str] = field(default_factory=set)  # nodes that it leads to, and never back from
    ramps: set[str] = field(
        default_factory=set
    )  # nodes on its vehicles' way into it, and their other choices


def graph_of(tails: Indices, heads: Indices, size: int) -> "csr_array[np.float64, tuple[int, int]]":
    return csr_array(
        (np.ones(len(tails)), (tails.astype(np.int32), heads.astype(np.int32))), shape=(size, size)
    )


def _reached(graph: "csr_array[np.float64, tuple[int, int]]", starts: list[int]) -> NDArray[np.bool_]:
    reached = np.zeros(graph.shape[0], dtype=bool)
    for start in starts:
        if not reached[start]:
            reached[breadth_first_order(graph, start, return_predecessors=False)] = True
    return reached


def _turns(moves: Moves, loaded: bool) -> tuple[Indices, Indices]:
    kept = moves.admits[loaded][moves.before] & moves.admits[loaded][moves.after]
    return moves.before[kept], moves.after[kept]


def grounds_of(site: Site, fleet: str) -> tuple[list[Ground], list[str]]:
    """The fleet's grounds that have vehicles, and the vehicles that can get into none."""
    moves = site.times.moves(fleet)
    graph = graph_of(*_turns(moves, False), len(moves.start))
    count, part = connected_components(graph, connection="strong")
    size = np.bincount(part, minlength=count)
    served = [name for name, station in site.stations.items() if fleet in station.carriers]
    stations, entries = moves.pair([site.docks(fleet, name) for name in served], moves.end)
    docked = np.unique(np.stack([part[entries], stations]), axis=1)  # pairs of a part and a station
    worth = np.where(size > 1, np.bincount(docked[0], minlength=count) * (len(part) + 1) + size, 0)

    def names(chosen: NDArray[np.bool_]) -> list[str]:
        return [moves.nodes[node] for node in np.unique(moves.end[chosen]).tolist()]

    grounds: dict[frozenset[str], Ground] = {}
    by_exits: dict[tuple[int, ...], Ground] = {}
    stranded = []
    for vehicle in site.fleets[fleet].vehicles:
        exits = _first_moves(moves, vehicle.start, vehicle.start_deg)
        key = tuple(np.unique(part[exits]).tolist())
        if key not in by_exits:
            reached = _reached(graph, exits)
            if not worth[part[reached]].any():
                stranded.append(vehicle.serial)
                continue
            best = part[reached][worth[part[reached]].argmax()]
            nodes = names(part == best)
            inside = frozenset(nodes)
            ground = Ground(fleet, nodes, [served[at] for at in docked[1][docked[0] == best].tolist()])
            ground = by_exits[key] = grounds.setdefault(inside, ground)
            ground.traps.update(set(names(_reached(graph, [int((part == best).argmax())]))) - inside)
            ground.ramps.update(set(names(reached)) - inside - ground.traps)
        by_exits[key].vehicles.append(vehicle.serial)
    return list(grounds.values()), stranded


def _first_moves(moves: Moves, start: str | None, start_deg: float | None) -> list[int]:
    if start is None:
        return []
    out = np.arange(*moves.first[moves.number[start] :][:2])
    turn_s = moves.turn_s(np.radians([start_deg or 0]), moves.heading_in[out], moves.rotation_in[out])
    return [int(move) for move in out[moves.admits[False][out] & np.isfinite(turn_s)]]


class PalletWays:
    """Which station can send a pallet to which, by any chain of carriers."""

    def __init__(self, site: Site, served: Mapping[str, list[str]]) -> None:
        """`served` lists, for each fleet on the roadmap, the stations that its vehicles can get to."""
        self.stations = list(site.stations)
        self.number = number = {name: at for at, name in enumerate(self.stations)}
        size = len(number)
        pairs = [(number[belt.source], number[belt.destination]) for belt in site.conveyors.values()]
        groups = [lift.stations for lift in site.lifts.values()]
        for vendor in site.vendor_fleets.values():
            maps = {name: site.stations[name].map for name in vendor.stations}
            for floor in dict.fromkeys(filter(None, maps.values())) or [None]:
                groups.append(tuple(name for name, its in maps.items() if its in (None, floor)))
        for group in groups:
            pairs += [arc for name in group for arc in ((number[name], size), (size, number[name]))]
            size += 1
        arcs = [np.array(pairs, dtype=np.intp).reshape(-1, 2).T]
        for fleet, names in served.items():
            moves, docks = site.times.moves(fleet), [site.docks(fleet, name) for name in names]
            station = np.array([number[name] for name in names], dtype=np.intp)
            arcs.append(np.stack(_turns(moves, True)) + size)
            for ends, step in ((moves.start, 1), (moves.end, -1)):
                which, move = moves.pair(docks, ends)
                arcs.append(np.stack([station[which], move + size])[::step, moves.admits[True][move]])
            size += len(moves.start)
        tails, heads = np.concatenate(arcs, axis=1)
        self._forward, self._backward = graph_of(tails, heads, size), graph_of(heads, tails, size)

    def groups(self) -> list[list[str]]:
        """Within a group, pallets can go from any station to any other. The largest comes first."""
        groups: dict[int, list[str]] = {}
        parts = connected_components(self._forward, connection="strong")[1].tolist()
        for name, part in zip(self.stations, parts, strict=False):
            groups.setdefault(part, []).append(name)
        return sorted(groups.values(), key=len, reverse=True)

    def pieces(self) -> list[int]:
        """For each station, a number that it shares with all that it is linked to in either direction."""
        return [
            int(each)
            for each in connected_components(self._forward, connection="weak")[1][: len(self.stations)]
        ]

    def linked(self, station: str, backward: bool = False) -> set[str]:
        """The stations that a pallet can go to from here or, backward, come from; and this one."""
        reached = _reached(self._backward if backward else self._forward, [self.number[station]])
        return {self.stations[at] for at in np.flatnonzero(reached[: len(self.stations)]).tolist()}
