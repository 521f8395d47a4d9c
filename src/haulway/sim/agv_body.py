"""A vehicle body that follows its route exactly. Motion is solved per piece, so a lane costs one timer."""

import asyncio
import math
from collections.abc import Callable

from haulway.site.curves import Point
from haulway.vehicle.config import Motion
from haulway.vehicle.ports import STILL, Pose, Velocity
from haulway.vehicle.route import MIN_CHORD_M, Piece, RouteNavigation

AT_REST_M_S = 1e-3
SAME_PLACE_M = 1e-9

PoseAt = Callable[[float], tuple[float, float, float]]  # from the loop's time to x, y and theta


class Run:
    """Part of one chord: change speed, cruise, brake. For a turn it is all cruise, in radians."""

    __slots__ = ("braking_s", "cruising_s", "distance", "duration_s", "first", "last", "peak", "rate")

    def __init__(self, distance: float, first: float, top: float, last: float, rate: float) -> None:
        reach = 2 * rate * distance
        forced = math.sqrt(max(first * first - reach, 0.0))
        last = max(min(last, top, math.sqrt(first * first + reach)), forced if forced > AT_REST_M_S else 0.0)
        peak = max(min(top, math.sqrt((first * first + last * last + reach) / 2)), last)
        self.distance, self.first, self.peak, self.last, self.rate = distance, first, peak, last, rate
        self.cruising_s = abs(peak - first) / rate
        brake_s = (peak - last) / rate
        cruise = distance - (first + peak) / 2 * self.cruising_s - (peak + last) / 2 * brake_s
        self.braking_s = self.cruising_s + (cruise / peak if cruise > 0 and peak else 0.0)
        self.duration_s = self.braking_s + brake_s

    def at(self, elapsed_s: float) -> tuple[float, float]:
        """Distance and speed."""
        if elapsed_s >= self.duration_s:
            return self.distance, self.last
        if elapsed_s <= 0:
            return 0.0, self.first
        if elapsed_s >= self.braking_s:
            left_s = self.duration_s - elapsed_s
            speed = self.last + self.rate * left_s
            return max(self.distance - (speed + self.last) / 2 * left_s, 0.0), speed
        ramp_s = elapsed_s if elapsed_s < self.cruising_s else self.cruising_s
        speed = self.first + math.copysign(self.rate * ramp_s, self.peak - self.first)
        return (self.first + speed) / 2 * ramp_s + speed * (elapsed_s - ramp_s), speed


class SimulatedBody(RouteNavigation):
    """It is the vehicle's `Navigation` and its `Power`. Losing power stops it dead."""

    def __init__(self, motion: Motion, pose: Pose) -> None:
        super().__init__(motion)
        # Told of each new motion, and whether it moves at all. The function holds until the next call.
        self.on_motion: Callable[[PoseAt, bool], object] | None = None
        self.watchers: list[Callable[[bool], object]] = []  # told when it starts and stops
        self._loop = asyncio.get_running_loop()
        self._pose = pose  # when the run began, or now if there is none
        self._done = 0.0  # of the first piece by then, in metres or radians
        self._run: Run | None = None
        self._began_s = 0.0
        self._completes = False  # the run reaches the end of the piece
        self._timer: asyncio.TimerHandle | None = None
        self._powered = self._stalled = self._moving = False

    @property
    def driving(self) -> bool:
        return self._run is not None

    def locate(self) -> Pose:
        if self._run is None or (elapsed_s := self._loop.time() - self._began_s) <= 0:
            return self._pose
        return self._place(self.pieces[0], self._done + self._run.at(elapsed_s)[0])

    def present_motion(self) -> PoseAt:
        run, began_s, done, rest = self._run, self._began_s, self._done, self._pose[:3]
        if run is None:
            return lambda _time_s: rest
        piece = self.pieces[0]

        def pose_at(time_s: float) -> tuple[float, float, float]:
            # On a busy machine the next piece is announced late. Until then the body rolls on.
            late_s = max(time_s - began_s - run.duration_s, 0.0) if piece.length_m else 0.0
            return piece.at(done + run.at(time_s - began_s)[0] + run.last * late_s)

        return pose_at

    def velocity(self) -> Velocity:
        if self._run is None:
            return STILL
        piece = self.pieces[0]
        distance, speed = self._run.at(self._loop.time() - self._began_s)
        if not piece.length_m and piece.swing_rad:
            return Velocity(0.0, math.copysign(speed, piece.swing_rad))
        turning = speed * piece.swing_rad / piece.swing_m if self._done + distance < piece.swing_m else 0.0
        return Velocity(-speed if piece.reverse else speed, turning)

    def relocate(self, pose: Pose) -> None:
        """Also how a person pushes the standing vehicle."""
        self.forget()
        self._pose = pose
        if self.on_motion:
            self.on_motion(self.present_motion(), False)

    def disable(self) -> None:
        self._powered = False
        self.replan()

    def enable(self) -> None:
        self._powered = True
        self.replan()

    def stall(self) -> None:
        """Something is in the way: it brakes, keeps its route, and reports no error."""
        self._stalled = True
        self.replan()

    def unstall(self) -> None:
        self._stalled = False
        self.replan()
        self.news.motion_changed()

    def forget(self) -> None:
        super().forget()
        self._done = 0.0

    def replan(self) -> None:
        now_s, speed = self._loop.time(), 0.0
        if self._run and self._timer:
            now_s = min(now_s, self._timer.when())  # a busy loop may be late; the body is not
            distance, speed = self._run.at(now_s - self._began_s)
            self._done += distance
            self._pose = self._place(self.pieces[0], self._done)
            self._timer.cancel()
        self._plan(now_s, speed)

    def _join(self, points: list[Point], curved: bool) -> list[Point]:
        """A route may begin a little ahead of a vehicle that has stopped short. A body cannot jump there."""
        onward, pose = super()._join(points, curved), self._pose
        dx, dy = self._x - pose.x, self._y - pose.y
        ahead_m = dx * math.cos(pose.theta) + dy * math.sin(pose.theta)
        if abs(ahead_m) > MIN_CHORD_M / 2:
            rate, way = self.motion.speed_m_s, (math.hypot(dx, dy), math.atan2(dy, dx))
            self.pieces.append(Piece(pose.x, pose.y, pose.theta, 0.0, rate, *way, reverse=ahead_m < 0))
        return onward

    def _place(self, piece: Piece, done: float) -> Pose:
        return Pose(*piece.at(done), self._pose.map_id)

    def _plan(self, now_s: float, speed: float) -> None:
        self._run = run = self._next_run(speed) if self.pieces and self._powered else None
        if run:
            self._began_s = now_s
            self._timer = self._loop.call_at(now_s + run.duration_s, self._run_ended)
        elif self.abandoned:
            self.forget()
        if self.on_motion and (run or self._moving):
            self.on_motion(self.present_motion(), run is not None)
        if self._moving != (run is not None):
            self._moving = not self._moving
            for watcher in self.watchers:
                watcher(self._moving)

    def _next_run(self, speed: float) -> Run | None:
        piece, rate = self.pieces[0], self.motion.acceleration_m_s2
        braking = self.held or self.abandoned or self._stalled
        self._completes = True
        if not piece.length_m and piece.swing_rad:
            left = max(abs(piece.swing_rad) - self._done, 0.0)
            return None if braking else Run(left, piece.rate, piece.rate, piece.rate, 1.0)
        left = max(piece.length_m - self._done, 0.0)
        if not braking:
            return Run(left, speed, min(piece.rate, self.speed_limit_m_s), self.speed_before(0.0), rate)
        if speed < AT_REST_M_S:
            return None
        brake_m = speed * speed / (2 * rate)
        self._completes = brake_m >= left - SAME_PLACE_M
        return Run(min(left, brake_m), speed, speed, 0.0, rate)

    def _run_ended(self) -> None:
        run, piece, timer = self._run, self.pieces[0], self._timer
        assert run and timer
        self._done += run.distance
        self._pose = self._place(piece, self._done)
        passed = None
        if self._completes:
            self._done, passed = 0.0, self.pieces.popleft().ends
        self._plan(timer.when(), 0.0 if piece.swing_rad and not piece.length_m else run.last)
        if passed:
            self.news.passed(passed)
        elif self._run is None:
            self.news.motion_changed()
