"""A hoist for one pallet: a car that rides between landings, and rollers that move a pallet in or out.

It can be halted anywhere. Between floors, the next ride pays for starting and stopping again. In the middle
of a transfer the pallet straddles the sill, and the car cannot ride until that transfer is finished.
"""

import asyncio
from collections.abc import Callable

from haulway.sim.activity import Doing
from haulway.sim.machine import MachineBody
from haulway.sim.plant import Move, Obstacle, Plant, Transfer
from haulway.site.model import Lift


class LiftBody(MachineBody):
    def __init__(self, plant: Plant, lift: Lift) -> None:
        super().__init__(plant, lift.name, capacity=1)
        self.lift = lift
        self.transfer: Transfer | None = None  # under way or interrupted
        self._height: float = 0  # in floors above the lowest landing, when the car last stood
        self._target = 0
        self._transfer_left_s = 0.0
        self._since_s = self._duration_s = 0.0
        self._timer: asyncio.TimerHandle | None = None
        plant.on_move.append(self._pallet_moved)
        self._changed()

    @property
    def moving(self) -> bool:
        return self._timer is not None

    @property
    def landing(self) -> int | None:
        """Its index among the lift's stations; None while the car rides or hangs between floors."""
        riding = self.moving and not self.transfer
        return None if riding or self._height % 1 else int(self._height)

    def height(self) -> float:
        if not self.moving or self.transfer:
            return self._height
        share = (self._plant.loop.time() - self._since_s) / self._duration_s if self._duration_s else 1
        return self._target if share >= 1 else self._height + (self._target - self._height) * share

    def ride(self, landing: int, arrived: Callable[[], object]) -> None:
        assert self.ready and not self.moving and not self.transfer
        if landing == self._height:
            arrived()
            return

        def arrive() -> None:
            self._height, self._timer = landing, None
            arrived()
            self._changed()

        self._target = landing
        self._start(self.lift.start_stop_s + self.lift.floor_s * abs(landing - self._height), arrive)

    def move_pallet(self, inwards: bool, finished: Callable[[], object]) -> Obstacle | None:
        """At the landing where the car stands. It carries on with a transfer that was interrupted."""
        assert self.ready and not self.moving and self.landing is not None
        station = self.lift.stations[self.landing]
        source, destination = (station, self.name) if inwards else (self.name, station)
        if self.transfer is None:
            begun = self._plant.begin_transfer(source, destination)
            if isinstance(begun, Obstacle):
                return begun
            self.transfer, self._transfer_left_s = begun, self.lift.transfer_s
        elif self.transfer.source != source:
            return Obstacle.NO_ROOM

        def finish(transfer: Transfer = self.transfer) -> None:
            self.transfer = self._timer = None
            self._plant.finish(transfer)
            finished()
            self._changed()

        self._start(self._transfer_left_s, finish)
        return None

    def halt(self) -> None:
        if self._timer:
            if self.transfer:
                self._transfer_left_s -= self._plant.loop.time() - self._since_s
            self._height = self.height()
            self._timer.cancel()
            self._timer = None
        self._changed()

    def push_back(self) -> None:
        """A person pushes a pallet that was left on the sill back to where it came from."""
        if self.transfer and not self.moving:
            transfer, self.transfer = self.transfer, None
            self._plant.abort(transfer)
            self._changed()

    def _start(self, duration_s: float, end: Callable[[], object]) -> None:
        self._plant.checks.starts(self.name)
        self._since_s, self._duration_s = self._plant.loop.time(), duration_s
        self._timer = self._plant.loop.call_at(self._since_s + duration_s, end)
        self._changed()

    def _pallet_moved(self, move: Move) -> None:
        if move.by_hand and self.name in (move.source, move.destination):
            self._changed()

    def _changed(self) -> None:
        doing = Doing.HANDLING if self.moving and self.transfer else Doing.of(self.moving, self.loaded)
        self._plant.activity.note(self.name, Doing.FAULT if self.fault else doing)
        for changed in self.on_change:
            changed()
