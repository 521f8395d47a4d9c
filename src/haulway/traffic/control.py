"""Traffic control: plans every vehicle's route, and releases it in an order in which none can meet another.

Reports release bases at once. Planning follows in a later turn of the loop, a few milliseconds at a time.
"""

import asyncio
import math
from collections.abc import Callable, Iterable, Iterator

import msgspec

from haulway.clock import after_the_others, work_for
from haulway.journal import Journal
from haulway.site.model import Site
from haulway.traffic import bases
from haulway.traffic.arrays import NEVER, PASSED, SHAPE
from haulway.traffic.costs import Costs
from haulway.traffic.crowding import Crowding
from haulway.traffic.gates import Gates
from haulway.traffic.graph import Graph
from haulway.traffic.mover import Mover
from haulway.traffic.placing import Placer
from haulway.traffic.planner import Planner
from haulway.traffic.plans import Plans
from haulway.traffic.unlocated import Unlocated

CLOSURE_KIND = "traffic.closure"
SLICE_S = 0.003  # of planning, after which the loop gets its turn
REVIEW_S = 1.0  # while vehicles move, plans are looked over this often


class Closure(msgspec.Struct, frozen=True):
    edges: tuple[str, ...] = ()
    nodes: tuple[str, ...] = ()


class Traffic:
    def __init__(self, site: Site, journal: Journal, replay: bool = False) -> None:
        """With `replay`, nothing depends on the wall clock: planning runs to its end in one turn."""
        self.site, self.loop = site, asyncio.get_running_loop()
        self.on_door: Callable[[str, bool], object] = lambda name, wanted: None
        self._journal, self._slice_s = journal, math.inf if replay else SLICE_S
        self.graph = Graph(site)
        self.gates = Gates(self.graph, lambda name, wanted: self.on_door(name, wanted))
        self.plans = Plans(self.graph)
        self.costs = Costs(self.graph, self.gates.stances, self.gates.open_s)
        self.placer = Placer(self.graph, self.plans)
        self.planner = Planner(self.graph, self.plans, self.costs)
        self.unlocated = Unlocated(self.graph)
        self.crowding = Crowding(self.graph)
        self.serials = list(site.vehicles)
        self._movers = [Mover(self, who, serial) for who, serial in enumerate(self.serials)]
        self.movers = dict(zip(self.serials, self._movers, strict=True))
        self._planning: Iterator[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._woken = self._closed = self._shaken = self._cleared = False
        self._news: dict[int, None] = {}
        self.closures: dict[str, Closure] = journal.load(CLOSURE_KIND, Closure)
        if self.closures:
            self._apply_closures()
        for serial, base in journal.load(bases.KIND, bases.Base).items():
            if serial in self.movers:
                self.movers[serial].restore(base)
            else:  # should it be listed again one day, it will be somewhere else
                journal.drop(bases.KIND, serial)
        self.wake()

    def close(self) -> None:
        self._closed = True
        if self._timer:
            self._timer.cancel()
        for mover in self._movers:
            mover.close()

    def door(self, name: str, is_open: bool) -> None:
        (self.gates.open.add if is_open else self.gates.open.discard)(name)
        if not self._closed:
            self._release(range(len(self._movers)))

    def close_lanes(self, name: str, edges: Iterable[str] = (), nodes: Iterable[str] = ()) -> None:
        """Released steps are still driven, and vehicles on closed nodes may drive out."""
        closure = Closure(tuple(edges), tuple(nodes))
        if self.closures.get(name) != closure:
            self.closures[name] = closure
            self._journal.put(CLOSURE_KIND, name, closure)
            self._apply_closures()

    def open_lanes(self, name: str) -> None:
        del self.closures[name]
        self._journal.drop(CLOSURE_KIND, name)
        self._apply_closures()

    def _apply_closures(self) -> None:
        closures, plans = self.closures.values(), self.plans
        nodes = [node for closure in closures for node in closure.nodes if node in self.graph.number]
        self.costs.close({edge for closure in closures for edge in closure.edges}, nodes)
        everyone = list(range(len(self._movers)))
        ahead = {who: plans.rows(who)[plans.base_row(who) + 1 :, SHAPE].astype(int) for who in everyone}
        plans.cut(who for who in everyone if (self.graph.lanes.toll_s[ahead[who]] >= NEVER).any())
        self.planner.upset(everyone)
        self.wake()

    # For the movers

    def moved(self, who: int, grown: list[int]) -> None:
        self._save(who)
        self._publish(grown, who)
        if self.gates.stances:
            self._release([who])
        if self._timer is None or self._timer.when() > self.loop.time() + REVIEW_S:
            self._plan_at(self.loop.time() + REVIEW_S)

    def shaken(self, who: int) -> None:
        """It holds other spots than before, so anyone may be first in a queue now."""
        self._save(who)
        self._shaken = True
        self.wake()

    def located(self, serial: str) -> None:
        """It holds its floor, or is gone."""
        self._cleared |= self.unlocated.discard(serial)

    def count(self, serial: str, node: str | None) -> None:
        """It stands at or before this node, or is gone."""
        for other in self.crowding.move(serial, node):
            self.notify(self.serials.index(other))

    def wake(self) -> None:
        if not self._woken:
            self._woken = True
            self.loop.call_soon(self._plan)

    def notify(self, who: int) -> None:
        if not self._news:
            self.loop.call_soon(self._tell)
        self._news[who] = None

    # Inside

    def _plan_at(self, time_s: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self.loop.call_at(time_s, self._review)

    def _review(self) -> None:
        self._timer = None
        if not self._woken:
            self._plan()

    def _plan(self) -> None:
        self._woken = False
        if self._closed:
            return
        self.planner.now_s = self.loop.time()
        planning, self._planning = self._planning or self.planner.run(), None
        if work_for(planning, self._slice_s):
            retry_s = max(self.planner.retry_s(), self.loop.time() + REVIEW_S)
            if retry_s < (self._timer.when() if self._timer else math.inf):
                self._plan_at(retry_s)
        else:
            self._planning, self._woken = planning, True
            after_the_others(self._plan)
        changed, self.plans.changed = self.plans.changed, {}
        limited = range(len(self._movers)) if self._cleared else changed
        self._release(limited, everyone=bool(limited) or self._shaken)
        self._shaken = self._cleared = False
        for who in changed:
            self.notify(who)

    def _release(self, vehicles: Iterable[int], everyone: bool = False) -> None:
        vehicles, now_s = list(vehicles), self.loop.time()
        for who in vehicles:
            self._movers[who].set_limit()
        for who in [-1] if everyone else vehicles:
            self._publish(self.plans.advance(who, self.plans.marks.item(who, PASSED), now_s))
        self.gates.speak()

    def _publish(self, grown: list[int], saved: int = -1) -> None:
        for who in grown:
            if who != saved:
                self._save(who)
            self.notify(who)

    def _save(self, who: int) -> None:
        self._journal.put(bases.KIND, self.serials[who], self._movers[who].record())

    def _tell(self) -> None:
        news, self._news = self._news, {}
        for who in () if self._closed else news:
            self._movers[who].on_change()
