"""Builds the stances, arcs and spots of all fleets from the roadmap, once."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from scipy.sparse.csgraph import breadth_first_order, connected_components

from haulway.site.curves import CORNER_RAD
from haulway.site.model import Site
from haulway.site.moves import ON_THE_EDGE, Floats, Indices, Moves
from haulway.site.reach import graph_of
from haulway.site.room import CLEARANCE_M
from haulway.traffic import footprints
from haulway.traffic.arrays import MIN_STEP_S, NEVER, Lanes
from haulway.traffic.footprints import Floor, Halves, Shapes, incidence
from haulway.traffic.ports import Step

SPARE_ARCS = 12  # for each vehicle, to lead it out of a pose that is no stance
MAP_GAP_M = 10_000  # maps are laid side by side


@dataclass
class Part:
    """One fleet's share of the graph. Its stance `first + n` is the end of its move `n`."""

    moves: Moves
    first: int
    first_arc: int
    heading: Floats  # by move, once the vehicle has turned as the node demands

    @property
    def stances(self) -> slice:
        return slice(self.first, self.first + len(self.heading))

    @property
    def arcs(self) -> slice:
        return slice(self.first_arc, self.first_arc + len(self.moves.before))

    @property
    def period(self) -> float:
        return math.pi if self.moves.either_end else math.tau

    def halves(self, loaded: bool, clearance_m: float = CLEARANCE_M) -> Halves:
        length_m, width_m = self.moves.fleet.footprint_m(loaded)
        return length_m / 2 + clearance_m, width_m / 2 + clearance_m


class Graph:
    """After the fleets' stances come a spare one for each vehicle; after their arcs, its spare arcs."""

    def __init__(self, site: Site) -> None:
        self.site = site
        nodes = site.roadmap.nodes.values()
        self.nodes = list(site.roadmap.nodes)
        self.number = {node: at for at, node in enumerate(self.nodes)}
        width_m = max((abs(node.x) for node in nodes), default=0) * 2 + MAP_GAP_M
        self.shift_m = {name: at * width_m for at, name in enumerate(site.maps)}
        self.xy = np.array([(node.x + self.shift_m[node.map], node.y) for node in nodes]).reshape(-1, 2)
        all_moves = [site.times.moves(name) for name, fleet in site.fleets.items() if fleet.vehicles]
        self.first_spare = sum(len(moves.start) for moves in all_moves)
        self.nowhere = self.first_spare + len(
            site.vehicles
        )  # the stance of a vehicle that is not on the floor
        self.stance_count = self.nowhere + 1
        self.parts: dict[str, Part] = {}
        first, self.first_spare_arc = 0, self.stance_count
        for moves in all_moves:
            theta = moves.theta[moves.end]
            heading = np.where(np.isnan(theta), moves.heading_out, theta)
            self.parts[moves.fleet.name] = Part(moves, first, self.first_spare_arc, heading)
            first, self.first_spare_arc = first + len(heading), self.first_spare_arc + len(moves.before)
        self.edges = [
            edge for moves in all_moves for edge in moves.edges
        ]  # by stance, the one that led there
        self._shapes: list[Shapes] = [np.empty(0, dtype=object)]
        self._shape_count = 0
        self._turning: list[Indices] = []  # pairs of a stance's shape and a turn that it may need to get away
        self._steps: dict[int, Step] = {}
        self.lanes = self._lanes()

    def spots_of(self, shape: int) -> list[int]:
        first, end = self.lanes.span[shape]
        spots: list[int] = self.lanes.spots[first:end].tolist()
        return spots

    def elbow_of(self, shape: int) -> list[int]:
        first, end = self.lanes.elbow[shape]
        spots: list[int] = self.lanes.spots[first:end].tolist()
        return spots

    def step_to(self, stance: int) -> Step:
        if (step := self._steps.get(stance)) is None:
            part, edge = self.part_of(stance), self.edges[stance]
            orientation = None
            if not part.moves.either_end and edge.uses[part.moves.fleet.name].orientation is None:
                path = self.site.roadmap.path(edge, part.moves.fleet.name)
                for course in path.directions[:1]:
                    backward = math.cos(part.moves.heading_in[stance - part.first] - course) < 0
                    orientation = math.pi * backward
            step = self._steps[stance] = Step(edge.end, edge.id, orientation)
        return step

    def part_of(self, stance: int) -> Part:
        return next(part for part in self.parts.values() if stance < part.stances.stop)

    def touching(self, spots: Any) -> Any:
        """By shape, whether it covers one of the spots."""
        chosen = np.zeros(self.cover.shape[1], dtype=bool)
        chosen[spots] = True
        return self.cover @ chosen

    def _lanes(self) -> Lanes:
        stances, arcs = self.stance_count, self.first_spare_arc + SPARE_ARCS * len(self.site.vehicles)
        lanes = Lanes(
            arcs=np.zeros((stances, 2), dtype=np.int32),
            node=np.full(stances, len(self.nodes), dtype=np.int32),
            like=np.minimum(np.arange(stances), self.first_spare).astype(np.int32),
            spin_s=np.full(stances, NEVER),
            target=np.minimum(np.arange(arcs), stances - 1).astype(np.int32),
            takes_s=np.zeros(arcs),
            start_s=np.zeros(arcs),
            lane=np.zeros(arcs, dtype=np.int32),
            toll_s=np.zeros(2 * arcs),
            span=np.zeros((2 * arcs, 2), dtype=np.int32),
            elbow=np.zeros((2 * stances, 2), dtype=np.int32),
            spots=np.zeros(0, dtype=np.int32),
        )
        self.source = lanes.target.copy()  # by arc
        self.sound = np.ones(2 * self.first_spare, dtype=bool)  # by stance and load: it can drive on for ever
        made_of = [pair for part in self.parts.values() for pair in self._add(lanes, part)]
        ends = lanes.node[self.source].astype(np.int64), lanes.node[lanes.target].astype(np.int64)
        pairs = np.where(
            ends[0] == ends[1], -1, np.minimum(*ends) * (len(self.nodes) + 1) + np.maximum(*ends)
        )
        lanes.lane[:] = 2 * np.unique(pairs, return_inverse=True)[1] + (ends[0] > ends[1])

        self.floor = Floor(np.concatenate(self._shapes), self.xy)
        rows, columns = np.concatenate([np.zeros((2, 0), dtype=np.intp), *made_of], axis=1)
        cover = incidence(rows, columns, (2 * arcs, self._shape_count)) @ self.floor.cover
        cover.sort_indices()
        self.cover = cover  # by shape and spot; without the spare ones
        lanes.span[:] = np.stack([cover.indptr[:-1], cover.indptr[1:]], axis=1)
        for part in self.parts.values():
            self._find_spins(lanes, part, cover)
        elbow = self._elbow_room(lanes, cover)
        lanes.elbow[:] = cover.nnz + np.stack([elbow.indptr[:-1], elbow.indptr[1:]], axis=1)
        return lanes._replace(spots=np.concatenate([cover.indices, elbow.indices]).astype(np.int32))

    def _elbow_room(self, lanes: Lanes, cover: Any) -> Any:
        """Two that rest too close to turn, and cannot back away, would stand there for good."""
        size = 2 * self.stance_count
        rows, columns = np.concatenate([np.zeros((2, 0), dtype=np.intp), *self._turning], axis=1)
        turning = incidence(rows, columns, (size, self._shape_count)) @ self.floor.cover
        static = np.arange(2 * self.first_spare)
        nodes = incidence(static, lanes.node[static // 2], turning.shape)  # nodes are the first spots
        return turning + (cover[:size] @ turning.T) @ nodes

    def _add(self, lanes: Lanes, part: Part) -> list[Indices]:
        """Returns pairs of a shape's number and an outline that it includes."""
        moves, own = part.moves, np.arange(len(part.heading))
        before, after = moves.before, moves.after
        lanes.arcs[part.stances] = part.first_arc + np.searchsorted(before, np.stack([own, own + 1], axis=1))
        lanes.node[part.stances] = moves.in_roadmap[moves.end]
        self.source[part.arcs], lanes.target[part.arcs] = part.first + before, part.first + after
        lanes.takes_s[part.arcs] = np.maximum(moves.link_s + moves.drive_s[after], MIN_STEP_S)
        rolling = moves.link_s < moves.ramp_s[before] + moves.ramp_s[after]
        lanes.start_s[part.arcs] = np.where(rolling, moves.ramp_s[after], 0)
        worth = self._worth(part, False)
        stays, arcs = part.first + own, np.arange(part.arcs.start, part.arcs.stop)
        pairs, outlines = [], self._outlines(part, part.halves(False))
        # If every move can be undone by driving straight back, no arrangement is final.
        back = (moves.end[after] == moves.start[before]) & (outlines[0][1] < 0) & (outlines[0][3] < 0)
        back &= moves.admits[True][after] & moves.admits[False][after]
        reversible = len(np.unique(before[back])) == len(own)
        for loaded in (False, True):
            barred = ~moves.admits[loaded][after] | (worth[after] < worth[before])  # the latter is a trap
            lanes.toll_s[2 * arcs[barred] + loaded] = NEVER
            self.sound[2 * stays + loaded] = (self._worth(part, True) if loaded else worth) > 0
            if loaded and part.halves(True) != part.halves(False):
                outlines += self._outlines(part, part.halves(True))
            for stand, *passing in outlines:
                pairs.append(np.stack([2 * stays + loaded, stand]))
                if not reversible:
                    self._turning.append(
                        np.stack([2 * stays[before] + loaded, passing[0]])[:, passing[0] >= 0]
                    )
                for outline in (stand[before], stand[after], *passing):
                    pairs.append(np.stack([2 * arcs + loaded, outline])[:, outline >= 0])
        return pairs

    def _outlines(self, part: Part, halves: Halves) -> list[tuple[Indices, ...]]:
        """The outline of each stance, then those of each arc, in which -1 is none."""
        moves, before, after = part.moves, part.moves.before, part.moves.after
        starts = np.column_stack([self.xy[moves.in_roadmap[moves.start]], moves.heading_in])
        ends = np.column_stack([self.xy[moves.in_roadmap[moves.end]], moves.heading_out])
        stands = np.column_stack([ends[:, :2], part.heading])
        drive = self._slides(starts, ends, halves, moves.plain)
        for move in np.flatnonzero(~moves.plain).tolist():
            drive[move] = self._keep(np.array([self.driven(part, move, halves)]))[0]
        settle = self._turns(ends, footprints.swings(moves.heading_out, part.heading, part.period), halves)
        swing = footprints.swings(part.heading[before], moves.heading_in[after], part.period)
        # Where the layout lets a vehicle turn only on the edge, it may do so anywhere along it.
        on_edge = (moves.rotation_in[after] & ON_THE_EDGE > 0) & (moves.rotation_out[before] == 0)
        wide = np.full(len(after), -1)
        for link in np.flatnonzero(on_edge & (np.abs(swing) > CORNER_RAD)).tolist():
            line = shapely.linestrings(self.poses(part, after[link])[:, :2])
            wide[link] = self._keep(np.array([shapely.buffer(line, math.hypot(*halves))]))[0]
        stand = self._slides(stands, stands, halves, np.ones(len(stands), dtype=bool))
        return [(stand, self._turns(stands[before], swing, halves), drive[after], settle[after], wide)]

    def poses(self, part: Part, move: int) -> Floats:
        moves, roadmap = part.moves, self.site.roadmap
        edge, fleet = moves.edges[move], moves.fleet.name
        use = edge.uses[fleet]
        fixed = use.orientation is not None and use.orientation_type == "GLOBAL"
        headings = moves.heading_in[move], moves.heading_out[move]
        poses = footprints.poses_along(roadmap.path(edge, fleet), *headings, fixed)
        poses[:, 0] += self.shift_m[roadmap.nodes[edge.start].map]
        return poses

    def driven(self, part: Part, move: int, halves: Halves) -> Any:
        return footprints.sweep(self.poses(part, move), halves)

    def _slides(self, starts: Floats, ends: Floats, halves: Halves, wanted: Any) -> Indices:
        # Driving there and driving back cover the same floor.
        keys = np.column_stack(
            [starts[:, :2] + ends[:, :2], np.abs(starts - ends)[:, :2], ends[:, 2] % math.pi]
        )
        keys = np.column_stack([keys, np.sign(np.prod((starts - ends)[:, :2], axis=1))])
        keys[:, 4] = keys[:, 4].round(3) % round(math.pi, 3)
        _, one, kind = np.unique(keys[wanted].round(3), axis=0, return_index=True, return_inverse=True)
        numbers = np.full(len(starts), -1)
        shapes = footprints.slides(starts[wanted][one], ends[wanted][one], halves)
        numbers[wanted] = self._keep(shapes)[kind.ravel()]
        return numbers

    def _turns(self, poses: Floats, swing: Floats, halves: Halves) -> Indices:
        wanted = np.abs(swing) > CORNER_RAD
        first = np.where(swing == math.pi, 0, np.minimum(poses[:, 2], poses[:, 2] + swing) % math.pi)
        keys = np.column_stack([poses[:, :2], first, np.abs(swing)])[wanted]
        kinds, kind = np.unique(keys.round(3), axis=0, return_inverse=True)
        numbers = np.full(len(poses), -1)
        numbers[wanted] = self._keep(footprints.turns(kinds[:, :3], kinds[:, 3], halves))[kind.ravel()]
        return numbers

    def _keep(self, shapes: Shapes) -> Indices:
        self._shapes.append(shapes)
        self._shape_count += len(shapes)
        return np.arange(self._shape_count - len(shapes), self._shape_count)

    def _worth(self, part: Part, loaded: bool) -> Indices:
        """By move, the rank of the best ground that it leads to, as `haulway check` ranks them; 0 for none."""
        moves, fleet, count = part.moves, part.moves.fleet.name, len(part.heading)
        kept = moves.admits[loaded][moves.after]
        backward = graph_of(moves.after[kept], moves.before[kept], count)
        pieces, piece = connected_components(backward, connection="strong")
        size = np.bincount(piece, minlength=pieces)
        served = [name for name, station in self.site.stations.items() if fleet in station.carriers]
        stations, entries = moves.pair([self.site.docks(fleet, name) for name in served], moves.end)
        docked = np.unique(np.stack([piece[entries], stations]), axis=1)[0]
        rank = np.where(size > 1, np.bincount(docked, minlength=pieces) * (count + 1) + size, 0)
        worth = np.zeros(count, dtype=np.intp)
        for ground in np.argsort(rank, kind="stable")[np.count_nonzero(rank == 0) :].tolist():
            start = int((piece == ground).argmax())
            worth[breadth_first_order(backward, start, return_predecessors=False)] = rank[ground]
        return worth

    def _find_spins(self, lanes: Lanes, part: Part, cover: Any) -> None:
        """On a node where every stance covers the same spots and leads everywhere, only time tells them apart."""
        moves, node = part.moves, lanes.node[part.stances]
        if not len(moves.before):
            return
        stays, arcs = np.arange(part.first, part.stances.stop), np.arange(part.arcs.start, part.arcs.stop)
        one_stay, one_arc = np.zeros(len(self.nodes), dtype=np.intp), np.zeros(len(stays), dtype=np.intp)
        one_stay[node], one_arc[moves.after] = stays, arcs
        odd = np.zeros(len(self.nodes), dtype=bool)
        odd[node[np.diff(lanes.arcs[part.stances]).ravel() != np.diff(moves.first)[moves.end]]] = True
        each, peer = np.concatenate([stays, arcs]), np.concatenate([one_stay[node], one_arc[moves.after]])
        for loaded in (0, 1):
            differs = np.diff((cover[2 * each + loaded] != cover[2 * peer + loaded]).indptr) > 0
            differs |= lanes.toll_s[2 * each + loaded] != lanes.toll_s[2 * peer + loaded]
            odd[lanes.node[self.source[each[differs]]]] = True
        spin_s = np.zeros(len(self.nodes))
        np.maximum.at(spin_s, node[moves.before], moves.link_s)
        lanes.spin_s[part.stances] = np.where(odd[node], NEVER, spin_s[node])
