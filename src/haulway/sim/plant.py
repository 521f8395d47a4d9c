"""Where every pallet physically is. Nothing here knows what the controller believes.

Rules:
- A place is a station or a carrier. Each holds one pallet, but for a conveyor.
- A transfer holds both of its places from its start to its end, also while it is interrupted. The pallet
  counts as on its source until the end.
- A carrier notices that there is no pallet, or no room, and does not start. If a person caused that, it is
  bad luck. If not, the controller had all it needed to know better, and the checks record a violation.
"""

import asyncio
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum

from haulway.errors import RefusedError
from haulway.sim.activity import Activity
from haulway.sim.checks import Checks, Kind
from haulway.sim.trace import Trace
from haulway.site.model import Site


class Obstacle(Enum):
    NO_PALLET = "there is no pallet"
    NO_ROOM = "the place is occupied"


@dataclass(frozen=True, slots=True)
class Move:
    """`source` is None for a pallet that comes into the plant, `destination` for one that leaves it."""

    pallet: str
    source: str | None
    destination: str | None
    by_hand: bool


@dataclass(frozen=True, slots=True, eq=False)
class Transfer:
    pallet: str
    source: str
    destination: str


class Plant:
    def __init__(self, site: Site, trace: Trace | None = None, keep_spans: bool = False) -> None:
        self.site = site
        self.loop = asyncio.get_running_loop()
        self.trace = trace
        self.started_s = self.loop.time()
        self.checks = Checks(self.now_s)
        self.activity = Activity(self.now_s, keep_spans)
        self.where: dict[str, str] = {}  # by pallet
        self.on_move: list[Callable[[Move], object]] = []
        self.on_free: list[Callable[[str], object]] = []  # a transfer no longer holds this place
        self._pallets: dict[str, list[str]] = {station: [] for station in site.stations}
        self._capacity: dict[str, int] = {}
        self._leaving: dict[str, Transfer] = {}
        self._arriving: dict[str, Transfer] = {}
        self._touched: set[str] = set()  # places that a person was the last to change
        self._kept_clear: Counter[str] = Counter()
        if trace:
            trace.begin(self.started_s)

    def now_s(self) -> float:
        """The plant's clock, which starts at 0."""
        return self.loop.time() - self.started_s

    def add_carrier(self, name: str, capacity: int = 1) -> None:
        self._pallets.setdefault(name, [])
        self._capacity[name] = capacity

    def pallets_on(self, place: str) -> tuple[str, ...]:
        """The one that has been there longest comes first."""
        return tuple(self._pallets[place])

    def pallet_on(self, place: str) -> str | None:
        pallets = self._pallets[place]
        return pallets[0] if pallets else None

    def has_room(self, place: str) -> bool:
        return len(self._pallets[place]) < self._capacity.get(place, 1) and place not in self._arriving

    def in_transfer(self, place: str) -> bool:
        return place in self._leaving or place in self._arriving

    def keep_clear(self, station: str, wanted: bool) -> None:
        """A fleet that cannot be turned back is bringing a pallet here, so people put none down."""
        self._kept_clear[station] += 1 if wanted else -1
        for freed in () if wanted else self.on_free:
            freed(station)

    def open_to_people(self, station: str) -> bool:
        return self.has_room(station) and not self._kept_clear[station]

    def obstacle(self, source: str, destination: str) -> Obstacle | None:
        """What a fleet's server sees in the way of a transport, before it takes it on."""
        if self.pallet_on(source) is None:
            return Obstacle.NO_PALLET
        return None if self.has_room(destination) else Obstacle.NO_ROOM

    def begin_transfer(
        self, source: str, destination: str, command_id: str | None = None
    ) -> Transfer | Obstacle:
        """One of the two places is the carrier. The caller ends the transfer with `finish` or `abort`."""
        carrier = destination if source in self.site.stations else source
        self.checks.starts(carrier)
        pallet = self.pallet_on(source)
        if pallet is None or source in self._leaving:
            if source not in self._touched or self.in_transfer(source):
                self.checks.violate(
                    "twice", f"{carrier} is sent to take a pallet off {source}, which has none"
                )
            return Obstacle.NO_PALLET
        if not self.has_room(destination):
            if destination not in self._touched or self.in_transfer(destination):
                kind: Kind = "twice" if destination == carrier else "occupied"
                self.checks.violate(
                    kind, f"{carrier} is sent to put {pallet} on {destination}, which is occupied"
                )
            return Obstacle.NO_ROOM
        if command_id:
            self.checks.carries_out(carrier, command_id)
        transfer = self._leaving[source] = self._arriving[destination] = Transfer(pallet, source, destination)
        return transfer

    def finish(self, transfer: Transfer) -> None:
        del self._leaving[transfer.source], self._arriving[transfer.destination]
        self._move(Move(transfer.pallet, transfer.source, transfer.destination, by_hand=False))

    def abort(self, transfer: Transfer) -> None:
        """The pallet stays on its source."""
        del self._leaving[transfer.source], self._arriving[transfer.destination]
        for freed in self.on_free:
            freed(transfer.source)
            freed(transfer.destination)

    def put_by_hand(self, pallet: str, place: str) -> None:
        """Brings a pallet in, or moves it from wherever it is. People keep clear of transfers."""
        if not self.has_room(place):
            raise RefusedError("PLACE_OCCUPIED", f"{place} is occupied")
        self._move(Move(pallet, self._within_reach(pallet), place, by_hand=True))

    def take_by_hand(self, pallet: str) -> None:
        if pallet not in self.where:
            raise RefusedError("NO_SUCH_PALLET", f"{pallet} is not in the plant")
        self._move(Move(pallet, self._within_reach(pallet), None, by_hand=True))

    def _within_reach(self, pallet: str) -> str | None:
        place = self.where.get(pallet)
        if place in self._leaving and self._leaving[place].pallet == pallet:
            raise RefusedError("PALLET_IN_TRANSFER", f"{pallet} is just being taken off {place}")
        return place

    def _move(self, move: Move) -> None:
        if move.source is not None:
            self._pallets[move.source].remove(move.pallet)
            del self.where[move.pallet]
        if move.destination is not None:
            self._pallets[move.destination].append(move.pallet)
            self.where[move.pallet] = move.destination
        places = (place for place in (move.source, move.destination) if place is not None)
        (self._touched.update if move.by_hand else self._touched.difference_update)(places)
        if self.trace:
            self.trace.pallet(self.loop.time(), move.pallet, move.destination)
        for moved in self.on_move:
            moved(move)
