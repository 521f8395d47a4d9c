"""An accumulating conveyor: first in, first out.

A pallet reaches the end once the belt has run for `travel_s` with it, and waits there behind those ahead.
Moving on and off is part of that time. While the belt is halted, so is that clock.
"""

import asyncio

from haulway.sim.activity import Doing
from haulway.sim.machine import MachineBody
from haulway.sim.plant import Move, Obstacle, Plant
from haulway.site.model import Conveyor


class ConveyorBody(MachineBody):
    def __init__(self, plant: Plant, conveyor: Conveyor) -> None:
        super().__init__(plant, conveyor.name, conveyor.capacity)
        self.conveyor = conveyor
        self._switched_on = False
        self._left_s: dict[str, float] = {}  # for the pallets that are not yet at the end, at `_since_s`
        self._since_s = 0.0
        self._timer: asyncio.TimerHandle | None = None
        plant.on_move.append(self._pallet_moved)
        self._update()

    @property
    def moving(self) -> bool:
        return self._timer is not None

    @property
    def has_room(self) -> bool:
        return self._plant.has_room(self.name)

    @property
    def at_end(self) -> bool:
        first = self._plant.pallet_on(self.name)
        return first is not None and first not in self._left_s

    def switch_on(self) -> None:
        self._switched_on = True
        self._update()

    def halt(self) -> None:
        self._switched_on = False
        self._update()

    def move_pallet(self, inwards: bool) -> Obstacle | None:
        if not inwards and self.loaded and not self.at_end:
            return Obstacle.NO_PALLET
        places = (self.conveyor.source, self.name) if inwards else (self.name, self.conveyor.destination)
        begun = self._plant.begin_transfer(*places)
        if isinstance(begun, Obstacle):
            return begun
        self._plant.finish(begun)
        return None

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
        doing = Doing.FAULT if self.fault else Doing.of(self.moving, self.loaded)
        self._plant.activity.note(self.name, doing)
        for changed in self.on_change:
            changed()
