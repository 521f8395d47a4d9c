"""Finds a way through a tight spot, where vehicles must back out and make room in turn.

It looks only at where everyone rests once all plans are done, and moves one vehicle at a time. Such a
sequence can always be appended to the plans, and needs no timing.

The search is over whole arrangements. The vehicle takes a step or two, for which others make room, and then
as many as can leave its route do. Arrangements in which it stands somewhere new, or has fewer in its way, come
first. Single steps of the others come last: with them it tries every arrangement, up to its budget.
"""

import heapq
from collections import Counter
from collections.abc import Iterator
from itertools import count

from haulway.site.moves import Floats
from haulway.traffic.arrangement import MAX_LOOK, NONE, Arrangement, Move, Spots, Way
from haulway.traffic.arrays import NEVER
from haulway.traffic.graph import Part
from haulway.traffic.search import FAR_S

BLOCKER_S = 30
MAX_NEAR = 12  # vehicles whose single steps are tried
MAX_LOOSENINGS = 20


class Tangle:
    def __init__(self, yard: Arrangement, who: int, part: Part, to_go_s: Floats, loads: bool) -> None:
        """`who` is to reach a stance with no time to go, and to have room for a load there if it `loads`."""
        self._yard, self._who, self._part, self._to_go_s, self._loads = yard, who, part, to_go_s, loads
        self.solved = False
        self._alone = frozenset([who])
        self._routes: dict[int, tuple[list[int], Spots]] = {}
        self._kinds: dict[int, object] = {}

    def solve(self, budget: int) -> Iterator[None]:
        """Yields wherever it can pause. If it ends `solved`, the arrangement has made the moves."""
        yard, who = self._yard, self._who
        if who not in yard.at or self._left_s(yard.at[who]) >= FAR_S:
            return
        order, seen, novelty = count(), set[object](), Counter[tuple[object, int]]()
        heap: list[tuple[int, float, int, bool, list[Move]]] = []
        options: Iterator[bool] = iter([True, False])
        while True:
            for evacuate in options:
                yield
                stance, mark = yard.at[who], len(yard.moves)
                route = self._route(stance)[1]
                if evacuate:
                    yield from yard.clearing(route, self._alone)
                if (key := self._key()) not in seen:
                    seen.add(key)
                    blockers = len(yard.on(route, who))
                    if not blockers and self._finish():
                        self.solved = True
                        return
                    cost = self._left_s(stance) + BLOCKER_S * blockers + len(yard.moves)
                    rank = novelty[self._kind(stance), blockers]
                    novelty[self._kind(stance), blockers] += 1
                    heapq.heappush(heap, (rank, cost, next(order), False, list(yard.moves)))
                    heapq.heappush(heap, (rank + 2, cost, next(order), True, list(yard.moves)))
                yard.undo(mark)
            if not heap or yard.spent > budget:
                return
            _, _, _, others, moves = heapq.heappop(heap)
            shared = next(
                (at for at, (a, b) in enumerate(zip(moves, yard.moves, strict=False)) if a != b), None
            )
            yard.undo(len(moves) if shared is None else shared)
            yard.spent += 1 + len(moves) // 4
            for move in moves[len(yard.moves) :]:
                yard.move(*move)
            options = self._steps_of_others() if others else self._own_steps()

    def _own_steps(self) -> Iterator[bool]:
        yard, who = self._yard, self._who
        mark, here = len(yard.moves), yard.spots(yard.at[who])
        ones = [[way] for way in yard.ways(yard.at[who])]
        # Room for a second step must sometimes be made before the first one blocks the way out.
        twos = [[a, b] for [a] in ones for b in yard.ways(a.after) if yard.on(b.new - here)]
        for steps in ones + twos:
            if self._left_s(steps[-1].after) < FAR_S:
                swept = yard.swept(way.arc for way in steps)
                # Those ahead are best pushed off its route; but that may fill the only room for a later step.
                for shunned in (self._route(steps[-1].after)[1], NONE)[: 2 if yard.on(swept, who) else 1]:
                    if yard.clear(swept, self._alone, shunned):
                        for way in steps:
                            yard.move(who, way.arc)
                        yield True
                        yield False
                    yard.undo(mark)

    def _steps_of_others(self) -> Iterator[bool]:
        yard, mark = self._yard, len(self._yard.moves)
        for other in self._neighbours():
            for way in yard.ways(yard.at[other]):
                if not yard.on(way.new):
                    yard.spent += 5
                    yard.move(other, way.arc)
                    yield False
                    yard.undo(mark)

    def _neighbours(self) -> list[int]:
        """Those on the route, and then the nearest to them and to the vehicle."""
        yard, who = self._yard, self._who
        if len(yard.at) <= MAX_NEAR:
            return [other for other in yard.at if other != who]
        found = dict.fromkeys(yard.on(self._route(yard.at[who])[1], who))
        stances = [yard.at[each] for each in (who, *found)]
        known = set(stances)
        for stance in stances:
            for way in yard.ways(stance):
                found |= dict.fromkeys(yard.on(way.new, who))
                if way.after not in known and len(known) < MAX_LOOK and len(found) < MAX_NEAR:
                    known.add(way.after)
                    stances.append(way.after)
        yard.spent += len(stances)
        return list(found)

    def _finish(self) -> bool:
        """Drives the free route, and leaves everyone who has moved with room to turn."""
        yard, who, mark = self._yard, self._who, len(self._yard.moves)
        for arc in self._route(yard.at[who])[0]:
            yard.move(who, arc)
        for _ in range(MAX_LOOSENINGS):
            moved = dict.fromkeys(each for each, _ in yard.moves)
            if any(yard.is_wedged(yard.at[each]) for each in moved):
                break
            pairs = ((each, other) for each in moved for other in yard.on(yard.elbow(yard.at[each])))
            if (pair := next(pairs, None)) is None:
                return True
            if not any(
                leaves != who and yard.clear(yard.elbow(yard.at[stays]), self._alone | {stays})
                for stays, leaves in (pair, pair[::-1])
            ):
                break
        yard.undo(mark)
        return False

    def _key(self) -> object:
        """Others of one kind in one place are as good as each other."""
        yard, moved = self._yard, Counter[object]()
        for who in {who for who, _ in yard.moves}:
            moved[self._kind(yard.at[who])] += 1
            moved[self._kind(yard.start[who])] -= 1
        return self._kind(yard.at[self._who]), frozenset(item for item in moved.items() if item[1])

    def _kind(self, stance: int) -> object:
        """Stances are of one kind if they cover the same spots, and lead to the same places over the same."""
        if stance not in self._kinds:
            onward = frozenset((way.after >> 1, way.spots) for way in self._yard.ways(stance))
            self._kinds[stance] = hash((self._yard.spots(stance), onward))
        return self._kinds[stance]

    def _left_s(self, stance: int) -> float:
        graph = self._yard.graph
        like = graph.lanes.like.item(stance >> 1)
        left_s = self._to_go_s.item(like - self._part.first) if like < graph.first_spare else NEVER
        if stance >> 1 < graph.first_spare or not left_s:
            return float(left_s)
        return min(map(self._via_s, self._yard.ways(stance)), default=NEVER)

    def _via_s(self, way: Way) -> float:
        return way.cost_s + self._left_s(way.after)

    def _route(self, start: int) -> tuple[list[int], Spots]:
        """The arcs of the shortest route from a stance, and all the spots that it needs."""
        if start not in self._routes:
            yard, stance, arcs = self._yard, start, []
            while self._left_s(stance):
                arc, stance, *_ = min(yard.ways(stance), key=self._via_s)
                arcs.append(arc)
            yard.spent += len(arcs)
            self._routes[start] = (
                arcs,
                yard.swept([*arcs, stance | self._loads]) | yard.elbow(stance | self._loads),
            )
        return self._routes[start]
