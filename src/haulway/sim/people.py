"""The people who put pallets on their sources and take them off their destinations.

They put a pallet down as soon as its task is released, its source is empty and no transfer to it is under
way, in the order of the list for each station. They take it away as soon as it is on its destination. They
never talk to the controller: the callbacks are for whoever plays the scanner at a station without sensors.
"""

import asyncio
import heapq
import itertools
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
        self.on_placed: list[Callable[[Shipment], object]] = []
        self.on_delivered: list[Callable[[Shipment], object]] = []
        self.on_removed: list[Callable[[str], object]] = []  # told the station
        self._plant = plant
        self._order = itertools.count()
        self._queues: dict[str, list[Shipment]] = {}  # by source; heaps of those that are released
        self._held_up: dict[str, dict[str, None]] = {}  # by pallet: sources that wait for it to come free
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
        for release_s, batch in batches.items():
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
        for shipment in self._open(pallet):
            shipment.destination = destination
            self._look_soon(destination)
            return

    def withdraw(self, pallet: str) -> None:
        """Nobody waits for it any longer. If it is in the plant, it stays where it is."""
        for shipment in self._open(pallet):
            if shipment.placed_s is None:
                self._queues[shipment.source].remove(shipment)
                heapq.heapify(self._queues[shipment.source])
            else:
                del self.under_way[pallet]
            self.expected -= shipment.delivered_s is None
            self._count()
            return

    def neglect(self, station: str, neglected: bool = True) -> None:
        """Nobody empties this station for the time being."""
        (self._neglected.add if neglected else self._neglected.discard)(station)
        self._look_soon(station)

    def _open(self, pallet: str) -> Iterable[Shipment]:
        if pallet in self.under_way:
            return [self.under_way[pallet]]
        return sorted(item for queue in self._queues.values() for item in queue if item.pallet == pallet)

    def _release(self, batch: list[Shipment]) -> None:
        for shipment in batch:
            heapq.heappush(self._queues.setdefault(shipment.source, []), shipment)
        for source in dict.fromkeys(shipment.source for shipment in batch):
            self._look_soon(source)

    def _pallet_moved(self, move: Move) -> None:
        shipment = self.under_way.get(move.pallet)
        if shipment and move.destination == shipment.destination:
            self._look_soon(shipment.destination)
        if move.source in self._queues:
            self._look_soon(move.source)
        if move.destination is None:
            for source in self._held_up.pop(move.pallet, ()):
                self._look_soon(source)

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
            if queue[0].pallet in plant.where:
                self._held_up.setdefault(queue[0].pallet, {})[station] = None
                return
            shipment = heapq.heappop(queue)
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
