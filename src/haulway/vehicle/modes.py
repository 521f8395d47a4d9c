"""Who has the vehicle, and whether it may move at all: the top level of the statechart.

`review` derives that from the present inputs alone, so the backup monitor is the same code on a timer.
In order of rank: a fault, a stop, the radio handle, the mode switch.

- A stop latches. Only a press of Start that begins after all is clear releases it.
- A fault latches. Reset leaves it once its cause is gone, but starts nothing: Start must follow.
- A switch between two positions counts as manual.
"""

import asyncio
from collections.abc import Callable
from enum import IntEnum

from haulway.vehicle.plc import Signals
from haulway.vehicle.ports import Fault, Hardware
from haulway.vehicle.statechart import ENTER_MODE, Event, State, Statechart

PLC_START_S = 60.0
MOTOR_START_S = 3.0  # a motor takes a moment to be ready after a stop


class HandleMode(IntEnum):
    DEFAULT = 0
    MAINTENANCE = 1
    OVERRIDE = 2


HANDLE_CONTROL = {HandleMode.MAINTENANCE: State.SERVICE, HandleMode.OVERRIDE: State.REMOTE_OVERRIDE}
BY_HAND = (State.MANUAL, State.SERVICE, State.REMOTE_OVERRIDE)
HAZARDS = {
    "emergency": "the emergency stop is pressed",
    "bumper": "the bumper is touched",
    "front_field": "the front protective field is violated",
    "back_field": "the back protective field is violated",
    "front_tim_field": "the front scanner's protective field is violated",
    "stop_button": "the Stop button is pressed",
}


class Modes:
    def __init__(
        self, chart: Statechart, hardware: Hardware, empty_percent: float, changed: Callable[[], None]
    ) -> None:
        self.control = State.SYSTEM  # the mode that it is in, or would be in but for a stop or a fault
        self.hazards: list[str] = []
        self.stop_cause = ""  # why Start is needed
        self.faults: dict[Fault, str] = {}
        self.handle_mode = HandleMode.DEFAULT
        self.handle_emergency = False
        self.shut_down = False
        self.hibernating = False
        self.motors_ready = False
        self._chart, self._hardware, self._changed = chart, hardware, changed
        self._empty_percent = empty_percent
        self._before = Signals()
        self._was_clear = False
        self._patience: asyncio.TimerHandle | None = None

    @property
    def cause(self) -> str:
        """Of the fault or the stop, if there is one."""
        return "; ".join(self.faults.values()) or self.stop_cause

    @property
    def by_hand(self) -> bool:
        return self.control in BY_HAND

    def why_no_orders(self) -> str | None:
        """A stopped vehicle takes orders, and so does one that is driven by hand while it keeps an order."""
        if self.shut_down or self.control is State.SYSTEM:
            return "the vehicle is starting or shutting down"
        if self.faults:
            return f"the vehicle has a fault: {self.cause}"
        return None

    def stop(self, cause: str) -> None:
        self.stop_cause = self.stop_cause or cause
        self._changed()

    def fail(self, fault: Fault, cause: str) -> None:
        self.faults.setdefault(fault, cause)
        self._changed()

    def close(self) -> None:
        self.shut_down = True
        if self._patience:
            self._patience.cancel()

    def review(self) -> None:
        if self.shut_down:
            return
        signals, before = self._hardware.plc.signals, self._before
        self._before = signals
        if signals.linked:
            self._choose_control(signals)
        if self.control is not State.SYSTEM:
            self._note_stops(signals, before)
            self._note_faults(signals, before)
        self._enter_state()
        self._mind_slow_starters(signals)

    def _choose_control(self, signals: Signals) -> None:
        switch = State.AUTO if signals.switch_automatic else State.MANUAL
        self.control = HANDLE_CONTROL.get(
            self.handle_mode, State.SERVICE if signals.switch_service else switch
        )

    def _note_stops(self, signals: Signals, before: Signals) -> None:
        self.hazards = [cause for name, cause in HAZARDS.items() if getattr(signals, name)]
        if not signals.linked:
            self.hazards.append("the PLC does not answer")
        if self.handle_emergency and self.control is State.AUTO:
            self.hazards.append("the radio handle's emergency stop is pressed")
        if self.hazards:
            self.stop_cause = self.stop_cause or self.hazards[0]
        elif self._was_clear and signals.start_button and not before.start_button and not self.faults:
            self.stop_cause = ""
        self._was_clear = not self.hazards

    def _note_faults(self, signals: Signals, before: Signals) -> None:
        faults, automatic = self.faults, self.control is State.AUTO
        if faults:
            self.stop_cause = self.stop_cause or "it had a fault"
        if not signals.linked:
            return
        if signals.reset_button and before.linked and not before.reset_button:
            faults.clear()
        if signals.switch_automatic + signals.switch_manual + signals.switch_service > 1:
            faults.setdefault(Fault.SAFETY, "the mode switch shows two positions")
        if signals.lifted_up and signals.lifted_down:
            faults.setdefault(Fault.SAFETY, "the lift is both up and down")
        if automatic and before.lifted_up and signals.lifted_up and before.has_load and not signals.has_load:
            faults.setdefault(Fault.SHELF, "the load has gone from the raised lift")
        if automatic and not signals.charging and self._hardware.battery.percent() <= self._empty_percent:
            faults.setdefault(Fault.BATTERY, "the battery is empty")

    def _enter_state(self) -> None:
        chart = self._chart
        if self.faults:
            if chart.leaf is not State.FAULT:
                chart.fire(Event.ENTER_FAULT)
            return
        if chart.leaf is State.FAULT:
            chart.fire(Event.EXIT_FAULT)
        if self.control is State.SYSTEM:
            return
        if chart.leaf is State.INITIALIZING:
            chart.fire(Event.INITIALIZE_COMPLETED)
        if self.stop_cause:
            if chart.leaf is not State.STOP:
                chart.fire(Event.ENTER_STOP)
            return
        if chart.leaf is State.STOP:
            chart.fire(Event.RELEASE_STOP)
        if self.control not in chart.active:
            chart.fire(ENTER_MODE[self.control])

    def _mind_slow_starters(self, signals: Signals) -> None:
        self.motors_ready = signals.left_motor_ready and signals.right_motor_ready
        awaited = self._awaited()
        if awaited is None and self._patience:
            self._patience.cancel()
            self._patience = None
        elif awaited and self._patience is None:
            limit_s = PLC_START_S if awaited[0] is Fault.COMMUNICATION else MOTOR_START_S
            self._patience = asyncio.get_running_loop().call_later(limit_s, self._give_up)

    def _awaited(self) -> tuple[Fault, str] | None:
        leaf, signals = self._chart.leaf, self._hardware.plc.signals
        if leaf is State.INITIALIZING:
            return Fault.COMMUNICATION, "the PLC has not answered since the start"
        if leaf in (State.STOP, State.FAULT) or self.hibernating:
            return None  # the motors may be without power then
        if not self.motors_ready:
            return Fault.DRIVER, "a drive motor is not ready"
        if self._hardware.load_handler and not signals.lift_motor_ready and self.control is State.AUTO:
            return Fault.PERIPHERALS, "the lift motor is not ready"
        return None

    def _give_up(self) -> None:
        self._patience = None
        if awaited := self._awaited():
            self.fail(*awaited)
