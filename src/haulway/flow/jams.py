"""Notices pallets that block each other, leads them out one move at a time, or calls a person.

A jam is a plant in which nothing is booked, or a pallet that has long been stuck although its way is open. The
way out is not stored, and is given up as soon as the plant departs from it: it is searched again from there.
"""

from collections import Counter, deque
from collections.abc import Iterator
from itertools import islice

from haulway.flow.board import Board
from haulway.flow.network import Hop, Route
from haulway.flow.steps import Act
from haulway.flow.timetable import Aim, Stay, Trip
from haulway.flow.way_out import Move, Pallet, Spot, WayOut

STANDSTILL_S = 20
NO_ROOM_S = 120  # for one pallet that is stuck, and before a person is called
MOVE_BOOKED_S = 45  # or the way out is given up
SEARCH_AGAIN_S = 600  # although nothing seems to have changed
# In arrangements. News waits for a search, so it is short while other pallets move.
BUDGET, BUDGET_IN_STANDSTILL = 2000, 30_000
QUEUE_SEEN = 6  # of the pallets that wait to be put on one source


def origin(stay: Stay) -> tuple[str, str | None]:
    """The station from which a pallet's route goes on, and the carrier that has already taken it there."""
    assert stay.place
    aboard = stay.step.act in (Act.PICK, Act.SHIFT)
    return (stay.step.source, stay.step.carrier) if aboard else (stay.place.name, None)


class Jams:
    def __init__(self, board: Board) -> None:
        self._board = board
        self._moves: deque[Move] = deque()
        self._members: set[str] = set()  # the tasks whose pallets make no move but these
        self._active_s = board.now_s()  # when any move was last booked
        self._led_s = 0.0  # the same for the way out
        self._searched: tuple[object, float] = None, 0.0  # the last arrangement, and when
        self._called_to: list[str] = []

    def keeps_room_from(self, trip: Trip) -> bool:
        """It may not step aside, since the way out counts on every free place."""
        return bool(self._moves) and trip.aim is Aim.DELIVER

    def holds(self, trip: Trip) -> bool:
        return self.keeps_room_from(trip) and trip.task.id in self._members

    def steps(self, trip: Trip, anchor: Stay) -> tuple[int, ...]:
        """What a trip that it holds is to do after this stay."""
        steps, (task, carrier, start, end) = self._board.steps, self._moves[0]
        station, aboard = origin(anchor)
        if task is not trip.task:
            return ()
        if (station, aboard) == (task.destination, None) == end[:2]:
            return (steps.removal(station).index,)
        if (station, aboard) == end[:2]:
            return ()
        if end.aboard:
            return (steps.step((Act.PICK, carrier, station, "", 0)).index,)
        route = steps.along((Hop(carrier, start.station, end.station),), anchor.step if aboard else None)
        return (*route, steps.removal(end.station).index) if end.station == task.destination else route

    def review(self, draining: set[str]) -> Iterator[None]:
        """After each round of booking."""
        board = self._board
        if not board.trips or any(len(trip.stays) > 1 for trip in board.trips.values()):
            self._active_s = board.now_s()
        standstill = board.now_s() > self._active_s + STANDSTILL_S
        if not self._moves and (jammed := self._jammed(standstill)):
            yield from self._search(jammed, BUDGET_IN_STANDSTILL if standstill else BUDGET)
        self._call_for_room(draining)

    def follow(self) -> None:
        """Before each round of booking: goes on to the next move, if one is done."""
        board, moves = self._board, self._moves
        while moves and self._is_done(moves[0]):
            moves.popleft()
            self._led_s = board.now_s()
            board.rebook()
        trip = board.trips.get(moves[0].task.id) if moves else None
        if trip and len(trip.stays) > 1:
            self._led_s = board.now_s()
        if board.now_s() > self._led_s + MOVE_BOOKED_S or (trip and not self._is_possible(moves[0], trip)):
            moves.clear()

    def _is_done(self, move: Move) -> bool:
        trip = self._board.trips.get(move.task.id)
        return move.task.ended or bool(
            trip and len(trip.stays) == 1 and origin(trip.stays[0]) == move.end[:2]
        )

    def _is_possible(self, move: Move, trip: Trip) -> bool:
        """People may have moved, held or redirected the pallet since the search, or closed a station."""
        return (
            self._is_free(trip)
            and origin(trip.stays[0]) in (move.start[:2], (move.start.station, move.carrier), move.end[:2])
            and move.end.station not in self._board.closed
            and (move is self._moves[-1]) == (move.end[:2] == (trip.task.destination, None))
        )

    def _is_free(self, trip: Trip) -> bool:
        """It may be moved."""
        board = self._board
        carrier, station = board.carriers.get(trip.place.label), board.stations.get(trip.place.name)
        pinned = trip.trouble or (carrier and carrier.down) or (station and station.facts.outage)
        return trip.aim is Aim.DELIVER and not pinned

    def _route(self, trip: Trip) -> Route:
        station, aboard = origin(trip.stays[0])
        stops = (*trip.stops, trip.task.destination)
        return next(iter(self._board.network.routes(station, stops, aboard, choice=False)), ())

    def _can_move(self, trip: Trip) -> bool:
        return len(trip.stays) == 1 and self._is_free(trip)

    def _can_arrive(self, trip: Trip) -> bool:
        """Nothing but other pallets keeps it from its destination."""
        return (
            self._can_move(trip)
            and trip.task.destination not in self._board.closed
            and bool(self._route(trip))
        )

    def _jammed(self, standstill: bool) -> list[Trip]:
        """With those that stand in their way."""
        board, now_s = self._board, self._board.now_s()
        if standstill:
            return list(filter(self._can_arrive, board.trips.values()))
        stuck = [
            trip
            for trip in board.trips.values()
            if trip.stuck_s is not None
            and now_s > max(trip.stuck_s, trip.since_s) + NO_ROOM_S
            and self._can_arrive(trip)
        ]
        ahead = (board.stations[hop.destination].place for trip in stuck for hop in self._route(trip))
        in_the_way = [other for other in map(board.timetable.on, ahead) if other and self._can_arrive(other)]
        return list(dict.fromkeys([*stuck, *in_the_way]))

    def _search(self, jammed: list[Trip], budget: int) -> Iterator[None]:
        board, now_s = self._board, self._board.now_s()
        # Along a conveyor, the pallet that leaves first comes first.
        trips = sorted(filter(self._can_move, board.trips.values()), key=lambda trip: -trip.place.index)
        pallets = self._pallets(trips, jammed)
        taken = self._taken(trips, jammed)
        arrangement = (
            budget,
            [pallet[1:] for pallet in pallets],
            taken,
            [c.down for c in board.carriers.values()],
        )
        if arrangement == self._searched[0] and now_s < self._searched[1] + SEARCH_AGAIN_S:
            return
        self._searched = arrangement, now_s
        self._moves += yield from WayOut(board, pallets, taken).search(
            [trips.index(trip) for trip in jammed], budget
        )
        self._members = {move.task.id for move in self._moves} | {trip.task.id for trip in jammed}
        self._members |= {pallet.task.id for pallet in pallets if pallet.awaited}
        self._led_s = now_s
        if self._moves:
            board.rebook()

    def _pallets(self, trips: list[Trip], jammed: list[Trip]) -> list[Pallet]:
        site, pallets = self._board.site, list[Pallet]()
        for number, trip in enumerate(trips):
            spot = Spot(*origin(trip.stays[0]), tuple(trip.stops))
            follows = spot.aboard in site.conveyors and number and pallets[-1].spot.aboard == spot.aboard
            pallets.append(Pallet(trip.task, spot, behind=number - 1 if follows else None))
        for trip in jammed:
            for task in islice(self._board.register.awaited.get(trip.place.name, {}).values(), QUEUE_SEEN):
                stops = site.compulsory_stops(task.source, task.destination)
                pallets.append(Pallet(task, Spot(task.source, None, stops), awaited=True))
        return pallets

    def _taken(self, movable: list[Trip], jammed: list[Trip]) -> set[str]:
        """The places that stay full, whatever the movable pallets do."""
        board, trips = self._board, set(self._board.trips.values())
        kept = [trip.stays[-1].place for trip in trips.difference(movable)]
        kept += [
            trip.place for trip in trips.difference(jammed) if board.register.awaited.get(trip.place.name)
        ]
        kept += [station.place for station in board.stations.values() if station.facts.resting]
        return {place.label for place in kept if place}

    def _call_for_room(self, draining: set[str]) -> None:
        """To each station that must be emptied, but whose pallet has had nowhere to go."""
        board, long_ago_s = self._board, self._board.now_s() - NO_ROOM_S
        standing = (board.timetable.on(board.stations[station].place) for station in sorted(draining))
        blocked = [
            trip
            for trip in standing
            if trip and len(trip.stays) == 1 and trip.stuck_s is not None and trip.stuck_s < long_ago_s
        ]
        if (
            not blocked
            and self._active_s < long_ago_s
            and all(self._can_arrive(trip) and trip.since_s < long_ago_s for trip in board.trips.values())
        ):
            wanted = Counter(hop.destination for trip in board.trips.values() for hop in self._route(trip))
            standing = (board.timetable.on(board.stations[name].place) for name, _ in wanted.most_common())
            blocked = list(islice(filter(None, standing), 1))
        called_to = {} if self._moves else {trip.place.name: trip for trip in blocked}
        for station, trip in called_to.items():
            cause = f"Pallets stand in each other's way, and there is no room to empty {station}."
            remedy = f"Take the pallets off {station}, and put none on it until others have got there."
            if trip.started:  # its task cannot simply wait for it to come back
                remedy = "Put the pallet on another station and confirm where it is, or confirm it as lost."
            board.alarms.sound("no_room", station, cause, remedy, trip.task.id, trip.task.pallet)
        for station in self._called_to:
            if station not in called_to:
                board.alarms.clear("no_room", station)
        self._called_to = list(called_to)
