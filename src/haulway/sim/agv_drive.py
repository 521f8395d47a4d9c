"""A simulated differential drive, for the path follower and the handle to steer."""

import asyncio
import math

from haulway.vehicle.ports import STILL, Pose, Velocity

STEP_S = 0.02
SILENCE_S = 0.25  # like a real drive, it stops by itself when the commands do
AT_REST = 1e-4


class SimulatedDrive:
    """Its wheels take `lag_s` to follow a command, and it pulls to the left by `pull_rad_m`."""

    def __init__(self, pose: Pose, lag_s: float = 0.04, pull_rad_m: float = 0.0) -> None:
        self.enabled = False
        self.commanded = STILL
        self.localized = self.answers = True
        self.blocked = False
        self._lag_s, self._pull_rad_m = lag_s, pull_rad_m
        self._pose, self._velocity = pose, STILL
        self._loop = asyncio.get_running_loop()
        self._now_s = self._commanded_s = self._loop.time()

    def set_velocity(self, velocity: Velocity) -> None:
        self._catch_up()
        self.commanded, self._commanded_s = velocity, self._now_s

    def set_enabled(self, enabled: bool) -> None:
        self._catch_up()
        self.enabled = enabled
        if not enabled:
            self._velocity = STILL  # the brakes close

    def velocity(self) -> Velocity | None:
        self._catch_up()
        return self._velocity if self.answers else None

    def locate(self) -> Pose | None:
        self._catch_up()
        return self._pose if self.localized else None

    def relocate(self, pose: Pose) -> None:
        self._catch_up()
        self._pose, self.localized = pose, True

    def _catch_up(self) -> None:
        now_s = self._loop.time()
        while self._now_s < now_s:
            obeys = self.enabled and not self.blocked and self._now_s - self._commanded_s < SILENCE_S
            target = self.commanded if obeys else STILL
            if target == self._velocity == STILL:
                break
            step_s = min(STEP_S, now_s - self._now_s)
            self._step(target, step_s)
            self._now_s = min(self._now_s + STEP_S, now_s)
        self._now_s = now_s

    def _step(self, target: Velocity, step_s: float) -> None:
        share = 1 - math.exp(-step_s / self._lag_s)
        (forward, turn), (x, y, theta, map_id) = self._velocity, self._pose
        new = Velocity(forward + share * (target[0] - forward), turn + share * (target[1] - turn))
        self._velocity = STILL if target == STILL and abs(new[0]) + abs(new[1]) < AT_REST else new
        distance_m = (forward + new.forward_m_s) / 2 * step_s
        swing_rad = (turn + new.turn_rad_s) / 2 * step_s + self._pull_rad_m * distance_m
        heading = theta + swing_rad / 2
        x, y = x + distance_m * math.cos(heading), y + distance_m * math.sin(heading)
        self._pose = Pose(x, y, math.remainder(theta + swing_rad, math.tau), map_id)
