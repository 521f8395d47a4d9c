"""An accumulating conveyor: first in, first out.

A pallet reaches the end once the belt has run for `travel_s` with it, and waits there behind those ahead.
Moving on and off is part of that time. While the belt is halted, so is that clock.
"""

import asyncio
from collections.abc import Callable

from haulway.sim.activity import Doing
from haulway.sim.plant import Move, Obstacle, Plant
from haulway.site.model import Conveyor


class ConveyorBody:
    def __init__(self, plant: Plant, conveyor: Conveyor) -> None:
        self.name, self.conveyor = conveyor.name, conveyor
        self.fault = 0
        self.manual = False
        self.on_change: list[Callable[[], object]] = []
        self._plant = plant
        self._switched_on = False
        self._left_s: dict[str, float] = {}  # for the pallets that are not yet at the end, at `_since_s`
        self._since_s = 0.0
        self._timer: asyncio.TimerHandle | None = None
        self._jammed = False
        plant.add_carrier(conveyor.name, conveyor.capacity)
        plant.on_move.append(self._pallet_moved)
        self._update()

    @property
    def moving(self) -> bool:
        return self._timer is not None

    @property
    def ready(self) -> bool:
        return not self.fault and not self.manual

    @property
    def count(self) -> int:
        return len(self._plant.pallets_on(self.name))

    @property
    def has_room(self) -> bool:
        return self._plant.has_room(self.name)

    @property
    def at_end(self) -> bool:
        first = self._plant.pallet_on(self.name)
        return first is not None and first not in self._left_s

    def switch(self, on: bool) -> None:
        self._switched_on = on
        self._update()

    def move_pallet(self, inwards: bool) -> Obstacle | None:
        if not inwards and self.count and not self.at_end:
            return Obstacle.NO_PALLET
        places = (self.conveyor.source, self.name) if inwards else (self.name, self.conveyor.destination)
        begun = self._plant.begin_transfer(*places)
        if isinstance(begun, Obstacle):
            return begun
        self._plant.finish(begun)
        return None

    def break_down(self, code: int = 1, lasting: bool = False) -> None:
        """A reset clears the fault; a lasting one only after `repair`."""
        self.fault, self._jammed = code, lasting
        self.switch(False)

    def repair(self) -> None:
        self._jammed = False

    def reset(self) -> None:
        if not self._jammed:
            self.fault = 0
            self._update()

    def set_manual(self, manual: bool) -> None:
        self.manual = manual
        self.switch(self._switched_on and not manual)

    def _pallet_moved(self, move: Move) -> None:
        if move.source == self.name:
            self._left_s.pop(move.pallet, None)
            self._update()
        if move.destination == self.name:
            self._update(entering=move.pallet)

    def _update(self, entering: str | None = None) -> None:
        now_s, was_moving = self._plant.loop.time(), self.moving
        run_s = now_s - self._since_s if was_moving else 0
        if entering:
            self._left_s[entering] = self.conveyor.travel_s + run_s
        # A timer may fire a hair early.
        self._left_s = {
            pallet: left_s - run_s for pallet, left_s in self._left_s.items() if left_s > run_s + 1e-4
        }
        self._since_s = now_s
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self._left_s and self._switched_on and self.ready:
            if not was_moving:
                self._plant.checks.starts(self.name)
            self._timer = self._plant.loop.call_at(now_s + min(self._left_s.values()), self._update)
        doing = Doing.FAULT if self.fault else Doing.of(self.moving, self.count > 0)
        self._plant.activity.note(self.name, doing)
        for changed in self.on_change:
            changed()
