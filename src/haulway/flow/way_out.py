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

MAX_ARRANGEMENTS = 30_000
PAUSE_EVERY = 100  # arrangements
GUIDES = 4  # the pallets nearest to delivery, for which the search makes room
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

    def search(self, goals: Collection[int]) -> Generator[None, None, list[Move]]:
        """For the pallets with these numbers, and those that people have yet to add. Empty if it finds none."""
        start = self._start
        guides = sorted(goals, key=lambda number: self._estimate(start, [number]))[:GUIDES]
        came_by: dict[Arrangement, tuple[Arrangement, Move] | None] = {start: None}
        frontier = [(0, 0, 0, start)]
        while frontier and len(came_by) < MAX_ARRANGEMENTS:
            _, _, spent, before = heapq.heappop(frontier)
            for number, move in self._moves(before):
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
                    heapq.heappush(
                        frontier, (cost + self._estimate(after, guides), len(came_by), cost, after)
                    )
                    if len(came_by) % PAUSE_EVERY == 0:
                        yield
        return []

    def _after(self, before: Arrangement, number: int, move: Move) -> Arrangement:
        after = list(before)
        after[number] = move.end
        for next_up in () if move.start.aboard else self._to_come(before, move.start.station)[:1]:
            after[next_up] = self._pallets[next_up].spot
        return tuple(after)

    def _to_come(self, arrangement: Arrangement, station: str) -> list[int]:
        return [number for number in self._queues.get(station, ()) if arrangement[number] is None]

    def _use(self, arrangement: Arrangement) -> Counter[str | Pool]:
        return Counter(
            self._pool(spot.aboard, spot.station) if spot.aboard else spot.station
            for spot in arrangement
            if spot
        )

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

    def _moves(self, arrangement: Arrangement) -> Iterator[tuple[int, Move]]:
        site, use = self._board.site, self._use(arrangement)
        for number, (pallet, spot) in enumerate(zip(self._pallets, arrangement, strict=True)):
            if not spot or (
                pallet.behind is not None and arrangement[pallet.behind] == self._start[pallet.behind]
            ):
                continue
            for carrier in [spot.aboard] if spot.aboard else site.stations[spot.station].carriers:
                pool = self._pool(carrier, spot.station)
                if not spot.aboard and use[pool] >= len(pool):
                    continue
                ends = [
                    Spot(station, None, spot.stops[spot.stops[:1] == (station,) :])
                    for station in self._reach(carrier, spot.station)
                    if not use[station] and self._may_use(station, spot, pallet.task)
                ]
                if not spot.aboard and (carrier in site.fleets or carrier in site.lifts):
                    ends.append(spot._replace(aboard=carrier))
                for end in ends:
                    if end == (pallet.task.destination, None, ()) or self._route(
                        end, pallet.task.destination
                    ):
                        yield number, Move(pallet.task, carrier, spot, end)

    def _may_use(self, name: str, spot: Spot, task: Task) -> bool:
        board, station = self._board, self._board.site.stations[name]
        if name == (*spot.stops, task.destination)[0]:
            return True
        kept_free = (name in board.in_cells or board.register.awaited[name]) and not station.handover
        return name != task.destination and not kept_free

    def _pool_at(self, carrier: str, station: str) -> Pool:
        working = self._board.working_at(carrier, station)
        return tuple(one.name for one in working if not (one.outage or one.name in self._taken))

    def _reach_of(self, carrier: str, source: str) -> list[str]:
        board = self._board
        return [
            name
            for name, station in board.site.stations.items()
            if carrier in station.carriers
            and not (name in self._taken or name in board.closed)
            and board.network.hop_s(carrier, source, name) < inf
        ]

    def _route_of(self, spot: Spot, destination: str) -> Route:
        """The way that is open now; else the one that the site has, once all is in service."""
        for network in (self._board.network, self._board.register.network):
            if routes := network.routes(spot.station, (*spot.stops, destination), spot.aboard, choice=False):
                return routes[0]
        return ()
