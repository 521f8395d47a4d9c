"""Where everyone stands, without time, and the ways of moving them aside one at a time.

Stances and arcs are given by the numbers of their shapes, so they carry the load.
"""

import heapq
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from haulway.traffic.arrays import NEVER
from haulway.traffic.graph import Graph

Move = tuple[int, int]  # a vehicle, and the arc that it takes
Spots = frozenset[int]

NONE: Spots = frozenset()
OCCUPIED_S = 10  # for driving where another must first make room
SHUNNED_S = 120  # for stepping aside to a place from which it must move again
MAX_LOOK = 400  # stances, for one vehicle that steps aside
MAX_NESTING = 3  # of vehicles that make room for one that makes room


class Way(NamedTuple):
    arc: int
    after: int
    cost_s: float
    spots: Spots
    new: Spots  # those that the stance before it does not have


class Arrangement:
    def __init__(self, graph: Graph, resting: Mapping[int, int], fixed: Collection[int]) -> None:
        self.graph = graph
        self._spots: dict[int, Spots] = {}
        self._elbows: dict[int, Spots] = {}
        self._ways: dict[int, list[Way]] = {}
        covered = Counter(spot for stance in resting.values() for spot in self.spots(stance))
        shared = frozenset(spot for spot, times in covered.items() if times > 1)
        self.walls = shared.union(*(self.spots(resting[who]) for who in fixed))
        self.at = {
            who: stance for who, stance in resting.items() if self.walls.isdisjoint(self.spots(stance))
        }
        self.walls = self.walls.union(*(self.spots(resting[who]) for who in resting if who not in self.at))
        self.start = dict(self.at)
        self.moves: list[Move] = []
        self._before: list[int] = []  # by move, the stance that it left
        self._owner = {spot: who for who, stance in self.at.items() for spot in self.spots(stance)}
        self._limit = 0
        self.spent = 0  # stances looked at

    def spots(self, shape: int) -> Spots:
        if (spots := self._spots.get(shape)) is None:
            spots = self._spots[shape] = frozenset(self.graph.spots_of(shape))
        return spots

    def swept(self, arcs: Iterable[int]) -> Spots:
        return NONE.union(*map(self.spots, arcs))

    def elbow(self, stance: int) -> Spots:
        if (spots := self._elbows.get(stance)) is None:
            spots = self._elbows[stance] = frozenset(self.graph.elbow_of(stance)) - self.spots(stance)
        return spots

    def is_wedged(self, stance: int) -> bool:
        """So close to a stopped vehicle that neither could turn away, also once that one goes on."""
        return not self.walls.isdisjoint(self.elbow(stance))

    def ways(self, stance: int) -> list[Way]:
        if (ways := self._ways.get(stance)) is None:
            lanes, load, own = self.graph.lanes, stance & 1, self.spots(stance)
            ways = self._ways[stance] = []
            for arc in range(*lanes.arcs[stance >> 1].tolist()):
                shape = 2 * arc + load
                cost_s, spots = lanes.takes_s.item(arc) + lanes.toll_s.item(shape), self.spots(shape)
                if cost_s < NEVER and spots.isdisjoint(self.walls):
                    ways.append(Way(shape, 2 * lanes.target.item(arc) + load, cost_s, spots, spots - own))
        return ways

    def on(self, spots: Spots, beside: int = -1) -> list[int]:
        owner = self._owner
        return sorted({owner[spot] for spot in spots if spot in owner} - {beside})

    def move(self, who: int, arc: int) -> None:
        self.moves.append((who, arc))
        self._before.append(self.at[who])
        self._put(who, 2 * self.graph.lanes.target.item(arc >> 1) + (arc & 1))

    def undo(self, mark: int) -> None:
        while len(self.moves) > mark:
            self._put(self.moves.pop()[0], self._before.pop())

    def allows(self, other: "Arrangement", worker: int) -> bool:
        """Whether the moves that were made in another can be made in this one too."""
        if any(self.at.get(who) != other.start[who] for who, _ in [(worker, 0), *other.moves]):
            return False
        for who, arc in other.moves:
            if self.on(self.spots(arc), who) or not self.walls.isdisjoint(self.spots(arc)):
                return False
            self.move(who, arc)
        return True

    def clear(self, spots: Spots, fixed: frozenset[int], shunned: Spots = NONE) -> bool:
        """True if only the fixed are left on the spots."""
        for _ in self.clearing(spots, fixed, shunned):
            pass
        return fixed.issuperset(self.on(spots))

    def clearing(self, spots: Spots, fixed: frozenset[int], shunned: Spots = NONE) -> Iterator[None]:
        """Gets as many as it can off the spots, and yields after each."""
        hopeless = set(fixed)
        for _ in range(2 * len(self.on(spots)) + 1):
            if not (waiting := [who for who in self.on(spots) if who not in hopeless]):
                break
            self._limit = self.spent + 3 * MAX_LOOK
            if not self._step_aside(waiting[0], spots, fixed, shunned, 0):
                hopeless.add(waiting[0])
            yield

    def _step_aside(
        self, who: int, banned: Spots, fixed: frozenset[int], shunned: Spots, nesting: int
    ) -> bool:
        """Fills the nearest free place that is not banned. All on the way there move up by one."""

        def free_place_s(stance: int) -> float:
            spots = self.spots(stance)
            if not spots.isdisjoint(banned) or not self.graph.sound[stance] or self.on(spots, who):
                return NEVER
            if self.is_wedged(stance):
                return NEVER
            crowding = len(self.on(self.elbow(stance), who))
            return OCCUPIED_S * crowding + (0 if spots.isdisjoint(shunned) else SHUNNED_S)

        if self.spent > self._limit or not (path := self._path(who, free_place_s, fixed)):
            return False
        mark = len(self.moves)
        queue = dict.fromkeys([who, *(other for way in path for other in self.on(way.new, who))])
        place = path[-1].after
        for other in reversed(queue):
            left = self.at[other]
            steps = path if len(queue) == 1 else self._path(other, self._reaching(place), None)
            if not steps:
                break
            for way in steps:
                self.move(other, way.arc)
            place = left
        else:
            return True
        self.undo(mark)
        # Some stand beside the way, not on it, or cannot follow it. They need places of their own.
        swept = self.swept(way.arc for way in path)
        if nesting < MAX_NESTING and self._clear_for(who, swept, banned, fixed, shunned, nesting):
            for way in path:
                self.move(who, way.arc)
            return True
        self.undo(mark)
        return False

    def _reaching(self, place: int) -> Callable[[int], float]:
        node = self.graph.lanes.node
        return lambda stance: 0.0 if node.item(stance >> 1) == node.item(place >> 1) else NEVER

    def _clear_for(
        self, who: int, swept: Spots, banned: Spots, fixed: frozenset[int], shunned: Spots, nesting: int
    ) -> bool:
        for _ in range(len(self.on(swept, who)) + 1):
            if not (others := self.on(swept, who)):
                return True
            if not self._step_aside(others[-1], banned | swept, fixed | {who}, shunned, nesting + 1):
                break
        return False

    def _path(self, who: int, final_s: Callable[[int], float], fixed: frozenset[int] | None) -> list[Way]:
        """The cheapest way with its final cost. It leads through all but the fixed; with None, through nobody."""
        start, owner = self.at[who], self._owner
        heap: list[tuple[float, int, int, Way | None]] = [(0.0, start, start, None)]
        came: dict[int, tuple[int, Way | None]] = {}
        best, best_s = start, NEVER
        while heap and heap[0][0] < best_s and len(came) < MAX_LOOK:
            cost_s, stance, before, last = heapq.heappop(heap)
            if stance in came:
                continue
            came[stance] = before, last
            if last and (total_s := cost_s + final_s(stance)) < best_s:
                best, best_s = stance, total_s
            for way in self.ways(stance):
                if way.after not in came:
                    onward_s = cost_s + way.cost_s
                    for spot in way.new:
                        if (other := owner.get(spot, who)) != who:
                            onward_s += (
                                NEVER if fixed is None or other in fixed else OCCUPIED_S / len(way.new)
                            )
                    if onward_s < NEVER:
                        heapq.heappush(heap, (onward_s, way.after, stance, way))
        self.spent += len(came)
        path = []
        while last := came[best][1]:
            path.append(last)
            best = came[best][0]
        return path[::-1]

    def _put(self, who: int, stance: int) -> None:
        for spot in self.spots(self.at[who]):
            del self._owner[spot]
        self.at[who] = stance
        for spot in self.spots(stance):
            self._owner[spot] = who
