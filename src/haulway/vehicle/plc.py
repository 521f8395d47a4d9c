"""The on-board PLC as the controller sees it: one snapshot of inputs, and outputs set by name.

The defaults of `Signals` describe a PLC that does not answer, which stops the vehicle.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable
from enum import IntEnum, StrEnum

import msgspec


class SystemState(IntEnum):
    """What the PLC shows on its lamps and uses to choose its protective fields."""

    INIT = 0
    PAUSED = 1
    IDLE = 2
    PROCESSING = 3
    DOCKING = 4
    MAINTENANCE = 5
    MANUAL = 6
    OVERRIDE = 7
    CHARGING = 8
    ERROR = 9


class OperationState(IntEnum):
    NONE = 0
    MOVING = 1
    LIFTING = 2


class Signals(msgspec.Struct, frozen=True, kw_only=True):
    linked: bool = False
    switch_automatic: bool = False
    switch_manual: bool = False
    switch_service: bool = False
    emergency: bool = False
    bumper: bool = False
    front_field: bool = False
    back_field: bool = False
    front_tim_field: bool = False
    start_button: bool = False
    reset_button: bool = False
    stop_button: bool = False
    left_motor_ready: bool = False
    right_motor_ready: bool = False
    lift_motor_ready: bool = False
    lifted_up: bool = False
    lifted_down: bool = False
    lift_home: bool = False  # the turntable is at its zero
    has_load: bool = False
    charger_enabled: bool = False
    charging: bool = False
    muted_base: bool = False
    muted_load: bool = False
    safety_speed: int = 0  # 0 (very slow) to 4 (very fast)
    table_deg: int = 0
    battery_percent: int = 0


class Output(StrEnum):
    SYSTEM_STATE = "system_state"
    OPERATION_STATE = "operation_state"
    ASK_HANDLE_MODE = "ask_handle_mode"
    TABLE_TARGET_DEG = "table_target_deg"
    TURN_TABLE = "turn_table"
    ENABLE_CHARGER = "enable_charger"
    HORIZONTAL_LOAD = "horizontal_load"
    MUTE_BASE = "mute_base"
    MUTE_LOAD = "mute_load"
    LIFT_UP = "lift_up"
    LIFT_DOWN = "lift_down"


class Plc(ABC):
    """A driver calls `update` with each reading, and implements `set`."""

    def __init__(self) -> None:
        self.signals = Signals()
        self._watchers: list[Callable[[], object]] = []

    @abstractmethod
    def set(self, output: Output, value: int) -> None:
        """Returns at once. The last value is written as soon as the link allows."""

    def watch(self, changed: Callable[[], object]) -> None:
        self._watchers.append(changed)

    def unwatch(self, changed: Callable[[], object]) -> None:
        if changed in self._watchers:
            self._watchers.remove(changed)

    def update(self, signals: Signals) -> None:
        if signals != self.signals:
            self.signals = signals
            for changed in tuple(self._watchers):
                changed()

    async def until(self, condition: Callable[[Signals], bool]) -> None:
        """The caller's time-out bounds the wait."""
        changed = asyncio.Event()
        self.watch(changed.set)
        try:
            while not (self.signals.linked and condition(self.signals)):
                changed.clear()
                await changed.wait()
        finally:
            self.unwatch(changed.set)
