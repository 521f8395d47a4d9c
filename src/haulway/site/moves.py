"""The ways in which one fleet can move, as arrays: a graph whose vertices are moves and whose arcs are turns.

A move is an edge driven facing one way. A vehicle goes from one move straight into the next if neither its
heading nor its direction of travel changes; otherwise it stops, turns on the spot if both edges allow that,
and starts again. Each stop and each start costs half of speed / acceleration over driving at full speed. That
is exact wherever the vehicle reaches its speed, and a little long on a shorter run.

An order cannot tell a vehicle which way round to turn, so only the shorter way counts. An edge that allows
turning on it takes a vehicle with any heading.

Where no edge or node cares which end leads, nose first and tail first are one move, and a turn is at most a
quarter: that leaves a quarter of the arcs.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from haulway.site.curves import CORNER_RAD, SAME_POINT_M, Polyline, angle_between
from haulway.site.roadmap import Edge, EdgeUse, Roadmap
from haulway.site.sections import Fleet

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

CCW, CW, ON_THE_EDGE = 1, 2, 4
ROTATIONS = {"NONE": 0, "CCW": CCW, "CW": CW, "BOTH": CCW | CW}


class Moves:
    """Moves are sorted by their start node; those from node n are `first[n]` up to `first[n + 1]`."""

    def __init__(self, roadmap: Roadmap, fleet: Fleet) -> None:
        name = fleet.name
        self.fleet = fleet
        self.in_roadmap = np.flatnonzero([name in node.uses for node in roadmap.nodes.values()])
        self.nodes = [node.id for node in roadmap.nodes.values() if name in node.uses]
        self.number = {node: at for at, node in enumerate(self.nodes)}
        self.theta = np.array([roadmap.nodes[node].uses[name].theta for node in self.nodes], dtype=float)
        edges = [edge for node in self.nodes for edge in roadmap.leaving[node] if name in edge.uses]
        self.either_end = bool(np.isnan(self.theta).all()) and all(
            edge.uses[name].orientation is None for edge in edges
        )
        self.edges: list[Edge] = []  # by move
        table = np.array(self._rows(roadmap, edges), dtype=float).reshape(-1, 13).T
        self.plain = np.array([edge.uses[name].curve is None for edge in self.edges], dtype=bool)  # no curve
        self.start, self.end, self.rotation_in, self.rotation_out = table[:4].astype(np.intp)
        self.admits = {False: table[4] > 0, True: table[5] > 0}  # by load state
        turn_rad_s, speed, length, self.heading_in, self.heading_out, course_in, course_out = table[6:]
        self.drive_s = length / speed
        self.ramp_s = np.where(length > 0, speed / (2 * fleet.acceleration_m_s2), 0)
        self.first = np.searchsorted(self.start, np.arange(len(self.nodes) + 1))

        # Every pair of a move and one that starts where it ends.
        counts = np.diff(self.first)[self.end]
        a = np.repeat(np.arange(len(counts)), counts)
        b = np.arange(len(a)) - np.repeat(np.cumsum(counts) - counts - self.first[self.end], counts)
        rotations = np.where(
            self.rotation_in[b] & ON_THE_EDGE, CCW | CW, self.rotation_out[a] & self.rotation_in[b]
        )
        theta = self.theta[self.end[a]]
        between = np.where(np.isnan(theta), self.heading_out[a], theta)
        turn_s = self.turn_s(self.heading_out[a], between, rotations)
        turn_s += self.turn_s(between, self.heading_in[b], rotations)
        turn_s *= math.radians(fleet.turn_deg_s) / turn_rad_s[b]
        straight = (turn_s == 0) & (np.cos(course_out[a] - course_in[b]) > math.cos(CORNER_RAD))
        change_s = (speed[a] - speed[b]) ** 2 / (2 * fleet.acceleration_m_s2 * np.maximum(speed[a], speed[b]))
        link_s = np.where(straight, change_s, self.ramp_s[a] + turn_s + self.ramp_s[b])
        possible = np.isfinite(link_s)
        self.before, self.after, self.link_s = a[possible], b[possible], link_s[possible]

        # To set off, a vehicle turns from the best heading with which it may have come.
        entered = np.bincount(self.end, minlength=len(self.nodes)) > 0
        self.set_off_s = np.where(entered[self.start], np.inf, 0.0)
        onward_s = self.turn_s(between, self.heading_in[b], rotations)
        np.minimum.at(self.set_off_s, self.after, onward_s[possible])
        self.set_off_s += self.ramp_s
        theta = self.theta[self.end]
        final = np.where(np.isnan(theta), self.heading_out, theta)
        self.arrive_s = self.ramp_s + self.turn_s(self.heading_out, final, self.rotation_out)

    def turn_s(self, start: Floats, end: Floats, rotations: Indices) -> Floats:
        """On the spot, the shorter way round; inf if that is not allowed."""
        period = math.pi if self.either_end else math.tau
        left = (end - start) % period
        angle = np.minimum(
            np.where(rotations & CCW, left, np.inf), np.where(rotations & CW, period - left, np.inf)
        )
        angle[angle > math.pi + CORNER_RAD] = np.inf
        aligned = np.minimum(left, period - left) <= CORNER_RAD
        return np.where(aligned, 0.0, angle / math.radians(self.fleet.turn_deg_s))

    def pair(self, groups: Sequence[Sequence[str]], ends: Indices) -> tuple[Indices, Indices]:
        """For groups of nodes: each group's number beside each move whose `ends` lies in the group."""
        order = np.argsort(ends, kind="stable")
        first = np.searchsorted(ends[order], np.arange(len(self.nodes) + 1)).tolist()
        pairs = [
            (number, at)
            for number, group in enumerate(groups)
            for node in group
            for at in range(first[self.number[node]], first[self.number[node] + 1])
        ]
        numbers, places = np.array(pairs, dtype=np.intp).reshape(-1, 2).T
        return numbers, order[places]

    def _rows(self, roadmap: Roadmap, edges: Sequence[Edge]) -> list[tuple[float, ...]]:
        fleet, name, rows = self.fleet, self.fleet.name, []
        ways = 1 if self.either_end else 2
        rules: dict[int, tuple[float, ...]] = {}
        for edge in edges:
            use, start, end = edge.uses[name], roadmap.nodes[edge.start], roadmap.nodes[edge.end]
            if id(use) not in rules:
                rules[id(use)] = _rules(use, fleet)
            common = (self.number[edge.start], self.number[edge.end], *rules[id(use)])
            length = math.hypot(end.x - start.x, end.y - start.y)
            if use.curve is None and use.orientation_type == "TANGENTIAL" and length > SAME_POINT_M:
                course = math.atan2(
                    end.y - start.y, end.x - start.x
                )  # most edges, and much faster than a path
                for offset in use.offsets[:ways]:
                    rows.append((*common, length, course + offset, course + offset, course, course))
                    self.edges.append(edge)
                continue
            path = roadmap.path(edge, name)
            courses = path.directions or [math.nan]
            headings = roadmap.headings(edge, name)[:ways]
            for first, last in headings or _headings_around(roadmap, edge, name):
                self.edges.append(edge)
                rows.append(
                    (
                        *common[:-1],
                        _mean_speed_m_s(path, *common[-2:]),
                        path.length_m,
                        first,
                        last,
                        courses[0],
                        courses[-1],
                    )
                )
        return rows


def _rules(use: EdgeUse, fleet: Fleet) -> tuple[float, ...]:
    return (
        CCW | CW | ON_THE_EDGE if use.rotation_allowed else ROTATIONS[use.rotation_at_start],
        ROTATIONS[use.rotation_at_end],
        use.admits(False),
        use.admits(True, fleet.load_set),
        min(math.radians(fleet.turn_deg_s), use.max_rotation_rad_s or math.inf),
        min(fleet.speed_m_s, use.max_speed_m_s or math.inf),
    )


def _mean_speed_m_s(path: Polyline, turn_rad_s: float, speed_m_s: float) -> float:
    """In a tight bend the vehicle drives no faster than it can turn."""
    if len(path.directions) < 2:
        return speed_m_s
    bends = [0.0, *(abs(angle_between(a, b)) for a, b in pairwise(path.directions)), 0.0]
    chords = zip(pairwise(path.distances_m), pairwise(bends), strict=True)
    return path.length_m / sum(
        max((b - a) / speed_m_s, sum(bend) / 2 / turn_rad_s) for (a, b), bend in chords
    )


def _headings_around(roadmap: Roadmap, edge: Edge, fleet: str) -> list[tuple[float, float]]:
    """An edge without length is passed with any heading that a vehicle has before or after it."""
    before = [
        h for e in roadmap.entering[edge.start] if fleet in e.uses for _, h in roadmap.headings(e, fleet)
    ]
    after = [h for e in roadmap.leaving[edge.end] if fleet in e.uses for h, _ in roadmap.headings(e, fleet)]
    return [(heading, heading) for heading in list(dict.fromkeys([*before, *after]))[:8] or [0.0]]
