"""The people who put pallets on their sources and take them off their destinations.

They put a pallet down as soon as its task is released, its source is empty and no transfer to it is under
way, in the order of the list for each station. They take it away as soon as it is on its destination. They
never talk to the controller: the callbacks are for whoever plays the warehouse system.

A pallet that is in several tasks joins the queue for the next once it has left the plant. Where a sensor but no
reader sees a pallet, only the order tells whose it is, so there the queue is first come, first served.
"""

import asyncio
import heapq
import itertools
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from haulway.sim.plant import Move, Plant


@dataclass(slots=True, order=True)
class Shipment:
    order: int
    pallet: str = field(compare=False)
    source: str = field(compare=False)
    destination: str = field(compare=False)
    release_s: float = field(compare=False)  # on the plant's clock, as are the next two
    placed_s: float | None = field(default=None, compare=False)
    delivered_s: float | None = field(default=None, compare=False)


class People:
    def __init__(self, plant: Plant) -> None:
        self.expected = 0
        self.delivered = 0
        self.makespan_s = 0.0  # when the last pallet so far arrived
        self.under_way: dict[str, Shipment] = {}  # by pallet
        self.on_queued: list[Callable[[Shipment], object]] = []
        self.on_placed: list[Callable[[Shipment], object]] = []
        self.on_delivered: list[Callable[[Shipment], object]] = []
        self.on_removed: list[Callable[[str], object]] = []  # told the station
        self._plant = plant
        self._order = itertools.count()
        self._queues: dict[str, list[Shipment]] = {}  # by source; heaps of those that are released
        self._queued: dict[str, Shipment] = {}  # the same, by pallet
        self._held_up: dict[
            str, deque[Shipment]
        ] = {}  # by pallet: released, but it is still needed elsewhere
        self._neglected: set[str] = set()
        self._finished = asyncio.Event()
        self._finished.set()
        plant.on_move.append(self._pallet_moved)
        plant.on_free.append(self._look_soon)

    def expect(self, pallet: str, source: str, destination: str, release_s: float = 0) -> None:
        self.expect_all([(pallet, source, destination, release_s)])

    def expect_all(self, rows: Iterable[tuple[str, str, str, float]]) -> None:
        """Pallet, source, destination and time of release. It may be called at any time."""
        batches: dict[float, list[Shipment]] = {}  # timers for one instant fire in no set order
        for row in rows:
            batches.setdefault(row[3], []).append(Shipment(next(self._order), *row))
            self.expected += 1
            self._finished.clear()
        for release_s, batch in sorted(batches.items()):
            if release_s <= self._plant.now_s():
                self._release(batch)
            else:
                self._plant.loop.call_at(self._plant.started_s + release_s, self._release, batch)

    def look_out_for(self, pallet: str, source: str, destination: str) -> None:
        """For a pallet that comes into the plant by other hands."""
        now_s = self._plant.now_s()
        self.under_way[pallet] = Shipment(next(self._order), pallet, source, destination, now_s, now_s)
        self.expected += 1
        self._finished.clear()

    async def all_delivered(self) -> None:
        """The caller bounds the wait."""
        await self._finished.wait()

    def waiting_at(self, source: str) -> int:
        return len(self._queues.get(source, ()))

    def redirect(self, pallet: str, destination: str) -> None:
        """The pallet is now expected elsewhere, such as at the refuge where a cancel leaves it."""
        if shipment := self._first(pallet):
            shipment.destination = destination
            self._look_soon(destination)

    def withdraw(self, pallet: str) -> None:
        """Nobody waits for it any longer. If it is in the plant, it stays where it is."""
        if not (shipment := self._first(pallet)):
            return
        if shipment.placed_s is not None:
            del self.under_way[pallet]
        elif self._queued.pop(pallet, None):
            self._queues[shipment.source].remove(shipment)
            heapq.heapify(self._queues[shipment.source])
        else:
            self._next_held_up(pallet)
        self.expected -= shipment.delivered_s is None
        self._count()
        self._queue_next(pallet)

    def neglect(self, station: str, neglected: bool = True) -> None:
        """Nobody empties this station for the time being."""
        (self._neglected.add if neglected else self._neglected.discard)(station)
        self._look_soon(station)

    def _first(self, pallet: str) -> Shipment | None:
        return (
            self.under_way.get(pallet)
            or self._queued.get(pallet)
            or next(iter(self._held_up.get(pallet, ())), None)
        )

    def _release(self, batch: list[Shipment]) -> None:
        for shipment in batch:
            self._held_up.setdefault(shipment.pallet, deque()).append(shipment)
            self._queue_next(shipment.pallet)

    def _next_held_up(self, pallet: str) -> Shipment:
        shipment = self._held_up[pallet].popleft()
        if not self._held_up[pallet]:
            del self._held_up[pallet]
        return shipment

    def _queue_next(self, pallet: str) -> None:
        if pallet not in self._held_up or pallet in self._queued or pallet in self._plant.where:
            return
        shipment = self._queued[pallet] = self._next_held_up(pallet)
        if self._plant.site.stations[shipment.source].sensing == "sensor":
            shipment.order = next(self._order)
        queue = self._queues.setdefault(shipment.source, [])
        heapq.heappush(queue, shipment)
        if len(queue) == 1:
            self._look_soon(shipment.source)
        for queued in self.on_queued:
            queued(shipment)

    def _pallet_moved(self, move: Move) -> None:
        shipment = self.under_way.get(move.pallet)
        if shipment and move.destination == shipment.destination:
            self._look_soon(shipment.destination)
        if move.source in self._queues:
            self._look_soon(move.source)
        if move.destination is None:
            self._queue_next(move.pallet)

    def _look_soon(self, station: str) -> None:
        """Not at once, so that everyone hears of one move before the next is made."""
        if station in self._plant.site.stations:
            self._plant.loop.call_soon(self._look, station)

    def _look(self, station: str) -> None:
        plant = self._plant
        shipment = self.under_way.get(plant.pallet_on(station) or "")
        if shipment and shipment.destination == station:
            self._receive(shipment)
        if (queue := self._queues.get(station)) and plant.open_to_people(station):
            shipment = self._queued.pop(heapq.heappop(queue).pallet)
            if shipment.pallet in plant.where:  # somebody else has brought it in meanwhile
                self._held_up.setdefault(shipment.pallet, deque()).appendleft(shipment)
                self._look_soon(station)
                return
            self.under_way[shipment.pallet] = shipment
            shipment.placed_s = plant.now_s()
            plant.put_by_hand(shipment.pallet, station)
            for placed in self.on_placed:
                placed(shipment)

    def _receive(self, shipment: Shipment) -> None:
        if shipment.delivered_s is None:
            shipment.delivered_s = self.makespan_s = self._plant.now_s()
            self.delivered += 1
            for delivered in self.on_delivered:
                delivered(shipment)
            self._count()
        if shipment.destination not in self._neglected and not self._plant.in_transfer(shipment.destination):
            del self.under_way[shipment.pallet]
            self._plant.take_by_hand(shipment.pallet)
            for removed in self.on_removed:
                removed(shipment.destination)

    def _count(self) -> None:
        if self.delivered == self.expected:
            self._finished.set()
