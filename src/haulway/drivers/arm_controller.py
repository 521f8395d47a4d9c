"""What every simulated arm controller does, whatever its protocol: a queue of moves, a servo mode, and stops.

Rules:
- It works out its motion in fixed steps, up to the loop's time, whenever `advance` is called. Call it first.
- Its stops are as unhelpful as real ones can be: they keep the queue, and the arm goes on with it once it may.
"""

import asyncio
import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]

QUEUE_LIMIT = 32
BRAKING_RAD_S2 = 10.0
SERVO_RAD_S2 = 20.0
SERVO_GAIN_PER_S = 40.0
CATCH_UP_LIMIT_S = 2.0  # more is skipped, so that a loop that was held up is not held up again


@dataclass
class Move:
    """Through evenly spaced points in joint space, from rest to rest. The rest is in fractions of the way."""

    points: Vector
    top_speed: float
    acceleration: float
    speed: float = 0.0
    done: float = 0.0

    def step(self, step_s: float) -> Vector:
        can_still_stop = math.sqrt(2 * self.acceleration * (1 - self.done))
        self.speed = min(self.speed + self.acceleration * step_s, self.top_speed, can_still_stop)
        self.done = min(1.0, self.done + self.speed * step_s)
        place = self.done * (len(self.points) - 1)
        index = min(int(place), len(self.points) - 2)
        point: Vector = self.points[index] + (place - index) * (self.points[index + 1] - self.points[index])
        return point


class ArmController:
    step_s = 0.005
    max_speed_rad_s = math.pi

    def __init__(self, joints_rad: Sequence[float]) -> None:
        self._loop = asyncio.get_running_loop()
        self._reached_s = self._loop.time()
        self.joints_rad: Vector = np.array(joints_rad, dtype=float)
        self.speeds_rad_s: Vector = np.zeros_like(self.joints_rad)
        self.moves: deque[Move] = deque()
        self.setpoint: Vector | None = None  # in servo mode
        self.powered = False
        self.stops: set[str] = set()  # "emergency_stop", "protective_stop", "fault"
        self.inputs, self.outputs = [False] * 8, [False] * 8
        self._braking = False

    @property
    def may_move(self) -> bool:
        return self.powered and not self.stops

    @property
    def has_work(self) -> bool:
        return bool(self.moves) or self.setpoint is not None

    @property
    def moving(self) -> bool:
        self.advance()
        return bool(self.speeds_rad_s.any())

    @property
    def last_target(self) -> Vector:
        """Where the next move will begin."""
        end: Vector = self.moves[-1].points[-1] if self.moves else self.joints_rad
        return end

    def move_joints(self, joints_rad: Sequence[float], speed_rad_s: float, rate_rad_s2: float) -> None:
        points = np.array([self.last_target, joints_rad])
        way_rad = max(float(np.abs(points[1] - points[0]).max()), 1e-9)
        self.moves.append(Move(points, speed_rad_s / way_rad, rate_rad_s2 / way_rad))

    def halt(self) -> None:
        """Brakes, and keeps the queue."""
        self._braking = True

    def clear(self) -> None:
        self.moves.clear()
        self.setpoint = None
        self.halt()

    def inhibit(self, stop: str, on: bool) -> None:
        self.advance()
        (self.stops.add if on else self.stops.discard)(stop)
        if on and stop != "protective_stop":
            self.powered = False

    def advance(self) -> None:
        now_s = self._loop.time()
        self._reached_s = max(self._reached_s, now_s - CATCH_UP_LIMIT_S)
        while self._reached_s + self.step_s <= now_s:
            if self._asleep():
                self._reached_s = now_s
            else:
                self._reached_s += self.step_s
                self._step()

    def _asleep(self) -> bool:
        return not (self._braking or self.speeds_rad_s.any() or (self.has_work and self.may_move))

    def _step(self) -> None:
        if self._braking or not (self.may_move and self.has_work):
            self._brake()
        elif self.setpoint is not None:
            self._follow(self.setpoint)
        else:
            joints_rad = self.moves[0].step(self.step_s)
            self.speeds_rad_s, self.joints_rad = (joints_rad - self.joints_rad) / self.step_s, joints_rad
            if self.moves[0].done == 1:
                self.moves.popleft()
                self.speeds_rad_s[:] = 0

    def _brake(self) -> None:
        fastest = float(np.abs(self.speeds_rad_s).max())
        self._braking = fastest > BRAKING_RAD_S2 * self.step_s
        self.speeds_rad_s *= 1 - BRAKING_RAD_S2 * self.step_s / fastest if self._braking else 0
        self.joints_rad = self.joints_rad + self.speeds_rad_s * self.step_s
        if self.moves and not self._braking:  # what is left of the move begins where the arm now stands
            move = self.moves[0]
            passed = min(int(move.done * (len(move.points) - 1)), len(move.points) - 2)
            move.points = np.vstack([self.joints_rad, move.points[passed + 1 :]])
            move.speed = move.done = 0.0

    def _follow(self, setpoint: Vector) -> None:
        off_rad = setpoint - self.joints_rad
        limit = np.minimum(self.max_speed_rad_s, np.sqrt(SERVO_RAD_S2 * np.abs(off_rad)))
        wanted = np.clip(off_rad * SERVO_GAIN_PER_S, -limit, limit)
        change = SERVO_RAD_S2 * self.step_s
        self.speeds_rad_s += np.clip(wanted - self.speeds_rad_s, -change, change)
        self.joints_rad = self.joints_rad + self.speeds_rad_s * self.step_s
