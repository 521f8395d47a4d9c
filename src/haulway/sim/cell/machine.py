"""What all simulated devices share: a clock, a link, and the faults that can be injected.

Physics is stepped when someone looks or something changes, and not at all at rest. It goes on while the link is
cut and while no cell is attached.
"""

import asyncio
import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from enum import StrEnum, auto

from haulway.cell.ports import Hardware, State
from haulway.errors import RefusedError
from haulway.safety import IDLE, Facts, Permit, Reason

LATENCY_S = 0.002  # each way


class Fault(StrEnum):
    LINK_CUT = auto()
    RESTART = auto()  # of its controller or bus: work and torque are lost, and the link must be opened anew
    LOST_ACK = auto()  # commands are taken, and never answered
    LOST_STOP_ACK = auto()
    IGNORES_STOP = auto()  # stops are answered, and not carried out
    QUEUE_FULL = auto()
    NO_SPEED_FEEDBACK = auto()  # of an AGV
    EMERGENCY_STOP = auto()
    PROTECTIVE_STOP = auto()  # as on real arms, work goes on at its release unless it was stopped
    FAULT = auto()


INHIBITS = frozenset({Fault.EMERGENCY_STOP, Fault.PROTECTIVE_STOP, Fault.FAULT})


class Axis:
    """One degree of freedom with limited acceleration, which seeks a position or holds a speed."""

    def __init__(
        self, acceleration: float, position: float = 0.0, low: float = -math.inf, high: float = math.inf
    ) -> None:
        self.acceleration, self.position, self.low, self.high = acceleration, position, low, high
        self.speed = self.cruise = 0.0
        self.target: float | None = None

    @property
    def busy(self) -> bool:
        return bool(self.speed or self.cruise)

    def seek(self, target: float, cruise: float) -> None:
        self.target, self.cruise = min(max(target, self.low), self.high), cruise

    def run(self, speed: float) -> None:
        self.target, self.cruise = None, speed

    def step(self, step_s: float, *, held: bool = False) -> None:
        """While `held` it brakes, and keeps its aim."""
        change, wanted = self.acceleration * step_s, self.cruise
        if held:
            wanted = 0.0
        elif self.target is not None:
            gap = self.target - self.position
            if abs(gap) < 1e-12 * max(1.0, abs(self.target)) and abs(self.speed) <= change:
                self.position, self.speed, self.cruise, self.target = self.target, 0.0, 0.0, None
                return
            can_brake = math.sqrt(2 * self.acceleration * abs(gap) + change * change / 4) - change / 2
            wanted = math.copysign(min(wanted, max(can_brake, change), abs(gap) / step_s), gap)
        self.speed = min(max(wanted, self.speed - change), self.speed + change)
        self.position += self.speed * step_s
        if not self.low <= self.position <= self.high:
            self.position, self.speed = min(max(self.position, self.low), self.high), 0.0


class Machine(Hardware[State]):
    resets_faults = True
    step_s = 0.004
    axes: Sequence[Axis] = ()

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self.faults: set[Fault] = set()
        self.commands = 0  # that it has taken
        self.now_s = self.loop.time()  # that the physics has reached
        self.changed = lambda: None

    # Physics

    @abstractmethod
    def sample(self) -> State: ...

    def busy(self) -> bool:
        """It moves, or has work that can make it move."""
        return any(axis.busy for axis in self.axes)

    def moves(self) -> bool:
        return any(axis.speed for axis in self.axes)

    def step(self) -> None:
        held = self.inhibited
        for axis in self.axes:
            axis.step(self.step_s, held=held)

    def brake(self) -> None:
        """Drops all work."""
        for axis in self.axes:
            axis.run(0.0)

    def lose_torque(self) -> None:
        self.brake()

    @property
    def inhibited(self) -> bool:
        return not self.faults.isdisjoint(INHIBITS)

    def advance(self) -> None:
        now_s = self.loop.time()
        while self.now_s + self.step_s <= now_s:
            if not self.busy():
                self.now_s = now_s
                return
            self.now_s += self.step_s
            self.step()

    def facts(self, enabled: bool | None = None) -> Facts:
        return IDLE.but(
            moving=self.moves(),
            quiescent=not self.busy(),
            enabled=enabled,
            **{fault.value: fault in self.faults for fault in INHIBITS},
        )

    # For tests, and for people who try their programs

    @property
    def active(self) -> bool:
        """What is physically so, whatever it reports."""
        self.advance()
        return self.moves()

    def truth(self) -> State:
        self.advance()
        return self.sample()

    def inject(self, fault: Fault, on: bool = True) -> None:
        self.advance()
        if not on:
            self.faults.discard(fault)
        else:
            self.faults.add(fault)
            if fault in (Fault.RESTART, Fault.EMERGENCY_STOP, Fault.FAULT):
                self.lose_torque()
        self.changed()

    # The link

    async def travel(self) -> None:
        await asyncio.sleep(LATENCY_S)
        if Fault.LINK_CUT in self.faults or Fault.RESTART in self.faults:
            raise ConnectionError("the simulated link is down")
        self.advance()

    async def command(self, act: Callable[[], object], *, starts_work: bool = True) -> None:
        await self.travel()
        if starts_work and self.inhibited:
            raise RefusedError(Reason.HARDWARE_UNSAFE, "is held by its hardware")
        if starts_work and Fault.QUEUE_FULL in self.faults:
            raise RefusedError(Reason.BACKPRESSURE, "has a full queue")
        act()
        self.commands += 1
        await self._answer(Fault.LOST_ACK)

    async def _answer(self, lost_by: Fault) -> None:
        if lost_by in self.faults:
            await asyncio.Event().wait()  # until the caller gives up
        await self.travel()

    def hears_setpoints(self) -> bool:
        """Nobody answers a setpoint, so one that is lost raises nothing."""
        self.advance()
        return not self.faults or self.faults.isdisjoint({Fault.LINK_CUT, Fault.RESTART, *INHIBITS})

    async def connect(self) -> None:
        self.faults.discard(Fault.RESTART)
        await self.travel()

    async def read(self) -> State:
        await self.travel()
        state = self.sample()
        await self.travel()
        return state

    async def stop(self) -> None:
        await self.travel()
        if Fault.IGNORES_STOP not in self.faults:
            self.brake()
        await self._answer(Fault.LOST_STOP_ACK)

    async def reset_fault(self, permit: Permit) -> None:
        def reset() -> None:
            self.faults -= {Fault.FAULT, Fault.PROTECTIVE_STOP}

        await self.command(reset, starts_work=False)
