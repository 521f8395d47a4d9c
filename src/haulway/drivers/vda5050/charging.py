"""Switches one vehicle's charger on while traffic wants it to charge, and off before it drives away."""

import asyncio
import math

from haulway.drivers.vda5050.channel import action_state
from haulway.drivers.vda5050.steering import Steering
from haulway.safety import Intent
from haulway.vda5050.model import ActionStatus, State

START_AGAIN_S = 40.0  # longer than a charger takes to start
STOP_AGAIN_S = 2.0
STOPS = 5  # then it gets its order anyway: some vehicles charge wherever they stand, and stop by themselves
STARTS_TO_ALARM = 3


class Charging:
    def __init__(self, steering: Steering, speed: float) -> None:
        self.starts = 0  # sent since current last flowed
        self._steering = steering
        self._speed = speed
        self._loop = asyncio.get_running_loop()
        self._start_id = ""
        self._started_s = self._stopped_s = -math.inf
        self._stops = 0

    @property
    def fails(self) -> bool:
        return self.starts >= STARTS_TO_ALARM

    def start(self, state: State) -> float:
        """Returns when to be called again at the latest."""
        self._stops = 0
        if state.battery.charging:
            self.starts = 0
            return math.inf
        if self._loop.time() >= self._started_s + START_AGAIN_S * self._speed:
            self.starts += self._send("startCharging")
            self._started_s = self._loop.time()
        return self._started_s + START_AGAIN_S * self._speed

    def stop(self, state: State, *, leaving: bool) -> float | None:
        """None once it may drive; else when to be called again at the latest."""
        if not self._start_id and not (leaving and state.battery.charging):
            self._stops = self._stops if state.battery.charging else 0
            return None
        start = action_state(state, self._start_id)
        failed = start is not None and start.action_status is ActionStatus.FAILED
        if (not state.battery.charging and (self._stops or failed)) or self._stops >= STOPS:
            self._start_id, self.starts, self._started_s = "", 0, -math.inf
            return None
        if self._loop.time() >= self._stopped_s + STOP_AGAIN_S * self._speed:
            self._stops += self._send("stopCharging")
            self._stopped_s = self._loop.time()
        return self._stopped_s + STOP_AGAIN_S * self._speed

    def _send(self, action_type: str) -> bool:
        channel = self._steering.channel
        action_id = channel.new_id()
        if self._steering.command(Intent.ACTUATE, lambda: channel.send_instant(action_type, action_id)):
            return False
        if action_type == "startCharging":
            self._start_id = action_id
        return True
