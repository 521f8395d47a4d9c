"""Searches for the way out of a jam: moves of one pallet at a time, of which the last delivers one.

Booking plans each trip by itself. Where room is short, it can take several pallets stepping aside in the right
order, so this search goes over whole arrangements. It knows no times. It counts on people refilling a source at
once, since that leaves least room.
"""

import heapq
from collections import Counter
from collections.abc import Collection, Generator, Iterator
from functools import cache
from math import inf
from typing import NamedTuple

from haulway.flow.board import Board
from haulway.flow.network import Route
from haulway.flow.tasks import Task

PAUSE_EVERY = 100  # arrangements
GUIDES = 4  # the pallets nearest to delivery, for which the search makes room
BYSTANDERS_PRICE = 6  # in moves, for looking at the pallets that are not in the guides' way
REFUGES_TRIED = 3  # the nearest free ones, for each move
REFILL_PRICE = 2  # in moves: a pallet that people add takes room for good

Pool = tuple[str, ...]  # the carriers of one fleet, lift or conveyor that can stand in for each other


class Spot(NamedTuple):
    station: str
    aboard: str | None  # the fleet, lift or conveyor that has taken the pallet at that station
    stops: tuple[str, ...]  # the compulsory ones that are still to come


class Pallet(NamedTuple):
    task: Task
    spot: Spot
    awaited: bool = False  # people put it there once those before it are gone
    behind: int | None = None  # on a conveyor, the number of the pallet ahead


class Move(NamedTuple):
    task: Task
    carrier: str
    start: Spot
    end: Spot


Arrangement = tuple[Spot | None, ...]  # by pallet; None until people have put it down


class WayOut:
    """`taken` names the stations and carriers that other pallets keep for good."""

    def __init__(self, board: Board, pallets: list[Pallet], taken: set[str]) -> None:
        self._board, self._pallets, self._taken = board, pallets, taken
        self._start: Arrangement = tuple(None if pallet.awaited else pallet.spot for pallet in pallets)
        self._queues: dict[str, list[int]] = {}
        for number, pallet in enumerate(pallets):
            if pallet.awaited:
                self._queues.setdefault(pallet.spot.station, []).append(number)
        self._pool, self._reach, self._route = (
            cache(self._pool_at),
            cache(self._reach_of),
            cache(self._route_of),
        )

    def search(self, goals: Collection[int], budget: int) -> Generator[None, None, list[Move]]:
        """For the pallets with these numbers, and those that people have yet to add.

        Empty if it finds none within a budget of so many arrangements.
        """
        wanted = (pallet for number, pallet in enumerate(self._pallets) if number in goals or pallet.awaited)
        if all(pallet.task.destination in self._taken for pallet in wanted):
            return []  # else one held pallet would cost a whole budget in each round
        start, everyone = self._start, set(range(len(self._pallets)))
        guides = sorted(goals, key=lambda number: self._estimate(start, [number]))[:GUIDES]
        came_by: dict[Arrangement, tuple[Arrangement, Move] | None] = {start: None}
        frontier = [(0, 0, 0, start, True)]
        while frontier and len(came_by) < budget:
            rank, turn, spent, before, first_look = heapq.heappop(frontier)
            if first_look:  # on a large site, most pallets have nothing to do with it
                heapq.heappush(frontier, (rank + BYSTANDERS_PRICE, turn, spent, before, False))
            involved = self._involved(before, guides)
            for number, move in self._moves(before, involved if first_look else everyone - involved):
                if move.end == (move.task.destination, None, ()):
                    if number in goals or self._pallets[number].awaited:
                        moves = [move]
                        while last := came_by[before]:
                            before, move = last
                            moves.append(move)
                        return moves[::-1]
                elif (after := self._after(before, number, move)) not in came_by:
                    came_by[after] = before, move
                    cost = spent + 1 + REFILL_PRICE * (before.count(None) - after.count(None))
                    rank = cost + self._estimate(after, guides)
                    heapq.heappush(frontier, (rank, len(came_by), cost, after, True))
                    if len(came_by) % PAUSE_EVERY == 0:
                        yield
        return []

    def _involved(self, arrangement: Arrangement, guides: list[int]) -> set[int]:
        """The guides, the pallets on their way, and those that have already moved."""
        way: set[str | Pool] = set()
        for number in guides:
            for hop in self._route(arrangement[number], self._pallets[number].task.destination):
                way |= {hop.destination, self._pool(hop.carrier, hop.source)}
        return {
            number
            for number, spot in enumerate(arrangement)
            if spot and (number in guides or spot != self._start[number] or self._place(spot) in way)
        }

    def _place(self, spot: Spot) -> str | Pool:
        return self._pool(spot.aboard, spot.station) if spot.aboard else spot.station

    def _after(self, before: Arrangement, number: int, move: Move) -> Arrangement:
        after = list(before)
        after[number] = move.end
        for next_up in () if move.start.aboard else self._to_come(before, move.start.station)[:1]:
            after[next_up] = self._pallets[next_up].spot
        return tuple(after)

    def _to_come(self, arrangement: Arrangement, station: str) -> list[int]:
        return [number for number in self._queues.get(station, ()) if arrangement[number] is None]

    def _use(self, arrangement: Arrangement) -> Counter[str | Pool]:
        return Counter(self._place(spot) for spot in arrangement if spot)

    def _estimate(self, arrangement: Arrangement, guides: list[int]) -> int:
        """Twice the moves that the nearest of them needs, with one or two for each pallet in its way."""
        use = self._use(arrangement)

        def moves(number: int) -> int:
            spot = arrangement[number]
            assert spot
            route = self._route(spot, self._pallets[number].task.destination)
            pools = [self._pool(hop.carrier, hop.source) for hop in route[bool(spot.aboard) :]]
            full = [
                hop.destination for hop in route if use[hop.destination] or hop.destination in self._taken
            ]
            in_the_way = sum(1 + len(self._to_come(arrangement, station)) for station in full)
            return len(route) + 2 * in_the_way + sum(use[pool] >= len(pool) for pool in pools)

        return 2 * min(map(moves, guides))

    def _moves(self, arrangement: Arrangement, numbers: set[int]) -> Iterator[tuple[int, Move]]:
        site, use = self._board.site, self._use(arrangement)
        for number in sorted(numbers):
            pallet, spot = self._pallets[number], arrangement[number]
            if not spot or (
                pallet.behind is not None and arrangement[pallet.behind] == self._start[pallet.behind]
            ):
                continue
            for carrier in [spot.aboard] if spot.aboard else site.stations[spot.station].carriers:
                pool = self._pool(carrier, spot.station)
                if not spot.aboard and use[pool] >= len(pool):
                    continue
                free = [name for name in self._reach(carrier, spot.station) if not use[name]]
                ends = [
                    Spot(station, None, spot.stops[spot.stops[:1] == (station,) :])
                    for station in self._worth_trying(free, spot, pallet.task)
                ]
                if not spot.aboard and (carrier in site.fleets or carrier in site.lifts):
                    ends.append(spot._replace(aboard=carrier))
                for end in ends:
                    if end == (pallet.task.destination, None, ()) or self._route(
                        end, pallet.task.destination
                    ):
                        yield number, Move(pallet.task, carrier, spot, end)

    def _worth_trying(self, free: list[str], spot: Spot, task: Task) -> Iterator[str]:
        board, refuges = self._board, 0
        for name in free:
            if name == (*spot.stops, task.destination)[0]:
                yield name
            elif name == task.destination:
                continue  # people would take it away
            elif board.site.stations[name].handover:
                yield name
            elif refuges < REFUGES_TRIED and not (name in board.in_cells or board.register.awaited[name]):
                refuges += 1
                yield name

    def _pool_at(self, carrier: str, station: str) -> Pool:
        working = self._board.working_at(carrier, station)
        return tuple(one.name for one in working if not (one.outage or one.name in self._taken))

    def _reach_of(self, carrier: str, source: str) -> list[str]:
        """Nearest first."""
        board = self._board
        hop_s = {
            name: board.network.hop_s(carrier, source, name)
            for name, station in board.site.stations.items()
            if carrier in station.carriers and not (name in self._taken or name in board.closed)
        }
        return sorted((name for name in hop_s if hop_s[name] < inf), key=hop_s.__getitem__)

    def _route_of(self, spot: Spot, destination: str) -> Route:
        """The way that is open now; else the one that the site has, once all is in service."""
        for network in (self._board.network, self._board.register.network):
            if routes := network.routes(spot.station, (*spot.stops, destination), spot.aboard, choice=False):
                return routes[0]
        return ()
