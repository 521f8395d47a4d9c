"""Follows the route on a real differential drive. It ticks only while the vehicle moves.

Speed comes from the measured position, not from the clock, so a drive that lags still stops on its node.
Steering is the route's own curvature plus a correction that is critically damped over distance, which makes
it the same at every speed, and nose or tail first.
"""

import asyncio
import math

from haulway.site.curves import angle_between
from haulway.vehicle.config import Motion
from haulway.vehicle.drive_gate import DriveGate
from haulway.vehicle.ports import STILL, Fault, Pose, Velocity
from haulway.vehicle.route import Piece, RouteNavigation

THERE_M = 0.002
THERE_RAD = 0.002
STEERING_M = (
    0.3  # an error shrinks by 1/e over this distance, or over twice the response time if that is longer
)
ASKEW_RAD = 0.6  # this far off its heading, steering would lead it off the lane
WINDUP_M_S = 0.3  # the command never runs further ahead of the measured speed
STALL_S = 5.0


class _LostError(Exception):
    pass


def toward(value: float, target: float, step: float) -> float:
    return min(max(target, value - step), value + step)


class PathFollower(RouteNavigation):
    def __init__(self, motion: Motion, wheels: DriveGate) -> None:
        super().__init__(motion)
        self._wheels = wheels
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        self._command = STILL
        self._moved_s = 0.0
        self._top_rad_s = math.radians(motion.turn_deg_s)
        self._turn_rad_s2 = math.radians(motion.turn_acceleration_deg_s2)

    @property
    def driving(self) -> bool:
        return self._timer is not None

    def locate(self) -> Pose | None:
        return self._wheels.locate()

    def velocity(self) -> Velocity:
        return self._wheels.velocity()

    def relocate(self, pose: Pose) -> None:
        self.forget()
        self._wheels.relocate(pose)

    def replan(self) -> None:
        if self._timer is None and self._goes():
            self._moved_s = self._loop.time()
            self._timer = self._loop.call_later(self.motion.control_period_s, self._tick)

    def _goes(self) -> bool:
        return bool(self.pieces) and not (self.held or self.abandoned) and self._wheels.enabled

    def _tick(self) -> None:
        pose, measured, now_s = self.locate(), self.velocity(), self._loop.time()
        finished: list[Piece] = []
        fault = None
        try:
            command = self._steer(pose, measured, finished) if pose and self._wheels.enabled else STILL
        except _LostError as error:
            command, fault = STILL, (Fault.NAVIGATION, str(error))
        if measured.moves or not command.moves:
            self._moved_s = now_s
        if pose is None and self._goes():
            fault = Fault.LOCALIZATION, "it lost its position on the way"
        elif now_s - self._moved_s > STALL_S:
            command, fault = STILL, (Fault.DRIVER, f"the wheels have not turned for {STALL_S:g} s")
        self._command = command if self._wheels.command(command) else STILL
        goes_on = self._command != STILL or measured.moves or (self._goes() and not fault)
        self._timer = self._loop.call_later(self.motion.control_period_s, self._tick) if goes_on else None
        if self.abandoned and not goes_on:
            self.forget()
        passed = [piece.ends for piece in finished if piece.ends]
        for stretch in passed:
            self.news.passed(stretch)
        if fault:
            self.news.failed(*fault)
        elif not (goes_on or passed):
            self.news.motion_changed()

    def _steer(self, pose: Pose, measured: Velocity, finished: list[Piece]) -> Velocity:
        while self.pieces:
            piece = self.pieces[0]
            if piece.length_m:
                command = self._along(piece, pose, measured)
            else:
                command = self._on_the_spot(piece, pose, measured) if piece.swing_rad else None
            if command is not None:
                return command
            finished.append(self.pieces.popleft())
        return STILL

    def _along(self, piece: Piece, pose: Pose, measured: Velocity) -> Velocity | None:
        """None once the chord is done."""
        motion, cos, sin = self.motion, math.cos(piece.direction), math.sin(piece.direction)
        dx, dy = pose.x - piece.x, pose.y - piece.y
        done_m, aside_m = dx * cos + dy * sin, dy * cos - dx * sin
        left_m = piece.length_m - done_m
        if max(abs(aside_m), -done_m) > motion.off_lane_m:
            raise _LostError(f"it is {max(abs(aside_m), -done_m):.2f} m off its lane")
        if self.rolls_on():
            if left_m <= 0:
                return None
        elif left_m < -motion.off_lane_m:
            raise _LostError(f"it is {-left_m:.2f} m past its stop")
        elif left_m <= THERE_M and not measured.moves and self._command == STILL:
            return None
        askew_rad = angle_between(pose.theta, piece.at(min(max(done_m, 0.0), piece.length_m))[2])
        if abs(askew_rad) > ASKEW_RAD:
            raise _LostError(f"it is {math.degrees(abs(askew_rad)):.0f} degrees askew of its lane")
        target = 0.0
        if self._goes() and (left_m > THERE_M or self.rolls_on()):
            target = min(piece.rate, self.speed_before(left_m, motion.response_s))
        speed = min(abs(self._command.forward_m_s), abs(measured.forward_m_s) + WINDUP_M_S)
        speed = toward(speed, target, motion.acceleration_m_s2 * motion.control_period_s)
        scale_m = max(STEERING_M, 2 * motion.response_s * speed)
        curvature = piece.swing_rad / piece.swing_m if done_m < piece.swing_m else 0.0
        turn_rad_s = speed * (curvature + 2 * askew_rad / scale_m - aside_m / scale_m**2)
        share = min(1.0, self._top_rad_s / abs(turn_rad_s)) if turn_rad_s else 1.0  # slower, on the same arc
        return Velocity(share * (-speed if piece.reverse else speed), share * turn_rad_s)

    def _on_the_spot(self, piece: Piece, pose: Pose, measured: Velocity) -> Velocity | None:
        halfway = piece.facing + piece.swing_rad / 2  # measured from here, half a turn has only one direction
        left_rad = piece.swing_rad / 2 - angle_between(halfway, pose.theta)
        target = 0.0
        if abs(left_rad) > THERE_RAD and self._goes():
            lag = self._turn_rad_s2 * self.motion.response_s
            braking = math.sqrt(lag * lag + 2 * self._turn_rad_s2 * abs(left_rad)) - lag
            target = math.copysign(min(piece.rate, braking), left_rad)
        elif abs(left_rad) <= THERE_RAD and not measured.moves and self._command == STILL:
            return None
        step = self._turn_rad_s2 * self.motion.control_period_s
        return Velocity(0.0, toward(self._command.turn_rad_s, target, step))
