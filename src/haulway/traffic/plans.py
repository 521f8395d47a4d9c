"""Every vehicle's plan and the order of passage, over the kernels that keep them."""

import math
import mmap
from collections.abc import Iterable

import numpy as np

from haulway.site.moves import Floats
from haulway.traffic import passage
from haulway.traffic.arrays import (
    AFTER,
    END,
    GOAL,
    HELD,
    LAST,
    NEVER,
    PASSED,
    PLAN_COLUMNS,
    RELEASED,
    SHAPE,
    START,
    WHO,
    Queues,
)
from haulway.traffic.graph import Graph

MAX_STEPS = 8192  # in one plan
FIRST_VISITS = 2_000_000  # room that is set aside at the start, since making more holds the loop
REACTION_S = 1.0  # from a vehicle passing a node until it has the order that this brings about
STRIDE_S = 1.0  # a base grows by at least this much, which saves orders
NO_ROWS = np.zeros((0, PLAN_COLUMNS))


def row_of(shape: int, after: int, takes_s: float, begins_s: float, goal: int = 0) -> list[float]:
    return [shape, after, takes_s, begins_s, begins_s + takes_s, goal, HELD]


def _sparse_zeros(*shape: int) -> Floats:
    """Takes memory only where it is written. numpy asks for huge pages, and each would hold several whole plans."""
    size = math.prod(shape)
    return np.frombuffer(mmap.mmap(-1, 8 * size + 1), count=size).reshape(shape)


class Plans:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        fleets, spots = list(graph.site.fleet_of.values()), graph.cover.shape[1]
        count = len(fleets)
        # Braking takes twice as long as driving its distance at full speed.
        low_s = np.array([fleet.speed_m_s / fleet.acceleration_m_s2 / 2 + REACTION_S for fleet in fleets])
        self.queues = Queues(
            visits=np.full((spots, max(8, min(count // 3 | 1, FIRST_VISITS // max(spots, 1))), 4), 0.0),
            length=np.zeros(spots, dtype=np.int32),
            plans=_sparse_zeros(count, min(MAX_STEPS, 256 + 8 * len(graph.nodes)), PLAN_COLUMNS),
            marks=np.zeros((count, 4), dtype=np.int64),
            ahead_s=np.stack([low_s, low_s + STRIDE_S], axis=1),
            planned=np.zeros((graph.lanes.lane.max() | 1) + 1, dtype=np.int32),
            named=np.zeros(count, dtype=np.int32),
            work=np.zeros((3, count), dtype=np.int32),
            cursor=np.zeros(spots, dtype=np.int32),
            free_s=np.zeros(spots),
        )
        self.marks, self.table = self.queues.marks, self.queues.plans
        self.table[:, 0, SHAPE] = self.table[:, 0, AFTER] = 2 * graph.nowhere
        self.versions = [0] * count
        self.changed: dict[int, None] = {}  # vehicles with a new plan, until someone has looked at them

    def base_row(self, who: int) -> int:
        return int(self.marks.item(who, RELEASED) - self.marks.item(who, PASSED))

    def last_row(self, who: int) -> int:
        return int(self.marks.item(who, LAST) - self.marks.item(who, PASSED))

    def rows(self, who: int) -> Floats:
        return self.table[who, : self.last_row(who) + 1]

    def works(self, who: int) -> list[tuple[int, int]]:
        """The rows in which it works, each with the number of its goal."""
        goals = self.table[who, 1 : self.last_row(who) + 1, GOAL]
        return [(row + 1, int(goals.item(row))) for row in goals.nonzero()[0].tolist()]

    def write(self, who: int, keep: int, rows: Floats = NO_ROWS, rest_until_s: float = NEVER) -> list[int]:
        """Returns those whose rest clashes with this plan, or whose plans clash with its rest."""
        self.versions[who] += 1
        while (named := self._call(passage.REWRITE, who, keep, rows, rest_until_s)) == passage.FULL:
            visits = self.queues.visits
            self.queues = self.queues._replace(visits=np.concatenate([visits, np.zeros_like(visits)], axis=1))
        return self._named(named)

    def cut(self, vehicles: Iterable[int]) -> list[int]:
        """Ends their plans with their bases, and likewise every plan that this blocks. Returns all of them."""
        waiting, done = list(vehicles), dict[int, None]()
        while waiting:
            if (who := waiting.pop()) not in done:
                done[who] = None
                waiting += self.write(who, self.base_row(who))
        self.changed |= done
        return list(done)

    def advance(self, who: int, step: int, now_s: float) -> list[int]:
        """Returns those whose bases have grown."""
        return self._named(self._call(passage.ADVANCE, who, step, NO_ROWS, now_s))

    def retime(self, now_s: float) -> list[int]:
        """Returns those who wait for ever, which only a fault in this package can bring about."""
        return self._named(self._call(passage.RETIME, 0, 0, NO_ROWS, now_s))

    def blocker(self, who: int) -> int | None:
        """Who must pass before the step after its base."""
        other = self._call(passage.BLOCKER, who, self.marks.item(who, RELEASED) + 1, NO_ROWS, 0.0)
        return None if other < 0 else other

    def holders(self, spot: int) -> list[int]:
        visits = self.queues.visits[spot, : self.queues.length[spot]].tolist()
        return [int(visit[WHO]) for visit in visits if visit[START] == HELD]

    def free_s(self, spot: int) -> float:
        """When the last vehicle that does not rest there has left."""
        ends = self.queues.visits[spot, : self.queues.length[spot], END].tolist()
        return float(max((end_s for end_s in ends if end_s < NEVER), default=HELD))

    def _call(self, job: int, who: int, number: int, rows: Floats, time_s: float) -> int:
        return int(passage.keep(self.graph.lanes, self.queues, job, who, number, rows, time_s))

    def _named(self, count: int) -> list[int]:
        named: list[int] = self.queues.named[:count].tolist() if count else []
        return named
