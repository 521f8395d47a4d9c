"""A servo drive with the state machine of CiA 402, and a load with inertia and friction."""

import math
from collections.abc import Callable

from haulway.cell.ports import CyclicMode, DriveState, Motor, MotorState
from haulway.errors import RefusedError
from haulway.safety import Permit, Reason
from haulway.sim.cell.machine import Axis, Fault, Machine
from haulway.site.sections import Name, Section, Size

RAMP_RAD_S2, QUICK_STOP_RAD_S2, COAST_RAD_S2 = 200.0, 400.0, 50.0
INERTIA_KG_M2 = 0.004

_S = DriveState
_TO_ENABLE = {
    _S.SWITCH_ON_DISABLED: _S.READY_TO_SWITCH_ON,
    _S.READY_TO_SWITCH_ON: _S.SWITCHED_ON,
    _S.SWITCHED_ON: _S.OPERATION_ENABLED,
}
_ON_QUICK_STOP = {
    _S.READY_TO_SWITCH_ON: _S.SWITCH_ON_DISABLED,
    _S.SWITCHED_ON: _S.SWITCH_ON_DISABLED,
    _S.OPERATION_ENABLED: _S.QUICK_STOP_ACTIVE,
}
_AT_REST = {_S.QUICK_STOP_ACTIVE: _S.SWITCH_ON_DISABLED, _S.FAULT_REACTION_ACTIVE: _S.FAULT}


class MotorOptions(Section, frozen=True, kw_only=True):
    bus: Name | None = None  # drives on one bus act on their setpoints together
    max_speed_rad_s: Size = 100.0


class Bus:
    def __init__(self) -> None:
        self.motors: list[SimulatedMotor] = []

    def sync(self) -> None:
        for motor in self.motors:
            motor.follow()


class SimulatedMotor(Machine[MotorState], Motor):
    cyclic_modes = tuple(CyclicMode)

    def __init__(self, options: MotorOptions, bus: Bus | None = None) -> None:
        super().__init__()
        self.max_speed_rad_s = options.max_speed_rad_s
        self.shaft = Axis(RAMP_RAD_S2)
        self.axes = [self.shaft]
        self.drive = _S.SWITCH_ON_DISABLED
        self._mode: CyclicMode | None = None
        self._staged: float | None = None
        if bus:
            bus.motors.append(self)
            self.sync = bus.sync

    def sample(self) -> MotorState:
        return MotorState(
            facts=self.facts(self.drive is _S.OPERATION_ENABLED),
            drive=self.drive,
            position_rad=self.shaft.position,
            velocity_rad_s=self.shaft.speed,
        )

    def busy(self) -> bool:
        return super().busy() or self._mode is not None or self.drive in _AT_REST

    def step(self) -> None:
        super().step()
        if not self.shaft.speed:
            self.drive = _AT_REST.get(self.drive, self.drive)

    def _let_go(self, drive: DriveState, ramp_rad_s2: float) -> None:
        self.drive, self._mode, self._staged, self.shaft.acceleration = drive, None, None, ramp_rad_s2
        self.shaft.run(0.0)

    def brake(self) -> None:
        if self.drive in _ON_QUICK_STOP:
            self._let_go(_ON_QUICK_STOP[self.drive], QUICK_STOP_RAD_S2)

    def lose_torque(self) -> None:
        if Fault.FAULT in self.faults:
            self._let_go(_S.FAULT_REACTION_ACTIVE, QUICK_STOP_RAD_S2)
        else:
            self._let_go(_S.SWITCH_ON_DISABLED, COAST_RAD_S2)

    def advance(self) -> None:
        super().advance()
        if self.drive is _S.FAULT and Fault.FAULT not in self.faults:
            self.drive = _S.SWITCH_ON_DISABLED

    async def enable(self, permit: Permit) -> None:
        def next_state() -> None:
            if self.drive not in _TO_ENABLE:
                raise RefusedError(Reason.DEVICE_NOT_READY, f"is in the state {self.drive}")
            self.drive = _TO_ENABLE[self.drive]

        while self.drive is not _S.OPERATION_ENABLED:
            await self.command(next_state)

    async def disable(self) -> None:
        await self.command(self.lose_torque, starts_work=False)

    async def _operate(self, mode: CyclicMode | None, act: Callable[[], object]) -> None:
        def checked() -> None:
            if self.drive is not _S.OPERATION_ENABLED:
                raise RefusedError(Reason.DEVICE_NOT_READY, f"is in the state {self.drive}")
            self._mode, self.shaft.acceleration = mode, RAMP_RAD_S2
            act()

        await self.command(checked)

    async def move_to(self, position_rad: float, speed_rad_s: float, permit: Permit) -> None:
        await self._operate(None, lambda: self.shaft.seek(position_rad, speed_rad_s))

    async def spin(self, velocity_rad_s: float, permit: Permit) -> None:
        await self._operate(None, lambda: self.shaft.run(velocity_rad_s))

    async def begin_cyclic(self, mode: CyclicMode, permit: Permit) -> None:
        await self._operate(mode, lambda: self.shaft.run(0.0))

    def setpoint(self, value: float) -> None:
        if self.hears_setpoints() and self._mode:
            self._staged = value
            if not self.sync:
                self.follow()

    def follow(self) -> None:
        value, self._staged = self._staged, None
        if value is None:
            return
        if self._mode is CyclicMode.POSITION:
            self.shaft.seek(value, self.max_speed_rad_s)
        elif self._mode is CyclicMode.VELOCITY:
            self.shaft.run(value)
        else:
            net_rad_s2 = abs(value) / INERTIA_KG_M2 - COAST_RAD_S2
            self.shaft.acceleration = abs(net_rad_s2)
            self.shaft.run(math.copysign(self.max_speed_rad_s, value) if net_rad_s2 > 0 else 0.0)
