"""The one way in which plans change: take some out, search again, and keep all of it or none."""

import math
from collections.abc import Iterable

import numpy as np

from haulway.site.moves import Floats
from haulway.traffic import search
from haulway.traffic.arrays import AFTER, ENDS, NEVER, PLAN_COLUMNS, SHAPE, TAKES
from haulway.traffic.costs import Costs
from haulway.traffic.graph import Graph
from haulway.traffic.plans import NO_ROWS, Plans
from haulway.traffic.wishes import Rank, Rest, Wish, Work

MAX_LABELS = 200_000
MAX_SEARCHES = 16  # in one revision
BUDGET = 10_000  # labels expanded in one revision
USUAL_LABELS, MOST_HASTE = 1200, 1.5
POLISH = 1500  # labels spent on a better place to rest
UNPLANNED_S = 1e6  # the cost of a goal that a plan leaves out, or of one that it should not have
PUSH_PRICES_S = {Rank.IDLE: 2.0, Rank.TOPPING_UP: 10.0, Rank.WAITING: 6.0, Rank.DUE: 15.0, Rank.FIXED: 0.0}
REST_WEIGHTS = {Rank.IDLE: 0.05, Rank.TOPPING_UP: 0.1, Rank.WAITING: 0.3, Rank.DUE: 0.8, Rank.FIXED: 0.0}
FORECAST_WEIGHT = 0.3  # of a rest that follows work
AGEING_S = 300  # a goal that has waited so long counts double
GREED = 1.02
CROWDING = 0.075


class Revision:
    def __init__(self, graph: Graph, plans: Plans, costs: Costs) -> None:
        self.graph, self.plans, self.costs = graph, plans, costs
        self.parts = [graph.parts[fleet.name] for fleet in graph.site.fleet_of.values()]
        self.wishes = [Wish(rank=Rank.FIXED)] * len(self.parts)
        self.since_s = [0.0] * len(self.parts)  # when its first goal was given
        self.now_s = 0.0
        self.spent = 0  # labels, ever
        self.gave_up = False
        self._left = 0
        self._before: dict[int, tuple[Floats, float]] = {}
        self._query = search.Query(
            phases=np.zeros((search.MAX_PHASES, 5)),
            terms=np.zeros(9),
            tables=costs.tables,
            yielding=np.full((len(self.parts), 2), float(Rank.FIXED)),
            shunned=np.zeros(len(plans.queues.length), dtype=np.int32),
            rows=np.zeros((plans.table.shape[1], PLAN_COLUMNS)),
            times=np.zeros((MAX_LABELS, 4)),
            links=np.zeros((MAX_LABELS, 6), dtype=np.int32),
            first=np.zeros((len(graph.nodes) + 1) * search.MAX_PHASES, dtype=np.int32),
            keys=np.zeros(MAX_LABELS),
            heap=np.zeros(MAX_LABELS, dtype=np.int32),
            sizes=np.zeros(2, dtype=np.int32),
        )
        self._mark = 0
        self._haste = 0.0
        self._clearing_s = self._greed = 0.0
        if self.parts:  # a server starts to load the kernels now, and not at the first report
            plans.retime(0.0)
            search.search(graph.lanes, plans.queues, self._query, 0, 0, 0)

    def set_wish(self, who: int, wish: Wish, now_s: float) -> None:
        if wish.works[:1] != self.wishes[who].works[:1]:
            self.since_s[who] = now_s
        self.wishes[who] = wish
        self._query.yielding[who] = wish.rank, PUSH_PRICES_S[Rank.IDLE if wish.works else wish.rank]

    # Judging a plan

    def progress(self, who: int) -> tuple[list[int], bool]:
        """The rows of the works that are planned, and whether the plan has work that is no longer wanted."""
        wanted, rows, base = self.wishes[who].works, list[int](), self.plans.base_row(who)
        for row, number in self.plans.works(who):
            if len(rows) < len(wanted) and wanted[len(rows)].number == number:
                rows.append(row)
            elif row > base:
                return rows, True
        return rows, False

    def cost(self, who: int) -> float:
        wish, plan, now_s = self.wishes[who], self.plans.table[who], self.now_s
        (rows, stale), last = self.progress(who), self.plans.last_row(who)
        cost, weight = UNPLANNED_S * stale, 1 + (now_s - self.since_s[who]) / AGEING_S
        for at in range(len(wish.works)):
            cost += (
                weight * (plan.item(rows[at], ENDS) - now_s) if at < len(rows) else UNPLANNED_S / (1 + 9 * at)
            )
        shape = int(plan.item(last, AFTER))
        resting = self._rest_rows(who, bool(shape & 1), len(rows))[1]
        rest_s = self.costs.tables.item(resting, self.graph.lanes.like.item(shape >> 1))
        rest_s += max(plan.item(last, ENDS) - now_s, 0.0)
        return float(cost + rest_s * REST_WEIGHTS[wish.rank] * (FORECAST_WEIGHT if wish.works else 1))

    def loss_s(self, who: int) -> float:
        """By how much its next goal is later, or its rest worse, than on an empty roadmap."""
        plan, base, like = self.plans.table[who], self.plans.base_row(who), self.graph.lanes.like
        rows, shape = self.progress(who)[0], int(plan.item(base, AFTER))
        done = sum(row <= base for row in rows)
        start_s = max(plan.item(base, ENDS), self.now_s)
        if works := self.wishes[who].works[done:]:
            if len(rows) == done:
                return UNPLANNED_S
            to_go = self.costs.to_goal(self.parts[who], bool(shape & 1), works[0].nodes)
            end_s = plan.item(rows[done], ENDS) - works[0].dwell_s
        else:
            to_go, resting = self._rest_rows(who, bool(shape & 1), done)
            last = plan[self.plans.last_row(who)]
            end_s = max(last.item(ENDS), start_s) + self.costs.tables.item(
                resting, like[int(last[AFTER]) >> 1]
            )
        return float(end_s - start_s - self.costs.tables.item(to_go, like.item(shape >> 1)))

    def rivals(self, who: int) -> list[int]:
        """Those who can be steered and are in its way."""
        self._mark += 1
        self._query.terms[[search.NOW, search.SHUN]] = self.now_s, self._mark
        self._aim(who, base := self.plans.base_row(who), search.MAX_PHASES)
        count = search.search(self.graph.lanes, self.plans.queues, self._query, who, base, search.RIVALS)
        return [
            each for each in self.plans.queues.named[:count].tolist() if self.wishes[each].rank < Rank.FIXED
        ]

    def prepare(self, who: int) -> bool:
        """Makes a table that its next search needs, if one is missing: that can take longer than the search."""
        made, part = self.costs.made, self.parts[who]
        wish, loaded = self.wishes[who], bool(int(self.plans.table.item(who, 0, AFTER)) & 1)
        for work in wish.works:
            self.costs.to_goal(part, loaded, work.nodes)
            loaded = loaded if work.loaded_after is None else work.loaded_after
            if self.costs.made > made:
                return True
        self.costs.to_rest(part, loaded, wish.rest, wish.nodes)
        return self.costs.made > made

    # Changing plans

    def begin(self, now_s: float, clearing_s: float = 4.0, haste: float = 0.0) -> None:
        self.now_s, self._clearing_s, self._greed, self.gave_up = (
            now_s,
            clearing_s,
            GREED + self._haste + haste,
            False,
        )
        self._left, self._searches = BUDGET, MAX_SEARCHES
        if not search.search.compiled:
            self._left, self._greed = BUDGET // 40, self._greed + 0.5

    def take_out(self, who: int) -> None:
        """Until it is planned again, it keeps the end of its base only for as long as one step takes."""
        self._remember(who)
        plan, base = self.plans.table[who], self.plans.base_row(who)
        leaving_s = plan.item(base + 1, TAKES) if self.plans.last_row(who) > base else self._clearing_s
        self.plans.write(who, base, NO_ROWS, max(plan.item(base, ENDS), self.now_s) + leaving_s)

    def plan(self, who: int, most_works: int = search.MAX_PHASES, forced: bool = False) -> bool:
        """Plans it anew from its base, and finds a way out for all whom that pushes."""
        return self._push(self._seek(who, self.plans.base_row(who), most_works, forced))

    def evict(self, who: int) -> bool:
        """Moves those who rest on its way to other places, while it waits. False if there are none."""
        pushed = self._seek(who, self.plans.base_row(who), 1, False)
        rows = self.plans.rows(who)[self.plans.base_row(who) + 1 :]
        works = self.progress(who)[0]
        shapes = rows[: works[0] - self.plans.base_row(who) if works else None, SHAPE].astype(int).tolist()
        self.roll_back()
        self._mark += 1
        for shape in shapes:
            self._query.shunned[self.graph.spots_of(shape)] = self._mark
        return bool(pushed) and self._push(pushed, self._mark)

    def gain_s(self, vehicles: Iterable[int] = ()) -> float:
        return math.fsum(self._before[who][1] - self.cost(who) for who in vehicles or self._before)

    def commit(self) -> list[int]:
        changed = list(self._before)
        self.plans.changed |= dict.fromkeys(changed)
        self._before.clear()
        return changed

    def roll_back(self) -> None:
        for who, (rows, _) in self._before.items():
            self.plans.write(who, self.plans.base_row(who), rows)
        self._before.clear()

    def append(self, who: int, rows: Floats) -> None:
        self._remember(who)
        self.plans.write(who, self.plans.last_row(who), rows)

    def _push(self, pushed: list[int] | None, shun: int = -1) -> bool:
        while pushed:
            who = pushed.pop(0)
            keep = max([self.plans.base_row(who), *(row for row, _ in self.plans.works(who))])
            if (more := self._seek(who, keep, 0, True, shun)) is None:
                return False
            pushed += [each for each in more if each not in pushed]
        return pushed is not None

    def _seek(self, who: int, keep: int, most_works: int, forced: bool, shun: int = -1) -> list[int] | None:
        if self._left <= 0 or not self._searches or self.wishes[who].rank is Rank.FIXED:
            return None
        query, self._searches = self._query, self._searches - 1
        goals, resting = self._aim(who, keep, most_works, forced)
        query.terms[:] = (
            self.now_s,
            self._clearing_s,
            self._greed,
            CROWDING,
            resting,
            self._left,
            POLISH,
            shun,
            0,
        )
        count = search.search(self.graph.lanes, self.plans.queues, query, who, keep, goals)
        spent = int(query.terms.item(search.SPENT))
        self.spent, self._left = self.spent + spent + 100, self._left - spent
        if goals:  # where searches grow long, they settle for routes that are a little longer
            excess = min(spent / USUAL_LABELS - 1, 3.0)
            self._haste = min(max(self._haste + 0.002 * excess, 0.0), MOST_HASTE)
        self.gave_up |= count == search.GAVE_UP
        if count < 0:
            return None
        self._remember(who)
        return self.plans.write(who, keep, query.rows[:count], NEVER)

    def _aim(self, who: int, keep: int, most_works: int, forced: bool = False) -> tuple[int, int]:
        """Fills in the phases. Returns the number of goals, and the row of the cost of resting."""
        wish, part, phases = self.wishes[who], self.parts[who], self._query.phases
        done = sum(row <= keep for row in self.progress(who)[0]) if wish.works else 0
        works: tuple[Work, ...] = wish.works[done : done + most_works]
        loaded = bool(int(self.plans.table.item(who, keep, AFTER)) & 1)
        for phase, work in enumerate(works):
            phases[phase] = (
                self.costs.to_goal(part, loaded, work.nodes),
                loaded,
                work.number,
                work.dwell_s,
                Rank.FIXED,
            )
            loaded = loaded if work.loaded_after is None else work.loaded_after
        to_go, resting = self._rest_rows(who, loaded, done + len(works))
        phases[len(works)] = to_go, loaded, 0, 0, Rank.FIXED if forced else wish.rank
        return len(works), resting

    def _rest_rows(self, who: int, loaded: bool, planned: int) -> tuple[int, int]:
        """A vehicle whose work cannot be planned waits out of the way."""
        wish = self.wishes[who]
        if planned < len(wish.works):
            return self.costs.to_rest(self.parts[who], loaded, Rest.NEAR, ())
        return self.costs.to_rest(self.parts[who], loaded, wish.rest, wish.nodes)

    def _remember(self, who: int) -> None:
        if who not in self._before:
            self._before[who] = self.plans.rows(who)[self.plans.base_row(who) + 1 :].copy(), self.cost(who)
