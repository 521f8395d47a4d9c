"""Finds the stance of a vehicle from its pose. A pose that is no stance gets the vehicle's spare one.

The spare stance and its arcs take spots that exist already: for each shape that they overlap, one of that
shape's. That may hold a little more floor than is needed, and never less.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import shapely

from haulway.site.curves import CORNER_RAD
from haulway.site.moves import Floats
from haulway.site.room import CLEARANCE_M
from haulway.traffic import footprints
from haulway.traffic.arrays import AFTER, MIN_STEP_S, NEVER
from haulway.traffic.graph import SPARE_ARCS, Graph, Part
from haulway.traffic.plans import Plans
from haulway.traffic.ports import Pose

EXACT_M, EXACT_RAD = 0.05, 2 * CORNER_RAD  # the clearance covers this much
ON_NODE_M = 0.1
ON_LANE_M = 0.5
ALIGNED_RAD = math.radians(15)  # it steers this out, also where it may not turn
TURN_ON_LANE_S = 30  # the toll for turning between nodes, where only a person can have left it askew
HAND_DRIVEN_M = 0.5  # kept free around a vehicle that a person drives


class _Way(NamedTuple):
    """A spare arc. Its poses lead from the lane's point nearest to the vehicle to the end of the move."""

    move: int
    poses: Floats
    takes_s: float
    toll_s: float


class Placer:
    def __init__(self, graph: Graph, plans: Plans) -> None:
        self._graph, self._plans = graph, plans
        self._lines: dict[int, shapely.STRtree] = {}
        self._taken: dict[int, list[tuple[Any, list[int]]]] = {}  # by vehicle, its spare shapes
        self._room: dict[int, tuple[int, int]] = {}  # by vehicle, its part of the array of spots

    def locate(self, who: int, part: Part, pose: Pose, last_node: str | None) -> tuple[int, str]:
        """The stance, and why the vehicle cannot be steered from it, if so. Its plan must be empty."""
        graph = self._graph
        at = np.array([pose.x + graph.shift_m[pose.map], pose.y])
        nodes = part.moves.in_roadmap
        distance_m = np.hypot(*(graph.xy[nodes] - at).T)
        distance_m[[part.moves.number[last_node]] if last_node in part.moves.number else []] -= EXACT_M
        node = int(distance_m.argmin())
        away_m = math.dist(graph.xy[nodes[node]], at)
        stances = np.flatnonzero((part.moves.end == node) & np.isfinite(part.moves.arrive_s))
        if away_m <= EXACT_M and pose.theta is not None:
            swing = footprints.swings(part.heading[stances], np.array(pose.theta), part.period)
            if fitting := (part.first + stances[np.abs(swing) <= EXACT_RAD]).tolist():
                return max(fitting, key=lambda stance: np.ptp(graph.lanes.arcs[stance])), ""
        ways = [] if away_m <= ON_NODE_M else list(self._along(part, at, pose.theta))
        on_node = not ways and away_m <= ON_LANE_M
        if on_node:
            ways = list(self._onward(part, node, pose.theta))
        stance = self._occupy(
            who, part, at, pose.theta, sorted(ways, key=lambda way: way.toll_s)[:SPARE_ARCS]
        )
        if on_node:
            graph.lanes.node[stance] = nodes[node]
            graph.lanes.like[stance] = part.first + stances[0] if len(stances) else graph.first_spare
        return stance, "" if ways or on_node else f"is more than {ON_LANE_M} m from its lanes"

    def surround(self, who: int, part: Part, pose: Pose) -> int:
        """A stance that takes the room around a pose, and leads nowhere."""
        at = np.array([pose.x + self._graph.shift_m[pose.map], pose.y])
        return self._occupy(who, part, at, None, [], HAND_DRIVEN_M)

    def _onward(self, part: Part, node: int, theta: float | None) -> Iterator[_Way]:
        moves = part.moves
        for move in range(moves.first[node], moves.first[node + 1]):
            one, heading = (
                slice(move, move + 1),
                np.array([moves.heading_in[move] if theta is None else theta]),
            )
            turn_s = float(moves.turn_s(heading, moves.heading_in[one], moves.rotation_in[one])[0])
            if abs(footprints.swings(heading, moves.heading_in[one], part.period)[0]) < ALIGNED_RAD:
                turn_s = 0.0
            if turn_s < math.inf:
                yield _Way(move, self._graph.poses(part, move), turn_s + moves.drive_s[move], 0.0)

    def _along(self, part: Part, at: Floats, theta: float | None) -> Iterator[_Way]:
        graph, moves, point = self._graph, part.moves, shapely.Point(at)
        if part.first not in self._lines:
            ends = graph.xy[moves.in_roadmap[np.stack([moves.start, moves.end], axis=1)]]
            lines = np.asarray(shapely.linestrings(ends))
            for move in np.flatnonzero(~moves.plain).tolist():
                lines[move] = shapely.LineString(graph.poses(part, move)[:, :2])
            self._lines[part.first] = shapely.STRtree(lines)
        tree = self._lines[part.first]
        near = np.sort(tree.query(point, predicate="dwithin", distance=ON_LANE_M))
        distance_m = shapely.distance(tree.geometries[near], point)
        for move in near[distance_m <= distance_m.min(initial=math.inf) + EXACT_M].tolist():
            line, poses = tree.geometries[move], graph.poses(part, move)
            done_m = line.project(point)
            if ON_NODE_M / 2 < done_m < line.length - ON_NODE_M / 2:
                reached_m = np.cumsum(np.hypot(*np.diff(poses[:, :2], axis=0).T))
                ahead = poses[1:][reached_m > done_m]
                poses = np.vstack([[*line.interpolate(done_m).coords[0], ahead[0, 2]], ahead])
                swing = footprints.swings(np.array([theta or 0.0]), poses[:1, 2], part.period)[0]
                left_s = moves.drive_s[move] * (1 - done_m / line.length)
                yield _Way(move, poses, left_s, TURN_ON_LANE_S * (abs(swing) > ALIGNED_RAD))

    def _occupy(
        self, who: int, part: Part, at: Floats, theta: float | None, ways: list[_Way], more_m: float = 0.0
    ) -> int:
        graph, moves, lanes = self._graph, part.moves, self._graph.lanes
        stance, first_arc = graph.first_spare + who, graph.first_spare_arc + who * SPARE_ARCS
        self._taken = {
            other: shapes
            for other, shapes in self._taken.items()
            if other != who and self._plans.table[other, 0, AFTER] // 2 == graph.first_spare + other
        }
        here, spots, taken = np.array([[*at, theta or 0.0]]), dict[int, list[int]](), []
        for loaded in (False, True):
            # The pose is measured, so half the clearance will do. It then stays within the base that it had.
            halves = part.halves(loaded, CLEARANCE_M / 2 + more_m)
            body = footprints.turns(here, np.array([math.pi if theta is None else 0.0]), halves)[0]
            stand = spots[2 * stance + loaded] = self._spots(body, spots.get(2 * stance, []))
            taken.append((body, stand))
            for arc, way in enumerate(ways, first_arc):
                start = np.array([[*at, way.poses[0, 2]]])
                turn = footprints.turns(here, footprints.swings(here[:, 2], start[:, 2], part.period), halves)
                end = way.poses[-1:]
                settle = footprints.swings(end[:, 2], part.heading[way.move : way.move + 1], part.period)
                drive = footprints.sweep(np.vstack([start, way.poses]), halves)
                swept = shapely.union_all([body, drive, *turn, *footprints.turns(end, settle, halves)])
                known = stand + spots.get(2 * arc, []) + graph.spots_of(2 * (part.first + way.move) + loaded)
                spots[2 * arc + loaded] = self._spots(swept, known)
                taken.append((swept, spots[2 * arc + loaded]))
                lanes.target[arc] = part.first + way.move
                lanes.takes_s[arc] = max(way.takes_s + moves.ramp_s[way.move], MIN_STEP_S)
                lanes.toll_s[2 * arc + loaded] = way.toll_s if moves.admits[loaded][way.move] else NEVER
        self._taken[who] = taken
        lanes.arcs[stance] = first_arc, first_arc + len(ways)
        lanes.node[stance], lanes.like[stance] = len(graph.nodes), graph.first_spare
        self._store(who, spots)
        return stance

    def _spots(self, shape: Any, known: list[int]) -> list[int]:
        """Takes spots that others hold only where there is no other choice."""
        spots, floor = set(known), self._graph.floor
        spare = [
            theirs for taken in self._taken.values() for other, theirs in taken if shape.intersects(other)
        ]
        for choices in [*floor.choices(shape), *spare]:
            if choices and spots.isdisjoint(choices):
                spots.add(next((spot for spot in choices if not self._plans.holders(spot)), choices[0]))
        return sorted(spots)

    def _store(self, who: int, spots: dict[int, list[int]]) -> None:
        graph, size = self._graph, sum(map(len, spots.values()))
        first, room = self._room.get(who, (0, 0))
        if size > room:
            first, room = self._room[who] = len(graph.lanes.spots), 2 * size
            graph.lanes = graph.lanes._replace(spots=np.pad(graph.lanes.spots, (0, room)))
        for shape, own in spots.items():
            graph.lanes.span[shape] = first, first + len(own)
            graph.lanes.spots[first : first + len(own)] = own
            first += len(own)
