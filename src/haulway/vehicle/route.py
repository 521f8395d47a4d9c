"""Cuts stretches into what a differential drive can do: chords, and turns on the spot.

The vehicle stops only where it must: to turn at a corner, to change between nose and tail first, and at the
end of the route. Everywhere else the speed at a joint is the highest from which all that follows can still be
kept to. The path follower and the simulated body both drive this route, so they stop at the same places.
"""

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise

from haulway.site.curves import Point, Polyline, angle_between
from haulway.vehicle.config import Motion
from haulway.vehicle.ports import NavigationNews, Pose, Stretch, Velocity

MIN_CHORD_M = 0.01
SMOOTH_BEND_RAD = 0.3  # between two chords of one curve; a sharper bend is a corner
SMOOTH_CHORD_M = 1.0  # a kink below the corner angle is steered out within this distance
EXACT_RAD = 1e-6


@dataclass(slots=True)
class Piece:
    """A chord. Without length it is a turn on the spot, and without swing too, a mark."""

    x: float
    y: float
    facing: float  # the vehicle's heading at its start
    swing_rad: float  # by how much that changes
    rate: float  # the highest speed, in m/s or, for a turn, rad/s
    length_m: float = 0.0
    direction: float = 0.0  # of travel
    swing_m: float = 0.0  # the swing is over after this distance
    reverse: bool = False
    rolling_start: bool = False  # it may be entered without stopping
    ends: Stretch | None = None

    def at(self, done: float) -> tuple[float, float, float]:
        """x, y and heading, after so many metres of a chord or radians of a turn."""
        if not self.length_m:
            return self.x, self.y, math.remainder(self.facing + math.copysign(done, self.swing_rad), math.tau)
        swung_rad = self.swing_rad * done / self.swing_m if done < self.swing_m else self.swing_rad
        return (
            self.x + done * math.cos(self.direction),
            self.y + done * math.sin(self.direction),
            math.remainder(self.facing + swung_rad, math.tau),
        )


def project(points: Sequence[Point], x: float, y: float) -> tuple[float, int, Point]:
    """The distance to a polyline, and the chord and point on it that are nearest."""
    best = math.dist(points[0], (x, y)), 0, points[0]
    for index, ((ax, ay), (bx, by)) in enumerate(pairwise(points)):
        dx, dy = bx - ax, by - ay
        share = min(1.0, max(0.0, ((x - ax) * dx + (y - ay) * dy) / (dx * dx + dy * dy or 1.0)))
        foot = ax + share * dx, ay + share * dy
        # On a tie the earlier chord wins, so that a loop is driven and not skipped.
        if (distance_m := math.dist(foot, (x, y))) < best[0] - MIN_CHORD_M * (index > 0):
            best = distance_m, index, foot
    return best


def _bends(points: list[Point], curve: Polyline) -> Iterator[tuple[Point, float, float]]:
    """Each chord's end, and the curve's tangents at the chord's start and end."""
    kept = [points[0]]
    for point in points[1:-1]:
        if min(math.dist(point, kept[-1]), math.dist(point, points[-1])) >= MIN_CHORD_M:
            kept.append(point)
    kept.append(points[-1])
    chords = [(math.atan2(b[1] - a[1], b[0] - a[0]), math.dist(a, b)) for a, b in pairwise(kept)]
    whole = points[0] == curve.points[0]
    padded = [(curve.directions[0] if whole else chords[0][0], 0.0), *chords, (curve.directions[-1], 0.0)]

    def tangent(own: tuple[float, float], other: tuple[float, float]) -> float:
        bend = angle_between(own[0], other[0])
        if abs(bend) > SMOOTH_BEND_RAD or max(own[1], other[1]) > 2 * SMOOTH_CHORD_M:
            return own[0]
        return own[0] + bend * own[1] / (own[1] + other[1] or 1.0)

    for end, before, chord, after in zip(kept[1:], padded, chords, padded[2:], strict=False):
        yield end, tangent(chord, before), tangent(chord, after)


class RouteNavigation(ABC):
    """The part of `Navigation` that does not depend on how the wheels are turned."""

    news: NavigationNews

    def __init__(self, motion: Motion) -> None:
        self.motion = motion
        self.pieces: deque[Piece] = deque()
        self.held = True
        self.abandoned = False
        self.speed_limit_m_s = motion.speed_m_s
        self._corner_rad = math.radians(motion.corner_deg)
        self._turn_rad_s = math.radians(motion.turn_deg_s)
        self._x = self._y = self._facing = 0.0  # at the end of the route

    @property
    @abstractmethod
    def driving(self) -> bool: ...

    @abstractmethod
    def locate(self) -> Pose | None: ...

    @abstractmethod
    def velocity(self) -> Velocity: ...

    @abstractmethod
    def replan(self) -> None:
        """The route, the hold or the speed limit changed."""

    def attach(self, news: NavigationNews) -> None:
        self.news = news

    def hold(self, held: bool) -> None:
        if held != self.held:
            self.held = held
            self.replan()

    def abandon(self) -> None:
        if self.driving:
            self.abandoned = True
            self.replan()
        else:
            self.forget()

    def forget(self) -> None:
        self.pieces.clear()
        self.abandoned = False

    def limit_speed(self, speed_m_s: float) -> None:
        if (limit := min(speed_m_s, self.motion.speed_m_s)) != self.speed_limit_m_s:
            self.speed_limit_m_s = limit
            self.replan()

    def extend(self, stretches: Sequence[Stretch]) -> None:
        for stretch in stretches:
            self._append(stretch)
        self.replan()

    def rolls_on(self) -> bool:
        """Whether the vehicle may still be moving at the end of the first piece."""
        for piece in islice(self.pieces, 1, None):
            if piece.length_m or not piece.rolling_start:
                return piece.rolling_start
        return False

    def speed_before(self, left_m: float, delay_s: float = 0.0) -> float:
        """The highest speed with `left_m` of the first piece to go, if braking takes `delay_s` to begin."""
        rate = self.motion.acceleration_m_s2
        speed, lag, room = self.speed_limit_m_s, rate * delay_s, 2 * rate * max(left_m, 0.0)
        for piece in islice(self.pieces, 1, None):
            if not piece.rolling_start or room >= speed * (speed + 2 * lag):
                break
            speed = min(speed, max(piece.rate, math.sqrt(lag * lag + piece.rate**2 + room) - lag))
            room += 2 * rate * piece.length_m
        return min(speed, math.sqrt(lag * lag + room) - lag)

    def _append(self, stretch: Stretch) -> None:
        count, curve, end = len(self.pieces), stretch.curve, (stretch.x, stretch.y)
        points = curve.points if curve else [stretch.start or end, end]
        if not count:
            points = self._join(points, curve is not None)
        if curve and len(points) > 1:
            if math.dist(points[0], (self._x, self._y)) > self.motion.on_lane_m:
                self._chord(stretch, points[0])
            reverse = stretch.reverse
            for point, first, last in _bends(points, curve):
                reverse = self._chord(stretch, point, (first, last), reverse)
        # A second node in the same place is no reason to shuffle about for a few centimetres.
        near_m = self.motion.on_lane_m if stretch.start == end else self.motion.arrival_m
        if math.dist(end, (self._x, self._y)) > near_m:
            self._chord(stretch, end)
        if stretch.theta is not None:
            self._turn(stretch, stretch.theta, stretch.theta_slack_rad or self._corner_rad)
        if len(self.pieces) == count:
            mark = Piece(self._x, self._y, self._facing, 0.0, self.motion.speed_m_s)
            if count:  # it may be passed in full drive, together with the node before
                before = self.pieces[-1]
                mark.reverse, mark.rolling_start = before.reverse, before.rolling_start or before.length_m > 0
            self.pieces.append(mark)
        self.pieces[-1].ends = stretch

    def _join(self, points: list[Point], curved: bool) -> list[Point]:
        """Starts the route at the vehicle, and returns what is left of the way."""
        pose = self.locate()
        assert pose is not None, "the controller gives no route to a vehicle that is not localized"
        self._x, self._y, self._facing = pose.x, pose.y, pose.theta
        distance_m, chord, foot = project(points, pose.x, pose.y)
        if curved and math.dist(points[0], pose[:2]) <= self.motion.arrival_m:
            return points
        if distance_m <= self.motion.on_lane_m and points[0] != points[-1]:
            self._x, self._y = foot
        return [foot, *points[chord + 1 :]]

    def _chord(
        self,
        stretch: Stretch,
        end: Point,
        tangents: tuple[float, float] | None = None,
        reverse: bool | None = None,
    ) -> bool | None:
        dx, dy = end[0] - self._x, end[1] - self._y
        direction, length_m = math.atan2(dy, dx), math.hypot(dx, dy)
        if length_m < MIN_CHORD_M / 2:
            return reverse
        first, last = tangents or (direction, direction)
        reverse = stretch.reverse if reverse is None else reverse
        if reverse is None:
            reverse = abs(angle_between(self._facing, first)) > math.pi / 2 + EXACT_RAD
        self._turn(stretch, first + math.pi * reverse, self._corner_rad)
        before = self.pieces[-1] if self.pieces else None
        rolling = (
            before is not None and before.reverse == reverse and (before.rolling_start or before.length_m > 0)
        )
        swing_rad = angle_between(self._facing, last + math.pi * reverse)
        swing_m = length_m if first != last else min(length_m, SMOOTH_CHORD_M)
        speed_m_s = min(stretch.speed_m_s, self.motion.speed_m_s)
        if abs(swing_rad) > EXACT_RAD:
            speed_m_s = min(speed_m_s, min(self._turn_rad_s, stretch.turn_rad_s) * swing_m / abs(swing_rad))
        self.pieces.append(
            Piece(
                self._x,
                self._y,
                self._facing,
                swing_rad,
                speed_m_s,
                length_m,
                direction,
                swing_m,
                reverse,
                rolling,
            )
        )
        self._x, self._y = end
        self._facing += swing_rad
        return reverse

    def _turn(self, stretch: Stretch, facing: float, slack_rad: float) -> None:
        swing_rad = angle_between(self._facing, facing)
        if abs(swing_rad) > slack_rad:
            rate = min(self._turn_rad_s, stretch.turn_rad_s)
            self.pieces.append(Piece(self._x, self._y, self._facing, swing_rad, rate))
            self._facing += swing_rad
