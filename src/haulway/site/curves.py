"""Curved lanes: NURBS as LIF and VDA 5050 write them, and the polyline by which they are driven.

The planner, the driving times and the vehicle all measure a curve here, so they agree on where it runs and
how long it is. It is plain Python, because the on-board controller should not have to import numpy.
"""

import math
from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, pairwise

import msgspec

Point = tuple[float, float]

MAX_DEGREE = 10
MAX_CONTROL_POINTS = 1000
CHORDS_PER_SPAN = 24  # a quarter circle in one span then turns under 4 degrees a chord
SAME_POINT_M = 1e-6
CORNER_RAD = math.radians(1)  # where lanes meet at a larger angle, a vehicle stops and turns
ALONG_RAD = 0.05  # an orientation this near to the lane's direction, or its opposite, is along it


class Nurbs(msgspec.Struct, frozen=True, cache_hash=True):
    """Raises ValueError, with the cause, if the numbers do not describe a curve."""

    degree: int
    knots: tuple[float, ...]
    points: tuple[tuple[float, float, float], ...]  # x, y, weight

    def __post_init__(self) -> None:
        count, degree = len(self.points), self.degree
        if not 1 <= degree <= MAX_DEGREE:
            raise ValueError(f"its degree is {degree}, and must be 1 to {MAX_DEGREE}")
        if not degree < count <= MAX_CONTROL_POINTS:
            raise ValueError(
                f"degree {degree} needs {degree + 1} to {MAX_CONTROL_POINTS} control points, not {count}"
            )
        if len(self.knots) != count + degree + 1:
            raise ValueError(f"it needs {count + degree + 1} knots, not {len(self.knots)}")
        if not all(abs(value) < 1e9 for row in (self.knots, *self.points) for value in row):
            raise ValueError("it holds a number that is out of range")
        if any(a > b for a, b in pairwise(self.knots)) or self.knots[count] - self.knots[degree] < 1e-9:
            raise ValueError("its knots must rise")
        if min(weight for _, _, weight in self.points) < 0:
            raise ValueError("it has a negative weight")
        try:
            self.path()
        except ZeroDivisionError:
            raise ValueError("its weights are zero along a part of it") from None

    def at(self, share: float) -> Point:
        """The point at `share` (0 to 1) of the knot range, by de Boor's algorithm."""
        degree, knots, count = self.degree, self.knots, len(self.points)
        u = knots[degree] + share * (knots[count] - knots[degree])
        span = min(max(bisect_right(knots, u) - 1, degree), count - 1)
        while knots[span] == knots[span + 1]:
            span -= 1
        rows = [(x * w, y * w, w) for x, y, w in self.points[span - degree : span + 1]]
        for level in range(1, degree + 1):
            for j in range(degree, level - 1, -1):
                low = knots[span - degree + j]
                mix = (u - low) / (knots[span + 1 + j - level] - low)
                (ax, ay, aw), (bx, by, bw) = rows[j - 1], rows[j]
                rows[j] = (ax + mix * (bx - ax), ay + mix * (by - ay), aw + mix * (bw - aw))
        x, y, weight = rows[degree]
        return x / weight, y / weight

    def path(self) -> "Polyline":
        return _flatten(self)


class Polyline:
    """A way through points, measured in metres from its start. It may have no length."""

    __slots__ = ("directions", "distances_m", "length_m", "points")

    def __init__(self, points: Sequence[Point]) -> None:
        self.points = [points[0]]
        for point in points[1:]:
            if math.dist(point, self.points[-1]) > SAME_POINT_M:
                self.points.append(point)
        chords = list(pairwise(self.points))
        self.distances_m = [0.0, *accumulate(math.dist(a, b) for a, b in chords)]  # to each point
        self.directions = [math.atan2(by - ay, bx - ax) for (ax, ay), (bx, by) in chords]  # of each chord
        self.length_m = self.distances_m[-1]

    def at(self, distance_m: float) -> tuple[float, float, float]:
        """x, y and the direction of travel, `distance_m` from the start."""
        if not self.directions:
            return *self.points[0], 0.0
        distance_m = min(max(distance_m, 0.0), self.length_m)
        chord = min(bisect_right(self.distances_m, distance_m), len(self.directions)) - 1
        (ax, ay), (bx, by) = self.points[chord : chord + 2]
        share = (distance_m - self.distances_m[chord]) / math.dist((ax, ay), (bx, by))
        return ax + share * (bx - ax), ay + share * (by - ay), self.directions[chord]


@lru_cache(maxsize=16384)
def _flatten(curve: Nurbs) -> Polyline:
    knots = sorted(set(curve.knots[curve.degree : len(curve.points) + 1]))
    first, width = knots[0], knots[-1] - knots[0]
    chords = 1 if curve.degree == 1 else CHORDS_PER_SPAN
    shares = [(a + (b - a) * i / chords - first) / width for a, b in pairwise(knots) for i in range(chords)]
    # A tiny chord at each end gives the true tangents, so a curve that meets a lane smoothly is no corner.
    shares[1:1] = [(shares[1] if len(shares) > 1 else 1.0) / 500] if chords > 1 else []
    shares += [1 - (1 - shares[-1]) / 500, 1.0] if chords > 1 else [1.0]
    return Polyline([curve.at(share) for share in shares])


def angle_between(start: float, end: float) -> float:
    """The shorter turn from one heading to another, in radians; counter-clockwise is positive."""
    return math.remainder(end - start, math.tau)
