"""Driving by hand, from a radio handle that is read 20 times a second.

Rules:
- The handle never fires the statechart. It tells `Modes` what it wants, and drives only in the state that
  follows: Service, Remote_Override, or Manual by the switch. So every stop and fault overrides it.
- Its emergency stop halts the vehicle and keeps the mode. In automatic mode it is a stop like any other.
- If it loses its signal while a person has the vehicle, the vehicle stops until Start is pressed.
- After any interruption nothing moves until all keys have been let go once.
"""

import asyncio
import math
from collections.abc import Coroutine
from enum import StrEnum
from typing import Any, Protocol

import msgspec
import structlog

from haulway.site.sections import Section
from haulway.vehicle.config import HANDLE_PERIOD_S, Positive
from haulway.vehicle.controller import Controller
from haulway.vehicle.drive_gate import DriveGate
from haulway.vehicle.follower import toward
from haulway.vehicle.modes import BY_HAND, HandleMode
from haulway.vehicle.ports import STILL, HardwareError, Velocity
from haulway.vehicle.statechart import State

log = structlog.get_logger()

MODE_HOLD_S = 2.0
HANDLER_LIMIT_S = 60.0


class HandleState(StrEnum):
    INITIALIZATION = "Initialization"  # no receiver
    DISABLED = "Disabled"  # no signal
    SAFE_STOP = "SafeStop"
    ACTIVE = "Active"
    MAINTENANCE = "Maintenance"
    OVERRIDE = "Override"


class Reading(msgspec.Struct, frozen=True, kw_only=True):
    signal: bool = False
    emergency: bool = False
    mode_button: bool = False
    forward: bool = False
    backward: bool = False
    left: bool = False
    right: bool = False
    lift_up: bool = False
    lift_down: bool = False
    rotate_left: bool = False
    rotate_right: bool = False
    mode: int = HandleMode.DEFAULT
    speed_percent: int = 0

    @property
    def any_key(self) -> bool:
        driving = self.forward or self.backward or self.left or self.right
        return driving or self.lift_up or self.lift_down or self.rotate_left or self.rotate_right


class Handle(Protocol):
    def read(self) -> Reading | None:
        """None if there is no receiver."""

    def ask_for(self, mode: HandleMode) -> None:
        """The mode counts once a reading shows it."""


class HandleConfig(Section, frozen=True, kw_only=True):
    """Speeds with the dial at 100%."""

    speed_m_s: Positive = 0.3
    override_speed_m_s: Positive = 0.8
    turn_deg_s: Positive = 30


BY_STATE = {State.SERVICE: HandleState.MAINTENANCE, State.REMOTE_OVERRIDE: HandleState.OVERRIDE}
NEXT_MODE = {
    HandleState.ACTIVE: HandleMode.MAINTENANCE,
    HandleState.MAINTENANCE: HandleMode.OVERRIDE,
    HandleState.OVERRIDE: HandleMode.DEFAULT,
}
NO_SIGNAL = Reading()


class ManualControl:
    def __init__(self, vehicle: Controller, wheels: DriveGate, handle: Handle, config: HandleConfig) -> None:
        self.state = HandleState.INITIALIZATION
        self._vehicle, self._wheels, self._handle, self._config = vehicle, wheels, handle, config
        self._loop = asyncio.get_running_loop()
        self._before = NO_SIGNAL
        self._armed = False  # all keys were let go since the last interruption
        self._events_seen = 0
        self._command = STILL
        self._hold_ends_s: float | None = None
        self._lifting: asyncio.Task[None] | None = None
        self._turning: asyncio.Task[None] | None = None
        self._had_signal = False
        self._timer = self._loop.call_soon(self._tick)
        # Built before the controller starts, it hears the PLC first. So a vehicle whose PLC comes up with
        # the handle in use does not pass through automatic mode.
        vehicle.hardware.plc.watch(self._listen)
        self._listen()

    def close(self) -> None:
        self._timer.cancel()
        self._vehicle.hardware.plc.unwatch(self._listen)
        self._let_go()

    def _tick(self) -> None:
        self._timer = self._loop.call_later(HANDLE_PERIOD_S, self._tick)
        received = self._listen()
        reading = received if received and received.signal else NO_SIGNAL
        leaf = self._vehicle.chart.leaf
        if not reading.signal:
            self.state = HandleState.DISABLED if received else HandleState.INITIALIZATION
        elif reading.emergency:
            self.state = HandleState.SAFE_STOP
        else:
            self.state = BY_STATE.get(leaf, HandleState.ACTIVE)
        if leaf in BY_HAND:
            (self._wheels.disable if reading.emergency else self._wheels.enable)()
        self._mind_mode_button(reading)
        if self._may_drive(reading, leaf):
            self._drive(reading)
            self._work_handler(reading)
        else:
            self._let_go()
        self._before = reading

    def _listen(self) -> Reading | None:
        modes, received = self._vehicle.modes, self._handle.read()
        reading = received if received and received.signal else NO_SIGNAL
        lost, self._had_signal = self._had_signal and not reading.signal, reading.signal
        if lost and modes.by_hand:
            modes.stop("the radio handle lost its signal")
        # A mode that it does not know must not hand the vehicle back to fleet control.
        mode = HandleMode(reading.mode) if 0 <= reading.mode <= 2 else HandleMode.MAINTENANCE
        mode = modes.handle_mode if reading.emergency else mode
        if (mode, reading.emergency) != (modes.handle_mode, modes.handle_emergency):
            modes.handle_mode, modes.handle_emergency = mode, reading.emergency
            self._vehicle.review()
        return received

    def _mind_mode_button(self, reading: Reading) -> None:
        now_s = self._loop.time()
        if not reading.mode_button or self.state not in NEXT_MODE:
            self._hold_ends_s = None
        elif self._hold_ends_s is None:
            self._hold_ends_s = now_s + MODE_HOLD_S
        elif now_s >= self._hold_ends_s:
            self._hold_ends_s = math.inf  # one step for each press
            self._handle.ask_for(NEXT_MODE[self.state])

    def _may_drive(self, reading: Reading, leaf: State) -> bool:
        vehicle = self._vehicle
        interrupted, self._events_seen = vehicle.chart.fired != self._events_seen, vehicle.chart.fired
        busy = vehicle.hardware.navigation.driving or vehicle.jobs.unwinding
        if interrupted or busy or leaf not in BY_HAND or self.state not in NEXT_MODE:
            self._armed = False
        elif not reading.any_key:
            self._armed = True
        return self._armed

    def _drive(self, reading: Reading) -> None:
        config, motion = self._config, self._vehicle.config.motion
        dial = min(max(reading.speed_percent, 0), 100) / 100
        top_m_s = config.override_speed_m_s if self.state is HandleState.OVERRIDE else config.speed_m_s
        safe_m_s = motion.safety_speed_m_s(self._vehicle.hardware.plc.signals.safety_speed)
        forward_m_s = (reading.forward - reading.backward) * min(dial * top_m_s, safe_m_s, motion.speed_m_s)
        turn_rad_s = (
            (reading.left - reading.right) * dial * math.radians(min(config.turn_deg_s, motion.turn_deg_s))
        )
        command = Velocity(
            toward(self._command.forward_m_s, forward_m_s, motion.acceleration_m_s2 * HANDLE_PERIOD_S),
            toward(
                self._command.turn_rad_s,
                turn_rad_s,
                math.radians(motion.turn_acceleration_deg_s2) * HANDLE_PERIOD_S,
            ),
        )
        if command != STILL or self._command != STILL:
            self._command = command if self._wheels.command(command) else STILL

    def _work_handler(self, reading: Reading) -> None:
        """The lift runs while its key is held. A press of a rotate key turns the table by a quarter."""
        handler, before = self._vehicle.hardware.load_handler, self._before
        if handler is None:
            return
        if (reading.lift_up, reading.lift_down) != (before.lift_up, before.lift_down):
            if self._lifting:
                self._lifting.cancel()
            if reading.lift_up != reading.lift_down:
                self._lifting = self._begin(handler.lift(reading.lift_up))
        quarters = (reading.rotate_left > before.rotate_left) - (reading.rotate_right > before.rotate_right)
        if quarters and (self._turning is None or self._turning.done()):
            angle_rad = math.remainder(handler.table_rad + quarters * math.pi / 2, math.tau)
            self._turning = self._begin(handler.turn_table(angle_rad))

    def _begin(self, work: Coroutine[Any, Any, None]) -> "asyncio.Task[None]":
        task = self._loop.create_task(work)
        limit = self._loop.call_later(HANDLER_LIMIT_S, task.cancel)

        def ended(_: object) -> None:
            limit.cancel()
            try:
                if not task.cancelled():
                    task.result()
            except HardwareError as error:
                log.warning("the load handler did not follow the handle", cause=str(error))
            self._vehicle.settle()

        task.add_done_callback(ended)
        return task

    def _let_go(self) -> None:
        if self._command != STILL:
            self._command = STILL
            self._wheels.command(STILL)
        for task in (self._lifting, self._turning):
            if task:
                task.cancel()
        self._lifting = self._turning = None
