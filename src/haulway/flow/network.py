"""The routes that a site allows: chains of legs, each by one carrier between two stations.

A pallet is set down on its way only at a landing, a hand-over, a buffer or a compulsory stop. Where two
fleets share several stations on a map, they hand over at the buffers among them if there are any. One carrier
takes two legs in a row only to park the pallet on a buffer, and a route does that at most once. No route
touches its destination before the end, since people would take the pallet away there.
"""

import heapq
import itertools
from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence
from functools import lru_cache, partial
from math import inf
from typing import Literal, NamedTuple

from haulway.errors import RefusedError
from haulway.site.model import Site, Station
from haulway.site.problems import suggestion

DIRECT_ROUTES = 4
PARKING_ROUTES = 2
CANDIDATES = 20  # to choose the direct routes from, where parallel hoists multiply the ways
MAX_PARTIAL_ROUTES = 2000
DETOUR_SHARE = 1.5  # of the fastest route
DETOUR_S = 120  # on top of that share
REMEMBERED_TRIPS = 20_000


class Hop(NamedTuple):
    carrier: str
    source: str
    destination: str


Route = tuple[Hop, ...]


def _always(carrier: str, station: str) -> bool:
    return True


class _TimesTo(dict[str, float]):
    """Least seconds from each transit station to one destination, whatever the rules on changing carriers.

    It searches only as far as it is asked, so a trip within one building does not cost more in a larger plant.
    """

    def __init__(self, inward: Callable[[str], list[tuple[str, float]]], destination: str) -> None:
        self._inward, self._frontier = inward, [(0.0, destination)]
        self._so_far_s = {destination: 0.0}

    def __missing__(self, station: str) -> float:
        while self._frontier:
            rest_s, there = heapq.heappop(self._frontier)
            if there not in self:
                self[there] = rest_s
                for here, hop_s in self._inward(there):
                    if rest_s + hop_s < self._so_far_s.get(here, inf):
                        self._so_far_s[here] = rest_s + hop_s
                        heapq.heappush(self._frontier, (rest_s + hop_s, here))
                if there == station:
                    return rest_s
        return inf


class Network:
    """`serves` says whether a carrier works at a station now, and no route leads over a `closed` one.

    Call `forget` when either changes. A closed source or destination is the caller's business.
    """

    def __init__(
        self, site: Site, serves: Callable[[str, str], bool] = _always, closed: Container[str] = ()
    ) -> None:
        self._closed = closed
        self._site = site
        self._serves = serves
        self._transit: dict[str, list[str]] = {}
        for station in site.stations.values():
            if station.buffer or station.handover:
                for carrier in station.carriers:
                    self._transit.setdefault(carrier, []).append(station.name)
        self._buffered: set[tuple[str | None, str, str | None]] = {
            (one, other, station.map)
            for station in site.stations.values()
            if station.buffer
            for one, other in itertools.permutations(station.carriers, 2)
            if self.kind(one) == self.kind(other) == "agv"
        }
        self.hop_s = lru_cache(10 * REMEMBERED_TRIPS)(self._hop_s)
        self._between = lru_cache(REMEMBERED_TRIPS)(self._choose)
        self._onward = lru_cache(REMEMBERED_TRIPS)(self._hops_on)
        self._inward = lru_cache(REMEMBERED_TRIPS)(self._hops_into)
        self._remaining_s = lru_cache(REMEMBERED_TRIPS // 10)(partial(_TimesTo, self._inward))

    def forget(self) -> None:
        self._between.cache_clear()
        self._onward.cache_clear()
        self._inward.cache_clear()
        self._remaining_s.cache_clear()

    def kind(self, carrier: str) -> Literal["agv", "lift", "conveyor"]:
        return (
            "lift"
            if carrier in self._site.lifts
            else "conveyor"
            if carrier in self._site.conveyors
            else "agv"
        )

    def sole_handovers(self) -> set[str]:
        """The stations without which two fleets could not hand over on their map."""
        shared: dict[tuple[str, str, str | None], list[str]] = {}
        for station in self._site.stations.values():
            for one, other in itertools.combinations(station.carriers, 2):
                if station.buffer or (one, other, station.map) not in self._buffered:
                    shared.setdefault((one, other, station.map), []).append(station.name)
        return {names[0] for names in shared.values() if len(names) == 1}

    def route_s(self, route: Route) -> float:
        return sum(self.hop_s(*hop) for hop in route)

    def routes(
        self, source: str, stops: Sequence[str], aboard: str | None = None, *, choice: bool = True
    ) -> list[Route]:
        """Ways from `source` over each of `stops` in turn, fastest first. Without `choice`, only that one.

        With `aboard`, that carrier has taken the pallet at `source`, and may also put it back there.
        """
        if stops[-1] in stops[:-1]:
            return []
        found = self._between(source, stops[0], stops[-1], aboard, choice)
        for here, there in itertools.pairwise(stops):
            onward = self._between(here, there, stops[-1], None, choice)
            joined = (first + rest for first in found for rest in onward)
            found = sorted(joined, key=self.route_s)[: DIRECT_ROUTES + PARKING_ROUTES]
        return found

    def fastest(self, source: str, destination: str) -> Route:
        """The route of a new task. Refuses a task that this site cannot carry out."""
        if station_named(self._site, source) is station_named(self._site, destination):
            raise RefusedError("SAME_STATION", f"{source} is both the source and the destination")
        stops = self._site.compulsory_stops(source, destination)
        if routes := self.routes(source, (*stops, destination), choice=False):
            return routes[0]
        over = f" over the compulsory stops {', '.join(stops)} without passing {destination}" if stops else ""
        raise RefusedError("NO_ROUTE", f"no carriers lead from {source} to {destination}{over}")

    def _hop_s(self, carrier: str, source: str, destination: str) -> float:
        site = self._site
        if lift := site.lifts.get(carrier):
            return 2 * lift.transfer_s + lift.ride_s(source, destination)
        if belt := site.conveyors.get(carrier):
            return belt.travel_s if (source, destination) == (belt.source, belt.destination) else inf
        fleet = site.fleets.get(carrier) or site.vendor_fleets[carrier]
        return fleet.pick_s + site.times.between_s(carrier, source, destination, True) + fleet.drop_s

    def _hops_into(self, there: str) -> list[tuple[str, float]]:
        """The transit stations from which one hop leads there, each with its seconds."""
        timed = (
            (here, self.hop_s(carrier, here, there))
            for carrier in self._site.stations[there].carriers
            if self._serves(carrier, there)
            for here in self._transit.get(carrier, ())
            if here not in self._closed and self._serves(carrier, here)
        )
        return [(here, hop_s) for here, hop_s in timed if hop_s < inf]

    def _hops_on(self, last: str | None, here: str) -> list[tuple[str, list[tuple[Hop, float]]]]:
        """The carriers that may take a pallet on from where `last` has put it, each with its hops to transit."""
        station = self._site.stations[here]
        return [
            (carrier, self._hops_of(carrier, here))
            for carrier in station.carriers
            if carrier != last
            and (station.buffer or (last, carrier, station.map) not in self._buffered)
            and self._serves(carrier, here)
        ]

    def _hops_of(self, carrier: str, here: str) -> list[tuple[Hop, float]]:
        hops = (Hop(carrier, here, there) for there in self._transit.get(carrier, ()))
        timed = ((hop, self.hop_s(*hop)) for hop in hops if self._serves(carrier, hop.destination))
        return [(hop, hop_s) for hop, hop_s in timed if hop_s < inf]

    def _choose(
        self, source: str, destination: str, end: str, aboard: str | None, choice: bool
    ) -> list[Route]:
        """One stretch of a trip that ends at `end`."""
        if source == destination and aboard is None:
            return [()]
        found = list(
            itertools.islice(self._search(source, destination, end, aboard), CANDIDATES if choice else 1)
        )
        if not (found and choice):
            return found
        limit_s = self.route_s(found[0]) * DETOUR_SHARE + DETOUR_S
        chosen: list[Route] = []
        uses: Counter[str] = Counter()  # routes that share their lifts would all wait for the same ones
        while found and len(chosen) < DIRECT_ROUTES:
            route = min(found, key=lambda way: sum(self.hop_s(*hop) * (1 + uses[hop.carrier]) for hop in way))
            found.remove(route)
            chosen.append(route)
            uses.update(hop.carrier for hop in route if hop.carrier in self._site.lifts)
        parking = sorted(
            (way for route in chosen for way in self._parking(route, end, aboard)), key=self.route_s
        )
        chosen += [route for route in parking[:PARKING_ROUTES] if self.route_s(route) <= limit_s]
        return sorted(chosen, key=self.route_s)

    def _search(self, source: str, destination: str, end: str, aboard: str | None) -> Iterator[Route]:
        """Fastest first, and without parking."""
        remaining_s, last_carriers = self._remaining_s(destination), self._site.stations[destination].carriers
        frontier: list[tuple[float, float, Route]] = [(0.0, 0.0, ())]
        limit_s = inf
        for _ in range(MAX_PARTIAL_ROUTES):
            if not frontier:
                return
            total_s, spent_s, route = heapq.heappop(frontier)
            if total_s > limit_s:
                return
            here = route[-1].destination if route else source
            if route and here == destination:
                limit_s = min(limit_s, total_s * DETOUR_SHARE + DETOUR_S)
                yield route
                continue
            visited = {hop.destination for hop in route} | {destination, end, end if aboard else source}
            if aboard and not route:
                onward = [(aboard, self._hops_of(aboard, here))]
            else:
                onward = self._onward(route[-1].carrier if route else None, here)
            for carrier, hops in onward:
                for hop, hop_s in hops:
                    if hop.destination not in visited and remaining_s[hop.destination] < inf:
                        reached_s = spent_s + hop_s
                        if (at_least_s := reached_s + remaining_s[hop.destination]) <= limit_s:
                            heapq.heappush(frontier, (at_least_s, reached_s, (*route, hop)))
                if carrier in last_carriers and self._serves(carrier, destination):
                    hop = Hop(carrier, here, destination)
                    if (reached_s := spent_s + self.hop_s(*hop)) < inf:
                        heapq.heappush(frontier, (reached_s, reached_s, (*route, hop)))

    def _parking(self, route: Route, end: str, aboard: str | None) -> Iterator[Route]:
        """The same route, with one of its vehicles' legs broken at a buffer."""
        visited = {hop.destination for hop in route} | {end, end if aboard else route[0].source}
        for at, (carrier, source, destination) in enumerate(route):
            for first, _ in self._hops_of(carrier, source) if self.kind(carrier) == "agv" else ():
                buffer = first.destination
                if (
                    self._site.stations[buffer].buffer
                    and buffer not in visited
                    and buffer not in self._closed
                ):
                    yield (*route[:at], first, Hop(carrier, buffer, destination), *route[at + 1 :])


def station_named(site: Site, name: str) -> Station:
    """Refuses an unknown name, and suggests the nearest known one."""
    if station := site.stations.get(name):
        return station
    raise RefusedError("UNKNOWN_STATION", f"there is no station {name!r}{suggestion(name, site.stations)}")
