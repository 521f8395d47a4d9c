"""One vehicle, as its driver sees traffic control. Every call is cheap, and safe to repeat."""

import asyncio
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from haulway.errors import RefusedError
from haulway.traffic import bases
from haulway.traffic.arrays import AFTER, GOAL, LAST, LIMIT, MIN_STEP_S, PASSED, RELEASED, SHAPE, SINCE, TAKES
from haulway.traffic.bases import Knowledge
from haulway.traffic.plans import row_of
from haulway.traffic.ports import Goal, Pose, Route, Step, Urge
from haulway.traffic.search import FAR_S, MAX_PHASES
from haulway.traffic.wishes import Rank, Rest, Wish, Work

if TYPE_CHECKING:
    from haulway.traffic.control import Traffic

GRACE_S = 5.0  # for so long after a halt, those behind it wait instead of going round
SOON_S = 10.0  # a vehicle with no more time than this to spare for its goal may wait for it on a lane
FULL_PERCENT = 99.0
MOVED_M = 0.1
RESTARTED = "has not reported since the restart"


class Mover:
    def __init__(self, traffic: "Traffic", who: int, serial: str) -> None:
        self.serial = serial
        self.on_change: Callable[[], object] = lambda: None
        self.placed = False
        self.halted = "has not reported"
        self.wants_rest = False
        self.sent_to: str | None = None
        self._traffic, self._who, self._loop = traffic, who, traffic.loop
        self._graph, self._plans, self._planner = traffic.graph, traffic.plans, traffic.planner
        self._fleet = traffic.site.fleet_of[serial]
        self._part = traffic.graph.parts[self._fleet.name]
        self._chargers = traffic.site.chargers[self._fleet.name]
        self._marks, self._plan = traffic.plans.marks[who], traffic.plans.table[who]
        self._goals: tuple[Goal, ...] = ()
        self._done: str | None = None  # the key of the last work
        self._keys: dict[int, str] = {}  # by number, the goals that a plan may hold
        self._works: dict[tuple[str, tuple[str, ...], bool | None], Work] = {}
        self._numbered = 0
        self._skip: int | None = None  # a released step of work that was called off
        self._pose: Pose | None = None  # where it was placed
        self._knowledge = Knowledge.NONE
        self._tops_up = False
        self._gate = ""
        self._steps: list[Step] = []  # of that version of its plan
        self._steps_version = -1
        self._grace: asyncio.TimerHandle | None = None
        self._soon: asyncio.TimerHandle | None = None

    # Where it is

    def place(self, pose: Pose, loaded: bool, last_node: str | None = None) -> str:
        """It stands here, without an order. Returns why it cannot be steered from there, or nothing."""
        if pose.map not in self._graph.shift_m:
            self.lose()
            return f"is on the map {pose.map[:100]!r}, which the site does not have"
        self._lift(pose, Knowledge.EXACT)
        stance, why = self._traffic.placer.locate(self._who, self._part, pose, last_node)
        self._put([row_of(2 * stance + loaded, 2 * stance + loaded, 0.0, self._loop.time())])
        self.placed, self.halted = not why, why
        self._be_counted()
        self._wish()
        return why

    def seen(self, pose: Pose) -> None:
        """A person drives it. It holds the room around this pose, until it is placed again."""
        old = self._pose if self._knowledge is Knowledge.BY_HAND else None
        if pose.map not in self._graph.shift_m:
            self.lose()
        elif not (old and old.map == pose.map and math.dist(old[1:3], pose[1:3]) < MOVED_M):
            loaded = self._loaded
            self._lift(pose, Knowledge.BY_HAND)
            shape = 2 * self._traffic.placer.surround(self._who, self._part, pose) + loaded
            self.halted = self.halted or "is driven by hand"
            self._put([row_of(shape, shape, 0.0, self._loop.time())])
            self._wish()

    def lose(self) -> None:
        """Nobody knows where it is. It keeps what it holds, and whoever could run into it gets no more base."""
        traffic = self._traffic
        if not self.unlocated:
            self._knowledge, self.placed = Knowledge.NONE, False
            self.halt(self.halted or "is at no known place")
            traffic.unlocated.add(self.serial, self._fleet.name, self._pose and self._pose.map)
            for other in traffic.movers.values():
                if other._endangered_by():
                    other._marks[LIMIT] = 0
            traffic.shaken(self._who)

    @property
    def unlocated(self) -> bool:
        return self._knowledge is Knowledge.NONE

    @property
    def gone(self) -> bool:
        return self._knowledge is Knowledge.GONE

    def remove(self) -> None:
        self._lift(None, Knowledge.GONE)
        self.halted = "is not on the floor"
        self._traffic.count(self.serial, None)
        self._put(self._plan[:1].tolist())
        self._wish()

    def halt(self, why: str) -> None:
        """It keeps its whole base, and gets no more."""
        if not self.halted:
            self._marks[LIMIT] = self._marks[RELEASED]
            self._grace = self._loop.call_later(GRACE_S, self._give_up_plan)
        self.halted = why or "is halted"
        self._wish()

    def resume(self) -> None:
        if self.halted and self.placed:
            self.halted = ""
            self._wish()
            self._planner.upset([self._who])

    def advance(self, step: int) -> None:
        """The step is done, and all before it."""
        marks = self._marks
        step, passed = min(step, marks.item(RELEASED)), marks.item(PASSED)
        if self._skip is not None and step == self._skip - 1:
            step += 1
        if step <= passed:
            return
        number = int(self._plan.item(step - passed, GOAL))  # no step is released after one of work
        grown = self._plans.advance(self._who, step, self._loop.time())
        if number:
            self._done, self._skip = self._done if step == self._skip else self._keys[number], None
            self._plans.changed[self._who] = None
            self._wish()
        self._traffic.moved(self._who, grown)
        if step == marks.item(LAST) and self.charging:
            self._traffic.notify(self._who)

    def set_loaded(self, loaded: bool) -> None:
        base = self._plans.base_row(self._who)
        # While it works, the load comes or goes before the step is done.
        if loaded != self._loaded and loaded != int(self._plan[base, AFTER]) & 1:
            rows = self._plan[: base + 1].copy()
            rows[:, [SHAPE, AFTER]] = rows[:, [SHAPE, AFTER]] // 2 * 2 + loaded
            if base and rows[-1, GOAL]:  # the work still decides what comes after it
                rows[-1, SHAPE] = int(rows[-1, SHAPE]) | 1
            self._put(rows.tolist())

    # What it should do

    def direct(self, goals: Sequence[Goal]) -> None:
        if (goals := tuple(goals)) != self._goals:
            self._goals = goals
            self._wish()

    def send_to(self, node: str | None) -> None:
        """While it has no goals, it drives there and stays, but gives way."""
        if node is not None:
            if node not in self._graph.number:
                raise RefusedError("UNKNOWN_NODE", f"the layout has no node {node[:100]!r}")
            if self._time_to_s((node,)) >= FAR_S:
                raise RefusedError("NO_WAY", f"{self.serial} cannot drive to {node}")
        self.sent_to = node
        self._wish()

    def send_to_charge(self) -> str:
        """Sends it to the nearest charger that no other vehicle is bound for, and returns that node."""
        others = [other for other in self._traffic.movers.values() if other is not self]
        taken = {other.sent_to for other in others} | {other.rests_on for other in others if other._charges()}
        free = [(self._time_to_s((node,)), node) for node in self._chargers if node not in taken]
        if not free or min(free)[0] >= FAR_S:
            raise RefusedError("NO_CHARGER", f"{self.serial} can get to no free charger")
        self.send_to(min(free)[1])
        return min(free)[1]

    def set_battery(self, percent: float | None) -> None:
        if (battery := self._fleet.battery) is None or percent is None or not self._chargers:
            return
        low = percent < (battery.resume_percent if self.wants_rest else battery.low_percent)
        tops_up = percent < (FULL_PERCENT if self._tops_up and not self._goals else battery.idle_percent)
        if (low, tops_up) != (self.wants_rest, self._tops_up):
            self.wants_rest, self._tops_up = low, tops_up
            self._wish()
            self._traffic.notify(self._who)

    # What traffic says

    def route(self) -> Route:
        passed, released, last, _ = self._marks.tolist()
        node = self._node(0)
        if self._steps_version != (version := self._plans.versions[self._who]):
            self._steps_version, self._steps = version, self._list_steps(node, last - passed)
        steps = self._steps[len(self._steps) - (last - passed) :]
        if self._skip is not None:
            return Route(node, passed, self._skip - 1, steps[: self._skip - 1 - passed])
        return Route(node, passed, released, steps)

    def bound_for(self) -> tuple[str, float] | None:
        """The node at the end of its base, and when it gets or got there."""
        base = self._plans.base_row(self._who)
        node = self._node(base)
        if node is None and self.placed:  # between nodes
            lanes = self._graph.lanes
            node = self._graph.edges[lanes.target[lanes.arcs[int(self._plan[0, AFTER]) >> 1, 0]]].end
        if node is None or not self.placed:
            return None
        time_s = self._plan.item(0, SINCE)
        for row in range(1, base + 1):
            if not self._plan.item(row, GOAL):
                time_s = max(time_s, self._plan.item(row, SINCE)) + self._plan.item(row, TAKES)
        return node, time_s

    @property
    def rests_on(self) -> str | None:
        return self._node(self._plans.last_row(self._who))

    @property
    def charging(self) -> bool:
        idle = not self.halted and self._marks.item(PASSED) == self._marks.item(LAST)
        return idle and self._charges() and self._node(0) in self._planner.wishes[self._who].nodes

    @property
    def unadmitted(self) -> str:
        """Why it should get no work, although it can be steered."""
        most = self._traffic.crowding.too_many.get(self.serial)
        return f"is too many for its lanes, which have room for {most}" if most else ""

    @property
    def waiting(self) -> str:
        """Why it stands although it has somewhere to go."""
        if self.halted or self._plans.base_row(self._who):
            return ""
        plans, who, serials = self._plans, self._who, self._traffic.serials
        if plans.last_row(who) and (serial := self._endangered_by()):
            return f"waits until {serial} reports its place or is confirmed gone"
        if plans.last_row(who) and (other := plans.blocker(who)) is not None:
            return f"waits for {serials[other]} at {self._node(1)}"
        if plans.last_row(who) and self._gate:
            return (
                f"waits for the {'door' if self._gate in self._traffic.site.doors else 'cell'} {self._gate}"
            )
        spots = self._graph.spots_of(int(self._plan[0, AFTER]))
        if other_name := next((serials[o] for spot in spots for o in plans.holders(spot) if o != who), None):
            return f"stands too close to {other_name}"
        return self.stuck

    @property
    def stuck(self) -> str:
        """Why its next pick or drop has no plan."""
        who = self._who
        if (why := self._planner.stuck.get(who)) and (works := self._planner.wishes[who].works):
            return f"{why} {works[0].nodes[0] if works[0].nodes else 'its goal'}"
        return ""

    # For `Traffic`

    def set_limit(self) -> None:
        """Nothing is released past work, a shut gate, or the base of a plan that is about to change."""
        plans, who, marks = self._plans, self._who, self._marks
        limit, wanted = marks.item(LAST), self._planner.wishes[who].works
        for row, number in plans.works(who)[:1]:
            limit = marks.item(PASSED) + row - (not wanted or wanted[0].number != number)
        if self._traffic.gates.stances and (self._pose or not self.unlocated):
            held = self._traffic.gates.look(plans, who, not self.halted)
            self._gate = held[1] if held and held[0] == marks.item(RELEASED) + 1 else ""
            limit = min(limit, held[0] - 1) if held else limit
        marks[LIMIT] = 0 if self.halted or who in self._planner.fresh or self._endangered_by() else limit

    def record(self) -> bases.Base:
        rows = self._plan[: self._plans.base_row(self._who) + 1].tolist()
        steps, pose = bases.store(self._graph, self._part, rows, self._keys), self._pose
        if steps and steps[0].edge is not None:
            node = self._traffic.site.roadmap.nodes[self._node(0) or ""]
            pose = Pose(node.map, node.x, node.y, steps[0].heading)
        return bases.Base(self._marks.item(PASSED), steps, pose, self._knowledge)

    def restore(self, base: bases.Base) -> None:
        graph, part, steps = self._graph, self._part, base.steps
        self._marks[:] = base.passed + max(len(steps) - 1, 0)
        if base.knowledge is Knowledge.GONE:
            self.remove()
        if not steps or base.pose is None or base.pose.map not in graph.shift_m:
            return
        stance, rows = None, None
        if steps[0].edge is not None:
            stance = bases.nearest(graph, part, steps[0], list(range(part.first, part.stances.stop)))
        elif base.knowledge is Knowledge.EXACT:
            stance, why = self._traffic.placer.locate(self._who, part, base.pose, None)
            stance = None if why else stance
        if stance is not None:
            numbers = {step.goal: self._number(step.goal) for step in steps if step.goal is not None}
            rows = bases.restore(graph, part, stance, steps, numbers, self._loop.time())
        self.halted = RESTARTED
        if rows is None:
            self.seen(base.pose)
        else:
            self._marks[PASSED] = self._marks[LAST] = base.passed
            self._pose, self.placed, self._knowledge = base.pose, True, Knowledge.EXACT
            self._traffic.located(self.serial)
            self._put(rows)
            self._be_counted()
        # If the layout has lost its base, it may have driven on to anywhere along that.
        if base.knowledge is Knowledge.NONE or (rows is None and len(steps) > 1):
            self.lose()

    def close(self) -> None:
        for timer in (self._grace, self._soon):
            if timer:
                timer.cancel()

    # Inside

    @property
    def _loaded(self) -> bool:
        return bool(int(self._plan.item(0, AFTER)) & 1)

    def _be_counted(self) -> None:
        if bound := self.bound_for():
            self._traffic.count(self.serial, bound[0])

    def _endangered_by(self) -> str | None:
        return self._traffic.unlocated.near(self._fleet.name, self._pose and self._pose.map)

    def _node(self, row: int) -> str | None:
        node = self._graph.lanes.node.item(int(self._plan.item(row, AFTER)) >> 1)
        return self._graph.nodes[node] if node < len(self._graph.nodes) else None

    def _list_steps(self, node: str | None, count: int) -> list[Step]:
        steps: list[Step] = []
        for shape, goal in self._plan[1 : count + 1, [AFTER, GOAL]].astype(int).tolist():
            steps.append(
                Step(node or "", None, None, self._keys[goal]) if goal else self._graph.step_to(shape >> 1)
            )
            node = steps[-1].node
        return steps

    def _charges(self) -> bool:
        wish = self._planner.wishes[self._who]
        return wish.rest is Rest.CHARGE or (not self._goals and self.sent_to in self._chargers)

    def _time_to_s(self, nodes: tuple[str, ...]) -> float:
        costs, shape = self._traffic.costs, int(self._plan[self._plans.base_row(self._who), AFTER])
        return float(
            costs.tables[
                costs.to_goal(self._part, bool(shape & 1), nodes), self._graph.lanes.like[shape >> 1]
            ]
        )

    def _lift(self, pose: Pose | None, knowledge: Knowledge) -> None:
        """Takes it off the floor, with its base."""
        shape, released = 2 * self._graph.nowhere + self._loaded, self._marks.item(RELEASED)
        self._plans.write(self._who, -1, np.array([row_of(shape, shape, 0.0, 0.0)], dtype=float))
        self._marks[:] = released
        self._pose, self._skip, self.placed, self._knowledge = pose, None, False, knowledge
        self._traffic.located(self.serial)

    def _put(self, rows: list[list[float]]) -> None:
        """Makes the rows its base and its whole plan. Those whom that blocks lose their plans."""
        rows[0][SINCE] = self._loop.time()
        self._plans.write(self._who, -1, np.array(rows, dtype=float))
        self._planner.upset(self._plans.cut([self._who]))
        self._traffic.shaken(self._who)

    def _give_up_plan(self) -> None:
        self._grace = None
        self._planner.upset(self._plans.cut([self._who]))
        self._traffic.shaken(self._who)

    def _number(self, key: str) -> int:
        self._numbered += 1
        self._keys[self._numbered] = key
        return self._numbered

    def _work(self, goal: Goal) -> Work:
        """Work that was released before a restart keeps its number."""
        name, base = (goal.key, goal.nodes, goal.loaded_after), self._plans.base_row(self._who)
        if name not in self._works:
            released = int(self._plan[base, GOAL]) if base and self._skip is None else 0
            same = self._keys.get(released) == goal.key and self._node(base) in goal.nodes
            dwell_s = goal.dwell_s if goal.loaded_after is None else max(goal.dwell_s, MIN_STEP_S)
            number = released if same else self._number(goal.key)
            self._works[name] = Work(number, goal.nodes, float(dwell_s), goal.loaded_after)
        return self._works[name]

    def _wish(self) -> None:
        now_s, wish = self._loop.time(), Wish(rank=Rank.FIXED)
        if self._soon:
            self._soon.cancel()
        if not self.halted:
            if self._grace:
                self._grace.cancel()
            wish = self._wanted(now_s)
            self._drop_released_work(wish)
            numbers = {work.number for work in wish.works}
            self._works = {name: work for name, work in self._works.items() if work.number in numbers}
            numbers.update(number for _, number in self._plans.works(self._who))
            self._keys = {number: key for number, key in self._keys.items() if number in numbers}
        self._planner.want(self._who, wish, now_s)
        if self._who in self._planner.fresh:
            self._marks[LIMIT] = 0
        self._traffic.wake()

    def _wanted(self, now_s: float) -> Wish:
        works: list[Work] = []
        for goal in [goal for goal in self._goals if goal.key != self._done][: MAX_PHASES - 1]:
            if goal.urge is Urge.GO:
                works.append(self._work(goal))
            elif goal.urge is Urge.AT and not works:
                return Wish((), Rest.AT, goal.nodes, Rank.DUE)
            else:
                set_off_s = goal.due_s - SOON_S - (0 if works else self._time_to_s(goal.nodes))
                soon = set_off_s <= now_s + MIN_STEP_S
                if not soon and goal.due_s < math.inf:
                    self._soon = self._loop.call_at(set_off_s, self._wish)
                return Wish(tuple(works), Rest.NEXT if soon else Rest.NEAR, goal.nodes, Rank.WAITING)
        if works:
            # After a run of goals more will follow, so the way to a parking place would be reserved in vain.
            return Wish(tuple(works), Rest.NEXT if len(works) > 1 else Rest.PARK)
        if self.wants_rest and self.sent_to not in self._chargers:
            return Wish((), Rest.CHARGE, self._chargers, Rank.DUE)
        if self.sent_to:
            return Wish((), Rest.AT, (self.sent_to,), Rank.DUE)
        return Wish((), Rest.CHARGE, self._chargers, Rank.TOPPING_UP) if self._tops_up else Wish()

    def _drop_released_work(self, wish: Wish) -> None:
        """The step stays, since numbers never repeat; but it is empty, and is passed with the one before."""
        base = self._plans.base_row(self._who)
        number = self._plan.item(base, GOAL) if base and self._skip is None else 0
        if number and not (wish.works and wish.works[0].number == number):
            rows = self._plan[: base + 1].tolist()
            rows[-1][SHAPE] = rows[-1][AFTER] = rows[-2][AFTER]
            rows[-1][TAKES], self._skip = 0.0, self._marks.item(RELEASED)
            self._put(rows)
            if base == 1:
                self.advance(self._skip)
