"""Finds a way through a tight spot, where vehicles must back out and make room in turn.

It looks only at where everyone rests once all plans are done, and moves one vehicle at a time. Such a
sequence can always be appended to the plans, and needs no timing.

The search is over whole arrangements. The vehicle takes a step, pushing others on ahead, and then as many as
can leave its route do. Arrangements in which it stands somewhere new, or has fewer in its way, come first.
Single steps of the others come last: with them the search is complete, up to its budget.
"""

import heapq
from collections import Counter
from collections.abc import Collection, Generator, Iterator, Mapping
from itertools import count

from haulway.site.moves import Floats
from haulway.traffic.arrays import NEVER
from haulway.traffic.graph import Graph, Part
from haulway.traffic.search import FAR_S

Move = tuple[int, int]  # a vehicle, and the shape of the arc that it takes
Spots = frozenset[int]

OCCUPIED_S = 15  # for driving where another must first make room
ON_THE_ROUTE_S = 120  # for stepping aside to a place from which it must move again
BLOCKER_S = 60
MAX_LOOK = 300  # stances, for one vehicle that steps aside
MAX_CHAIN = 60  # vehicles that push each other
MAX_NEAR = 12  # vehicles whose single steps are tried


class Tangle:
    def __init__(self, graph: Graph, resting: Mapping[int, int], fixed: Collection[int]) -> None:
        """`resting` has the shape of each vehicle's stance."""
        self._graph = graph
        self._spots: dict[int, Spots] = {}
        self._arcs: dict[int, list[tuple[int, int, float, Spots]]] = {}
        self._start = {who: shape for who, shape in resting.items() if who not in fixed}
        covered = Counter(spot for shape in resting.values() for spot in self.spots(shape))
        self.walls = frozenset(spot for spot, times in covered.items() if times > 1).union(
            *(self.spots(resting[who]) for who in fixed if who in resting)
        )
        self._at = dict(self._start)
        self._owner = {spot: who for who, shape in self._at.items() for spot in self.spots(shape)}
        self._log: list[tuple[int, int, int]] = []  # vehicle, arc's shape, stance's shape before
        self._routes: dict[int, tuple[int, Spots]] = {}
        self.spent = 0

    def spots(self, shape: int) -> Spots:
        if (spots := self._spots.get(shape)) is None:
            spots = self._spots[shape] = frozenset(self._graph.spots_of(shape))
        return spots

    def solve(
        self, who: int, part: Part, to_go_s: Floats, loads: bool, budget: int
    ) -> Generator[None, None, list[Move] | None]:
        """Takes `who` to a stance with no time to go, with room for a load if it `loads`. Yields to pause."""
        self._who, self._part, self._to_go_s, self._loads = who, part, to_go_s, loads
        if self._left_s(self._at[who]) >= FAR_S:
            return None
        order, seen, novelty = count(), set[object](), Counter[tuple[int, int]]()
        heap: list[tuple[int, float, int, bool, tuple[Move, ...]]] = []
        options: Iterator[bool] = iter([True])
        while True:
            for evacuate in options:
                yield
                self._limit = self.spent + 4 * MAX_LOOK
                stance = self._at[who]
                if evacuate:
                    yield from self._evacuate()
                if not (blockers := self._on(self._route(stance)[1], who)):
                    while self._left_s(self._at[who]):
                        self._move(who, self._route(self._at[who])[0])
                    return [(mover, shape) for mover, shape, _ in self._log]
                # Others with the same stance and load are as good as each other.
                moved = Counter(self._at[each] for each in {entry[0] for entry in self._log})
                moved.subtract(self._start[each] for each in {entry[0] for entry in self._log})
                if (key := (stance, frozenset(item for item in moved.items() if item[1]))) not in seen:
                    seen.add(key)
                    moves = tuple((mover, shape) for mover, shape, _ in self._log)
                    cost = self._left_s(stance) + BLOCKER_S * len(blockers) + len(moves)
                    rank = novelty[stance, len(blockers)]
                    novelty[stance, len(blockers)] += 1
                    heapq.heappush(heap, (rank, cost, next(order), False, moves))
                    heapq.heappush(heap, (rank + 2, cost, next(order), True, moves))
            if not heap or self.spent > budget:
                return None
            _, _, _, others, moves = heapq.heappop(heap)
            self._undo(0)
            for move in moves:
                self._move(*move)
            self.spent += 1 + len(moves) // 4
            options = self._steps_of_others() if others else self._own_steps()

    def _own_steps(self) -> Iterator[bool]:
        who, mark = self._who, len(self._log)
        for shape, after, _, spots in self._ways(self._at[who]):
            if self._left_s(after) < FAR_S:
                # Those ahead are best pushed off its route; but that may fill the only room for a later step.
                for route in (self._route(after)[1], frozenset[int]())[: 2 if self._on(spots, who) else 1]:
                    self._limit = self.spent + 10 * MAX_LOOK
                    if self._clear(spots, spots, frozenset([who]), route) is None:
                        self._move(who, shape)
                        yield True
                    self._undo(mark)

    def _steps_of_others(self) -> Iterator[bool]:
        mark = len(self._log)
        for other in self._neighbours():
            for shape, _, _, spots in self._ways(self._at[other]):
                self.spent += 2
                if not self._on(spots, other):
                    self._move(other, shape)
                    yield False
                    self._undo(mark)

    def _neighbours(self) -> list[int]:
        """Those on the route, and then the nearest to them and to the vehicle."""
        found = dict.fromkeys(self._on(self._route(self._at[self._who])[1], self._who))
        stances = [self._at[each] for each in (self._who, *found)]
        known = set(stances)
        for stance in stances:
            for _, after, _, spots in self._ways(stance):
                found |= dict.fromkeys(self._on(spots, self._who))
                if after not in known and len(known) < MAX_LOOK and len(found) < MAX_NEAR:
                    known.add(after)
                    stances.append(after)
        self.spent += len(stances) // 2
        return list(found)

    def _evacuate(self) -> Iterator[None]:
        who, route = self._who, self._route(self._at[self._who])[1]
        stuck = frozenset([who])
        while waiting := [other for other in self._on(route, who) if other not in stuck]:
            for other in waiting:
                self._limit = self.spent + 4 * MAX_LOOK
                if not self.spots(self._at[other]).isdisjoint(route):
                    if not self._vacate(other, route, frozenset([who]), frozenset()):
                        stuck |= {other}
                    yield

    def _clear(self, spots: Spots, banned: Spots, fixed: frozenset[int], shunned: Spots) -> int | None:
        """Gets all but the fixed off the spots. Returns the first that cannot go."""
        for other in self._on(spots, -1):
            if other in fixed or self.spots(self._at[other]).isdisjoint(spots):
                continue
            if not self._vacate(other, banned, fixed, shunned):
                return other
        return None

    def _vacate(self, who: int, banned: Spots, fixed: frozenset[int], shunned: Spots) -> bool:
        mark, fixed = len(self._log), fixed | {who}
        while self.spent < self._limit and len(fixed) < MAX_CHAIN:
            if not (path := self._way_out(who, banned, fixed, shunned)):
                break
            swept = frozenset[int]().union(*map(self.spots, path))
            if (stuck := self._clear(swept, banned | swept, fixed, shunned)) is None:
                for shape in path:
                    self._move(who, shape)
                return True
            self._undo(mark)
            fixed |= {stuck}
        return False

    def _way_out(self, who: int, banned: Spots, fixed: frozenset[int], shunned: Spots) -> list[int]:
        start, owner = self._at[who], self._owner
        heap, came = [(0.0, start, start, -1)], dict[int, tuple[int, int]]()
        best, best_s = start, NEVER
        while heap and heap[0][0] < best_s and len(came) < MAX_LOOK:
            cost_s, stance, before, arc = heapq.heappop(heap)
            if stance in came:
                continue
            came[stance], standing = (before, arc), self.spots(stance)
            if stance != start and standing.isdisjoint(banned) and self._graph.sound[stance]:
                total_s = cost_s + (0 if standing.isdisjoint(shunned) else ON_THE_ROUTE_S)
                if total_s < best_s:
                    best, best_s = stance, total_s
            for shape, after, takes_s, spots in self._ways(stance):
                if after not in came:
                    met = {owner[spot] for spot in spots - standing if spot in owner} - {who}
                    if fixed.isdisjoint(met):
                        heapq.heappush(heap, (cost_s + takes_s + OCCUPIED_S * len(met), after, stance, shape))
        self.spent += len(came)
        path = []
        while best != start:
            best, arc = came[best]
            path.append(arc)
        return path[::-1]

    def _ways(self, stance: int) -> list[tuple[int, int, float, Spots]]:
        """From the shape of a stance: those of each arc and its end, its cost, and its spots."""
        if (ways := self._arcs.get(stance)) is None:
            lanes, load = self._graph.lanes, stance & 1
            ways = self._arcs[stance] = []
            for arc in range(*lanes.arcs[stance >> 1].tolist()):
                cost_s, spots = (
                    lanes.takes_s.item(arc) + lanes.toll_s.item(2 * arc + load),
                    self.spots(2 * arc + load),
                )
                if cost_s < NEVER and spots.isdisjoint(self.walls):
                    ways.append((2 * arc + load, 2 * lanes.target.item(arc) + load, cost_s, spots))
        return ways

    def _left_s(self, stance: int) -> float:
        like = self._graph.lanes.like.item(stance >> 1)
        left_s = self._to_go_s.item(like - self._part.first) if like < self._graph.first_spare else NEVER
        if like == stance >> 1 < self._graph.first_spare or not left_s:
            return float(left_s)
        return min(
            (cost_s + self._left_s(after) for _, after, cost_s, _ in self._ways(stance)), default=NEVER
        )

    def _route(self, start: int) -> tuple[int, Spots]:
        """The first arc of the shortest route from a stance, and all the spots of that route."""
        if start not in self._routes:
            stance, path = start, []
            while self._left_s(stance):
                shape, stance, _, _ = min(self._ways(stance), key=lambda way: way[2] + self._left_s(way[1]))
                path.append(shape)
            path.append(stance | self._loads)
            self.spent += len(path)
            self._routes[start] = path[0], frozenset[int]().union(*map(self.spots, path))
        return self._routes[start]

    def _on(self, spots: Spots, beside: int) -> list[int]:
        return sorted({self._owner[spot] for spot in spots if spot in self._owner} - {beside})

    def _move(self, who: int, shape: int) -> None:
        self._log.append((who, shape, self._at[who]))
        self._put(who, 2 * self._graph.lanes.target.item(shape >> 1) + (shape & 1))

    def _undo(self, mark: int) -> None:
        while len(self._log) > mark:
            who, _, stance = self._log.pop()
            self._put(who, stance)

    def _put(self, who: int, stance: int) -> None:
        for spot in self.spots(self._at[who]):
            del self._owner[spot]
        self._at[who] = stance
        self._owner.update(dict.fromkeys(self.spots(stance), who))
