"""Decides whose plan to revise, how hard to try, and when to try again.

Work comes first. A goal that a plain search cannot plan gets, in turn: more time for those whom it pushes,
their eviction ahead of it, and the solver for tight spots. Once planned it stays planned, since a revision is
kept only if it lowers the total cost, in which old goals weigh more. What is left of a budget then goes to
the vehicles that lose most time.

It is a generator that pauses between revisions, so that the loop is never held for long.
"""

import math
import random
from collections.abc import Generator, Iterator

import numpy as np
import structlog

from haulway.traffic.arrangement import Arrangement, Move
from haulway.traffic.arrays import AFTER, ENDS, LAST, PASSED
from haulway.traffic.costs import Costs
from haulway.traffic.graph import Graph
from haulway.traffic.plans import Plans, row_of
from haulway.traffic.revision import Revision
from haulway.traffic.search import FAR_S, search
from haulway.traffic.untangle import Tangle
from haulway.traffic.wishes import Rank, Wish

log = structlog.get_logger()

MIN_GAIN_S = 0.05
MIN_LOSS_S = 1.5  # a vehicle that loses less is left alone
RETIME_S = 0.5
FIRST_PAUSE_S, LONGEST_PAUSE_S = 1.0, 32.0
CLEARING_S = (4.0, 15.0)
TANGLE_BUDGET, LARGEST_TANGLE_BUDGET = 10_000, 640_000
# Labels that improvement may expand, for each second that passes. Any two vehicles may meet.
EFFORT_PER_PAIR, LEAST_EFFORT, MOST_EFFORT = 1.4, 2000, 20_000
RIVALS = (0, 1, 3, 4, 5, 6, 6, 6)  # how many are planned anew behind a vehicle, drawn at random


class Planner:
    def __init__(self, graph: Graph, plans: Plans, costs: Costs) -> None:
        self.graph, self.plans, self.costs = graph, plans, costs
        self.revision = Revision(graph, plans, costs)
        self.wishes = self.revision.wishes
        self.fresh: dict[int, None] = {}  # whose wish or place has changed
        self.stuck: dict[int, str] = {}  # whose next goal has no plan, and why
        self.now_s = 0.0
        self.faults = 0
        count = len(self.wishes)
        self._due_s = np.full(count, math.inf)
        self._pause_s = [FIRST_PAUSE_S] * count
        self._failures = [0] * count
        self._random = random.Random(0)
        self._retimed_s = self._funded_s = -math.inf
        self._effort = 0.0
        self._upsets = 0
        self._short: dict[int, None] = {}  # who must get to a place, and has no plan that ends there
        self._unsolved: dict[int, int] = {}  # by vehicle, the problem on which the solver last failed

    def want(self, who: int, wish: Wish, now_s: float) -> None:
        if wish != self.wishes[who]:
            self.revision.set_wish(who, wish, now_s)
            self._upsets += wish.rank is Rank.FIXED
            self._refresh(who)

    def upset(self, vehicles: list[int]) -> None:
        """Their plans were cut short, or the roadmap has changed."""
        self._retimed_s, self._upsets = -math.inf, self._upsets + 1
        for who in (*vehicles, *self.stuck):
            self._refresh(who)

    def retry_s(self) -> float:
        """When to run again if nothing else happens."""
        passed, released, last, _ = self.plans.marks.T
        standing = self._due_s[
            (passed == released) & (released < last)
        ]  # whom they wait for may have stalled
        urgent_s = self._due_s[[*self.stuck, *self._short]]
        return float(min(standing.min(initial=math.inf), urgent_s.min(initial=math.inf)))

    def run(self) -> Iterator[None]:
        """The caller keeps `now_s` up to date."""
        yield from self._serve_fresh()
        waited_s, self._funded_s = min(self.now_s - self._funded_s, 2.0), self.now_s
        rate = min(max(EFFORT_PER_PAIR * math.comb(len(self.wishes), 2), LEAST_EFFORT), MOST_EFFORT)
        self._effort = min(self._effort + waited_s * rate, 2 * rate)
        due = np.flatnonzero(self._due_s <= self.now_s)
        if len(due) and self._retime():
            yield
        for who in due[np.argsort(self._due_s[due], kind="stable")].tolist():
            if self._due_s[who] > self.now_s:
                continue
            if who in self.stuck:
                yield from self._attend(who, again=True)
            elif self._effort > 0 and search.compiled:
                spent = self.revision.spent
                yield from self._improve(who)
                self._effort -= self.revision.spent - spent
            yield from self._serve_fresh()

    def _refresh(self, who: int) -> None:
        self._due_s[who], self._pause_s[who], self._failures[who] = math.inf, FIRST_PAUSE_S, 0
        self._short.pop(who, None)
        if self.wishes[who].rank is Rank.FIXED:
            self.fresh.pop(who, None)
            self.stuck.pop(who, None)
        else:
            self.fresh[who] = None

    def _back_off(self, who: int) -> None:
        self._due_s[who] = self.now_s + self._pause_s[who]
        self._pause_s[who] = min(2 * self._pause_s[who], LONGEST_PAUSE_S)

    def _retime(self) -> bool:
        if stale := self.now_s >= self._retimed_s + RETIME_S:
            if looped := self.plans.retime(self.now_s):
                self.faults += 1
                log.error("the order of passage had a cycle; planning anew", vehicles=looped)
                self.upset(self.plans.cut(looped))
                self.plans.retime(self.now_s)
            self._retimed_s = self.now_s
        return stale

    def _begin(self, clearing_s: float = CLEARING_S[0], haste: float = 0.0) -> Revision:
        self._retime()
        self.revision.begin(self.now_s, clearing_s, haste)
        return self.revision

    def _settle(self, planned: bool, least_gain_s: float = MIN_GAIN_S) -> bool:
        if planned and self.revision.gain_s() > least_gain_s:
            for who in self.revision.commit():
                self._due_s[who] = min(self._due_s[who], self.now_s + self._pause_s[who])
            return True
        self.revision.roll_back()
        return False

    # New wishes

    def _serve_fresh(self) -> Iterator[None]:
        while self.fresh:
            who = next(iter(self.fresh))
            if self.revision.prepare(who) or self._retime():
                yield
                continue
            del self.fresh[who]
            yield from self._attend(who, again=False)

    def _attend(self, who: int, again: bool) -> Iterator[None]:
        self.plans.changed[who] = None
        wish = self.wishes[who]
        for _ in self._serve(who):
            yield
            if again:  # these searches can be long, and must keep nobody else waiting
                yield from self._serve_fresh()
            if self.wishes[who] is not wish or who in self.fresh:
                break
        yield

    def _serve(self, who: int) -> Iterator[None]:
        revision, wish = self._begin(), self.wishes[who]
        why = self._hopeless(who)
        # A vehicle that waits for a closed lane to open keeps off the lanes meanwhile.
        self._settle(revision.plan(who, 0 if why else len(wish.works)))
        if revision.progress(who)[1]:
            self.upset(self.plans.cut([who]))
            return
        if self._lacks_work(who) and not why:
            haste = 0.3 * (1 + self._failures[who] % 4) if revision.gave_up else 0.0
            for clearing_s in CLEARING_S:
                yield
                if self._settle(self._begin(clearing_s, haste).plan(who, 1, forced=True)):
                    break
            else:
                yield
                revision = self._begin(haste=haste)
                if not self._settle(revision.evict(who) and revision.plan(who, 1, forced=True)):
                    why = yield from self._untangle(who)
        if self._lacks_work(who):
            if why and not self._settle(self._begin().plan(who, 0)):
                yield
            self.stuck[who] = why or "cannot get past the other vehicles to"
            self._failures[who] += 1
            self._back_off(who)
        else:
            self.stuck.pop(who, None)
            self._failures[who], self._due_s[who] = 0, self.now_s

    def _lacks_work(self, who: int) -> bool:
        return bool(self.wishes[who].works) and not self.revision.progress(who)[0]

    def _hopeless(self, who: int) -> str:
        shape, works = int(self.plans.table[who, self.plans.base_row(who), AFTER]), self.wishes[who].works
        if not works or self.revision.progress(who)[0]:
            return ""
        row = self.costs.to_goal(self.revision.parts[who], bool(shape & 1), works[0].nodes)
        return "has no way to" if self.costs.tables[row, self.graph.lanes.like[shape >> 1]] >= FAR_S else ""

    def _arrangement(self) -> Arrangement:
        plans, everyone = self.plans, np.arange(len(self.wishes))
        resting = (
            plans.table[everyone, plans.marks[:, LAST] - plans.marks[:, PASSED], AFTER].astype(int).tolist()
        )
        fixed = [who for who, wish in enumerate(self.wishes) if wish.rank is Rank.FIXED]
        return Arrangement(self.graph, dict(enumerate(resting)), fixed)

    def _untangle(self, who: int) -> Generator[None, None, str]:
        """Appends to the plans what takes it to its first goal, or to its place of rest. Returns why not."""
        yield
        wish, part, yard = self.wishes[who], self.revision.parts[who], self._arrangement()
        budget = min(TANGLE_BUDGET * 4 ** min(self._failures[who], 5), LARGEST_TANGLE_BUDGET)
        work, upsets = next(iter(wish.works), None), self._upsets
        if self._unsolved.get(who) == (problem := hash((*yard.at.items(), wish, budget, upsets))):
            return self.stuck.get(who, "")
        loaded, loads = bool(yard.at.get(who, 0) & 1), bool(work and work.loaded_after)
        yield
        barred = self.graph.touching(list(yard.walls))
        final = self.costs.goal_costs(part, work.nodes if work else wish.nodes)
        final[barred[2 * part.first + (loaded or loads) : 2 * part.stances.stop : 2]] = math.inf
        yield
        tangle = Tangle(
            yard, who, part, self.costs.spread(part, loaded, final, barred if yard.walls else None), loads
        )
        yield from tangle.solve(budget)
        self.revision.spent += 20 * yard.spent
        if not tangle.solved:
            self._unsolved[who] = problem
            return "" if yard.spent else "is cut off by a stopped vehicle from"
        if upsets == self._upsets and self._arrangement().allows(yard, who):
            self._begin()
            self._settle(self._append(who, yard.moves))
        return ""

    def _append(self, who: int, moves: list[Move]) -> bool:
        plans, lanes = self.plans, self.graph.lanes
        rows: dict[int, list[list[float]]] = {}
        free_s: dict[int, float] = {}

        def add(mover: int, shape: int, after: int, takes_s: float, goal: int = 0) -> None:
            own, spots = rows.setdefault(mover, []), self.graph.spots_of(shape)
            begins_s = max(self.now_s, (own[-1] if own else plans.rows(mover)[-1])[ENDS])
            begins_s = max([begins_s, *(free_s.get(spot) or plans.free_s(spot) for spot in spots)])
            own.append(row_of(shape, after, takes_s, begins_s, goal))
            free_s.update(dict.fromkeys(spots, begins_s + takes_s))

        for mover, shape in moves:
            add(mover, shape, 2 * lanes.target.item(shape >> 1) + (shape & 1), lanes.takes_s.item(shape >> 1))
        for work in self.wishes[who].works[:1]:
            before = int((rows[who][-1] if who in rows else plans.rows(who)[-1])[AFTER])
            after = before if work.loaded_after is None else before & ~1 | work.loaded_after
            add(who, before | after, after, work.dwell_s, work.number)
        if any(plans.last_row(mover) + len(own) >= plans.table.shape[1] for mover, own in rows.items()):
            return False
        clashes = []
        for mover, own in rows.items():
            self.revision.append(mover, np.array(own, dtype=float))
            self._due_s[mover], self._pause_s[mover] = self.now_s, FIRST_PAUSE_S
        for mover in rows:
            clashes += plans.write(mover, plans.last_row(mover))
        return not clashes

    # Improvement

    def _arrives(self, who: int) -> bool:
        node = self.graph.lanes.node[int(self.plans.table[who, self.plans.last_row(who), AFTER]) >> 1]
        return bool(node < len(self.graph.nodes) and self.graph.nodes[node] in self.wishes[who].nodes)

    def _improve(self, who: int) -> Iterator[None]:
        revision, wish = self._begin(), self.wishes[who]
        self._back_off(who)
        self._short.pop(who, None)
        if revision.loss_s(who) <= MIN_LOSS_S:
            if not self.plans.last_row(who):
                self._due_s[who] = math.inf
            return
        rivals = revision.rivals(who) if wish.rank >= Rank.WAITING or wish.works else []
        rivals = self._random.sample(rivals, min(len(rivals), self._random.choice(RIVALS)))
        if self._settle(self._overtake(who, rivals)):
            self._due_s[who], self._pause_s[who] = self.now_s + FIRST_PAUSE_S, FIRST_PAUSE_S
        if wish.rank is Rank.DUE and not wish.works and not self._arrives(who):
            self._short[who] = None
            if self._pause_s[who] == LONGEST_PAUSE_S:  # a charger or a node may lie behind a tight spot, too
                for _ in self._untangle(who):
                    yield
                    if self.wishes[who] is not wish:
                        break
        yield

    def _overtake(self, who: int, rivals: list[int]) -> bool:
        """Plans it ahead of its rivals. Gives up as soon as they have lost more than it has won."""
        revision, gain_s = self.revision, 0.0
        for rival in rivals:
            revision.take_out(rival)
        for each in (who, *rivals):
            if not revision.plan(each, forced=each != who):
                return False
            if (gain_s := gain_s + revision.gain_s([each])) <= 0:
                return False
        return True
