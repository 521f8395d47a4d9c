"""What each trip may do in one round of booking, and what each choice costs.

A trip is offered its routes to the destination. It can always stay where it is, at a price. Only a trip that
cannot reach its destination and is in the way is also offered to step aside: onto a vehicle that its floor
can spare, a buffer, or a refuge. The prices are tiers so far apart that no saving of time crosses them.

People refill a source as soon as it is empty, so it can be a destination only once its queue has gone. Where
pallets stand on each other's destinations, the room to step aside all goes to the shortest of their queues.
What these rules do not resolve is a jam, and its pallets are offered only the moves of its way out.
"""

from collections import Counter
from functools import lru_cache
from itertools import islice
from math import hypot

from haulway.flow.board import Board
from haulway.flow.jams import Jams, origin
from haulway.flow.network import Route
from haulway.flow.steps import Act
from haulway.flow.timetable import Aim, Place, Stay, Trip
from haulway.site.model import Station

TIER = 1e7
PRICED_WEIGHT = 1000  # a weightier trip pays more, or its seconds on the way would cost more than staying
WAITS_WELL = 10 * TIER  # for ending anywhere but at the destination
ON_VEHICLE, ON_BUFFER, ON_REFUGE, ON_DESTINATION, ON_LAST_VEHICLES, IN_THE_WAY = (
    WAITS_WELL + tier * TIER for tier in range(1, 7)
)
REFUGES_TRIED = 2  # near each stop on the way
MAX_ASIDE_ROUTES = 12

Choice = tuple[tuple[int, ...], float]  # steps, and a price


class Refuges:
    """The stations where a pallet may be left without cutting a route."""

    def __init__(self, board: Board) -> None:
        self._board = board
        self.vital = board.network.sole_handovers() | {
            s.name for s in board.site.stations.values() if s.landing
        }
        self._of: dict[tuple[str, str | None], list[Station]] = {}
        for station in board.site.stations.values():
            if station.name not in self.vital and station.name not in board.in_cells:
                for carrier in station.carriers:
                    self._of.setdefault((carrier, station.map), []).append(station)
        self.room = lru_cache(10_000)(self._room)

    def near(self, name: str, trip: Trip) -> list[Station]:
        board, here = self._board, self._board.site.stations[name]

        def others(station: Station) -> list[Stay]:
            queue = board.stations[station.name].place.queue
            return [stay for stay in queue if stay.trip is not trip or stay is trip.stays[0]]

        free = (
            station
            for carrier in here.carriers
            for station in self._of.get((carrier, here.map), ())
            if station.name not in board.closed
            and not board.register.awaited[station.name]
            and not board.stations[station.name].facts.resting
            and all(stay is not stay.trip.stays[-1] for stay in others(station)[-1:])
        )

        def rank(station: Station) -> tuple[bool, bool, float]:
            apart_m = hypot((station.x or 0) - (here.x or 0), (station.y or 0) - (here.y or 0))
            return not station.buffer, bool(others(station)), apart_m

        return sorted(dict.fromkeys(free), key=rank)[:REFUGES_TRIED]

    def _room(self, route: Route) -> int:
        """How many pallets could wait along a route, beside the one on its destination."""
        site, room = self._board.site, 0
        for carrier, level in dict.fromkeys((hop.carrier, site.stations[hop.source].map) for hop in route):
            room += sum(
                station.name not in (route[0].source, route[-1].destination)
                for station in self._of.get((carrier, level), ())
            )
            if belt := site.conveyors.get(carrier):
                room += belt.capacity
            elif fleet := site.fleets.get(carrier):
                starts = (site.roadmap.nodes.get(vehicle.start or "") for vehicle in fleet.vehicles)
                room += sum(node is not None and node.map == level for node in starts) // 2
        return room


class Choices:
    """Made anew for each round."""

    def __init__(self, board: Board, refuges: Refuges, jams: Jams) -> None:
        self._board, self._refuges, self._jams = board, refuges, jams
        trips = board.trips.values()
        self.draining = _to_drain(board)
        self._wanted = {
            trip.task.destination for trip in trips if trip.stuck_s is not None and trip.aim is Aim.DELIVER
        }
        self._under_way = Counter(
            trip.task.destination for trip in trips if trip.started and trip.aim is Aim.DELIVER
        )
        self._heading = Counter(trip.task.destination for trip in trips if trip.booked)

    def pinned(self, trip: Trip, anchor: Stay) -> bool:
        """The pallet cannot be moved from its place now."""
        board = self._board
        assert anchor.place
        carrier = (
            board.carrier_of(trip) if anchor is not trip.stays[0] else board.carriers.get(anchor.place.label)
        )
        station = board.stations.get(anchor.place.name)
        return bool(
            trip.trouble
            or (carrier and carrier.down)
            or (station and station.facts.outage == "out_of_service")
        )

    def admit(self, trip: Trip) -> bool:
        """Whether a pallet that is still at its source may be booked. Counts it in if so."""
        board, task = self._board, trip.task
        destination = board.stations[task.destination]
        if task.destination in board.closed or trip.aim is not Aim.DELIVER:
            return False
        if trip.place.name in self.draining:
            return True
        if self._refilled(task.destination):
            return False
        routes = self._routes(trip.stays[0], (*trip.stops, task.destination))
        if not routes or self._heading[task.destination] + bool(
            destination.facts.resting
        ) > self._refuges.room(routes[0]):
            return False
        self._heading[task.destination] += 1
        return True

    def _refilled(self, station: str) -> bool:
        board = self._board
        return bool(board.register.awaited[station] and board.timetable.on(board.stations[station].place))

    def of(self, trip: Trip, anchor: Stay) -> list[Choice]:
        board, task = self._board, trip.task
        assert anchor.place
        if self.pinned(trip, anchor):
            return [((), WAITS_WELL)]
        if self._jams.holds(trip):
            return [(self._jams.steps(trip, anchor), 0.0), ((), WAITS_WELL)]
        choices: list[Choice] = []
        barred = task.destination in board.closed or self._refilled(task.destination)
        if trip.aim is Aim.DELIVER and (not barred or task.destination == anchor.place.name):
            removal = board.steps.removal(task.destination).index
            routes = self._routes(anchor, (*trip.stops, task.destination))
            choices += [((*self._steps(anchor, route), removal), 0.0) for route in routes]
        choices.append(((), self.ending_price(trip, anchor.place, anchor)))
        cornered = trip.stuck_s is not None or len(choices) == 1 or anchor.place.name in self.draining
        if choices[-1][1] == IN_THE_WAY and cornered and not self._jams.keeps_room_from(trip):
            choices += self._aside(trip, anchor)[:MAX_ASIDE_ROUTES]
        return choices

    def ending_price(self, trip: Trip, place: Place, anchor: Stay) -> float:
        """For keeping `place` for ever."""
        board, there = self._board, place is anchor.place
        if station := board.site.stations.get(place.name):
            if there and place.name in self.draining and anchor is trip.stays[0]:
                return IN_THE_WAY
            if there and not trip.started and anchor is trip.stays[0]:
                return WAITS_WELL
            if place.name in self._refuges.vital or (
                there and place.name in self._wanted and trip.aim is not Aim.SET_DOWN
            ):
                return IN_THE_WAY
            if there:
                return WAITS_WELL
            if self._under_way[place.name] > (trip.started and trip.task.destination == place.name):
                # Two pallets could end on each other's destinations, with no room left to exchange them.
                return (
                    ON_DESTINATION
                    if trip.place.name in self.draining or trip.aim is not Aim.DELIVER
                    else IN_THE_WAY + TIER
                )
            return (
                ON_DESTINATION
                if place.name in self._wanted or self._heading[place.name]
                else ON_BUFFER
                if station.buffer
                else ON_REFUGE
            )
        if not (fleet := board.site.fleet_of.get(place.name)):
            return IN_THE_WAY
        price = self._waiting_price(trip, fleet.name, (anchor if there else trip.stays[-1]).step.source)
        return WAITS_WELL if there and price == ON_VEHICLE else price

    def _waiting_price(self, trip: Trip, fleet: str, station: str) -> float:
        """Half of a floor's vehicles may wait with a pallet that can soon go on; more only to drain a source."""
        if trip.aim is not Aim.DELIVER:
            return IN_THE_WAY
        board, here = self._board, trip.place.name
        vehicles = board.working_at(fleet, station)
        ends = (vehicle.place.queue[-1] for vehicle in vehicles if vehicle.place and vehicle.place.queue)
        waiting = [stay.trip for stay in ends if stay is stay.trip.stays[-1] and stay.trip is not trip]
        if here not in self.draining:
            older = sum(other.since_s <= trip.since_s for other in waiting)
            return ON_VEHICLE if older < len(vehicles) // 2 else IN_THE_WAY
        if len(waiting) < len(vehicles) // 2:
            return ON_VEHICLE
        frees_one = not board.register.awaited[here] and any(
            other.task.destination == here for other in waiting
        )
        return ON_LAST_VEHICLES if len(waiting) + 1 < len(vehicles) or frees_one else IN_THE_WAY

    def _routes(self, anchor: Stay, stops: tuple[str, ...]) -> list[Route]:
        source, aboard = origin(anchor)
        if any(stop in self._board.closed and stop != source for stop in stops[:-1]):
            return []
        return self._board.network.routes(source, stops, aboard)

    def _steps(self, anchor: Stay, route: Route) -> tuple[int, ...]:
        return self._board.steps.along(route, anchor.step if origin(anchor)[1] else None)

    def _aside(self, trip: Trip, anchor: Stay) -> list[Choice]:
        board = self._board
        source, aboard = origin(anchor)
        onward = board.register.network.routes(
            source, (*trip.stops, trip.task.destination), aboard, choice=False
        )
        way = onward[0] if onward else ()
        choices: list[Choice] = []
        for hop in way[bool(aboard) :] if trip.started else way[:1]:
            on_vehicle = hop.carrier in board.site.fleets
            if on_vehicle and (price := self._waiting_price(trip, hop.carrier, hop.source)) < IN_THE_WAY:
                pick = board.steps.step((Act.PICK, hop.carrier, hop.source, "", 0)).index
                routes = (
                    self._routes(anchor, (hop.source,))
                    if hop.source == source or hop.source not in board.closed
                    else []
                )
                choices += [((*self._steps(anchor, route), pick), price) for route in routes[:1]]
        lift = board.site.lifts.get(aboard or "")
        stops = (source, *(hop.destination for hop in way), *(lift.stations if lift else ()))
        refuges = dict.fromkeys(refuge for stop in stops for refuge in self._refuges.near(stop, trip))
        if not refuges and not choices and source in self.draining:  # any floor will do
            far = (
                refuge for stop in sorted(self._refuges.vital) for refuge in self._refuges.near(stop, trip)
            )
            refuges = dict.fromkeys(islice(far, MAX_ASIDE_ROUTES))
        for refuge in refuges:
            place = board.stations[refuge.name].place
            if place is not anchor.place and not (trip.stops and refuge.name == trip.task.destination):
                price = self.ending_price(trip, place, anchor)
                choices += [
                    (self._steps(anchor, route), price) for route in self._routes(anchor, (refuge.name,))[:1]
                ]
        return choices


def _to_drain(board: Board) -> set[str]:
    """For each ring of pallets that stand on each other's destinations, the station to empty first."""
    unbooked = [trip for trip in board.trips.values() if not trip.booked and trip.aim is Aim.DELIVER]
    bound_for = {
        trip.place.name: trip.task.destination
        for trip in unbooked
        if trip.place.name in board.stations and not trip.trouble
    }
    wanted = {trip.task.destination for trip in unbooked}
    ring_of: dict[str, str | None] = {}  # by station, the name of the ring that it waits for
    for station in bound_for:
        chain: dict[str, None] = {}
        while station in bound_for and station not in ring_of and station not in chain:
            chain[station] = None
            station = bound_for[station]
        ring_of |= dict.fromkeys(chain, station if station in chain else ring_of.get(station))
    frees_vehicle = {trip.task.destination for trip in unbooked if trip.place.name in board.carriers}
    first: dict[str, tuple[int, bool, str]] = {}
    for station, ring in ring_of.items():
        if ring and station in wanted:
            queue = len(board.register.awaited[station]), station not in frees_vehicle, station
            first[ring] = min(first.get(ring, queue), queue)
    return {station for *_, station in first.values()}
