"""The floor that vehicles sweep, boiled down to spots: two shapes overlap exactly if they share a spot.

A spot is a point on the floor. Every node is one, and more are added inside overlaps until each overlapping
pair has one in common. All who cover a spot exclude each other, so it has a single queue.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack

from haulway.site.curves import CORNER_RAD, Polyline
from haulway.site.moves import Floats, Indices

Shapes = NDArray[Any]  # of shapely geometries
Halves = tuple[float, float]  # half the length and half the width, with the clearance

SWEEP_STEP_RAD = math.radians(7.5)  # a chord then cuts 0.2 % off the radius, far less than the clearance
SPOT_PITCH_M = 0.5
MAX_NEW_SPOTS = 20_000  # in one round
_CORNERS = np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)])


def corners(poses: Floats, halves: Halves) -> Floats:
    """From rows of x, y and heading to four points each."""
    along, across = (_CORNERS * halves).T
    x, y, cos, sin = poses[:, :1], poses[:, 1:2], np.cos(poses[:, 2:]), np.sin(poses[:, 2:])
    return np.stack([x + along * cos - across * sin, y + along * sin + across * cos], axis=-1)


def slides(starts: Floats, ends: Floats, halves: Halves) -> Shapes:
    """What a body covers from each start pose straight to its end pose."""
    points = np.concatenate([corners(starts, halves), corners(ends, halves)], axis=1)
    return np.asarray(shapely.convex_hull(shapely.linestrings(points)))


def sweep(poses: Floats, halves: Halves) -> Any:
    return shapely.union_all(slides(poses[:-1], poses[1:], halves))


def poses_along(path: Polyline, first: float, last: float, fixed: bool) -> Floats:
    """The poses of a vehicle that enters a path with the heading `first` and leaves it with `last`."""
    poses = [(*path.points[0], first)]
    for (start, end), direction in zip(pairwise(path.points), path.directions, strict=False):
        before = poses[-1][2]
        swing = 0.0 if fixed else math.remainder(direction + first - path.directions[0] - before, math.tau)
        count = math.ceil(abs(swing) / SWEEP_STEP_RAD)
        poses += [(*start, before + swing * (at + 1) / count) for at in range(count)]
        poses.append((*end, before + swing))
    return np.array([*poses, (*path.points[-1], last)])


def swings(start: Floats, end: Floats, period: float) -> Floats:
    """The shorter turn, signed. Where either way round is as short it is pi, which sweeps the whole circle."""
    swing = (end - start + period / 2) % period - period / 2
    swing[np.abs(swing) > period / 2 - CORNER_RAD] = math.pi
    return swing


def turns(poses: Floats, swing: Floats, halves: Halves) -> Shapes:
    """What a body covers while it turns on the spot."""
    shapes = np.empty(len(poses), dtype=object)
    kinds, kind = np.unique(np.stack([poses[:, 2], swing], axis=1).round(3), axis=0, return_inverse=True)
    order = np.argsort(kind.ravel(), kind="stable")
    groups = np.split(order, np.cumsum(np.bincount(kind.ravel()))[:-1])
    for (heading, angle), members in zip(kinds.tolist(), groups, strict=False):
        shapes[members] = shapely.polygons(_outline(heading, angle, halves) + poses[members, None, :2])
    return shapes


@lru_cache(maxsize=1024)
def _outline(heading: float, swing: float, halves: Halves) -> Floats:
    if abs(swing) > math.pi - CORNER_RAD:
        around = np.arange(0, math.tau, SWEEP_STEP_RAD)
        return np.asarray(np.stack([np.cos(around), np.sin(around)], axis=1) * math.hypot(*halves))
    poses = np.zeros((math.ceil(abs(swing) / SWEEP_STEP_RAD) + 2, 3))
    poses[:, 2] = np.linspace(heading, heading + swing, len(poses))
    return np.asarray(shapely.get_coordinates(sweep(poses, halves).simplify(0.002).exterior))


def incidence(rows: Indices, columns: NDArray[np.integer[Any]], shape: tuple[int, int]) -> Any:
    return csr_array((np.ones(len(rows), dtype=bool), (rows, columns)), shape=shape)


class Floor:
    """`cover` has a row for each shape and a column for each spot."""

    def __init__(self, shapes: Shapes, nodes: Floats) -> None:
        self._tree = shapely.STRtree(shapes)
        self.points: Shapes = np.asarray(shapely.points(nodes))
        self.cover = self._containing(self.points)
        one, other = self._tree.query(shapes)
        one, other = _apart(self.cover, one[one < other], other[one < other])
        meet = shapely.intersects(shapes[one], shapes[other])
        one, other = one[meet], other[meet]
        # A small overlap needs a spot of its own anyway, and that often serves larger ones too.
        area = shapely.area(shapes)
        order = np.argsort(area[one] + area[other], kind="stable")
        one, other = one[order], other[order]
        while len(one):
            chosen = np.sort(np.unique(one, return_index=True)[1])[:MAX_NEW_SPOTS]
            overlaps = shapely.intersection(shapes[one[chosen]], shapes[other[chosen]])
            overlaps = np.where(shapely.is_empty(overlaps), shapes[one[chosen]], overlaps)
            points = shapely.point_on_surface(overlaps)
            cells = shapely.get_coordinates(points) // SPOT_PITCH_M
            spread = np.unique(cells, axis=0, return_index=True)[1]
            chosen, points = chosen[spread], points[spread]
            # The pair itself is entered by force: rounding may put the point just outside a sliver.
            pairs = np.concatenate([one[chosen], other[chosen]]), np.tile(np.arange(len(chosen)), 2)
            new = self._containing(points) + incidence(*pairs, (len(shapes), len(chosen)))
            self.points = np.concatenate([self.points, points])
            self.cover = hstack([self.cover, new], format="csr")
            one, other = _apart(new, one, other)

    def _containing(self, points: Shapes) -> Any:
        spots, shapes = self._tree.query(points, predicate="intersects")
        return incidence(shapes, spots, (len(self._tree.geometries), len(points)))

    def choices(self, shape: Any) -> Sequence[list[int]]:
        """For a shape that was not foreseen: the spots of each that it overlaps, nearest first."""
        found = []
        for other in np.sort(self._tree.query(shape, predicate="intersects")).tolist():
            spots = self.cover.indices[self.cover.indptr[other] : self.cover.indptr[other + 1]]
            found.append(
                spots[np.argsort(shapely.distance(self.points[spots], shape), kind="stable")].tolist()
            )
        return sorted(found, key=len)


def _apart(cover: Any, one: Indices, other: Indices) -> tuple[Indices, Indices]:
    """The pairs that share no spot."""
    kept = np.diff(cover[one].multiply(cover[other]).tocsr().indptr) == 0
    return one[kept], other[kept]
