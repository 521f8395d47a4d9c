"""A vehicle's base as it is stored, so that after a restart it still holds what it was sent.

The rest of a plan is not stored. Goals are given anew, and the planner finds an order from wherever the bases
end. Steps are stored by name, so a record outlives a change to other parts of the layout.
"""

import math
from enum import StrEnum, auto

import msgspec

from haulway.traffic.arrays import AFTER, GOAL, MIN_STEP_S
from haulway.traffic.graph import Graph, Part
from haulway.traffic.plans import row_of
from haulway.traffic.ports import Pose

KIND = "traffic.base"


class Knowledge(StrEnum):
    """How well the vehicle's place is known."""

    EXACT = auto()
    BY_HAND = auto()  # it holds the room around its pose
    NONE = auto()  # the steps and the pose, if any, are where it was last seen
    GONE = auto()  # a person has confirmed that it is off the lanes


class Stored(msgspec.Struct, array_like=True, gc=False):
    edge: str | None  # the one that led to the stance; None for a pose that is no stance
    heading: float
    loaded: bool
    goal: str | None = None


class Base(msgspec.Struct):
    passed: int
    steps: list[Stored]  # first the step `passed`; empty if the vehicle is not on the floor
    pose: Pose | None  # where that step ended
    knowledge: Knowledge


def store(graph: Graph, part: Part, rows: list[list[float]], keys: dict[int, str]) -> list[Stored]:
    steps: list[Stored] = []
    for row in rows:
        stance, loaded = divmod(int(row[AFTER]), 2)
        key = keys.get(int(row[GOAL])) if steps else None
        if stance < graph.first_spare:
            heading = part.heading.item(stance - part.first)
            steps.append(Stored(graph.edges[stance].id, heading, loaded == 1, key))
        elif stance != graph.nowhere:
            steps.append(Stored(None, 0.0, bool(loaded), key))
    return steps


def nearest(graph: Graph, part: Part, step: Stored, stances: list[int]) -> int | None:
    """Which of the stances the step led to."""
    fitting = [stance for stance in stances if graph.edges[stance].id == step.edge]
    return max(
        fitting, key=lambda stance: math.cos(part.heading[stance - part.first] - step.heading), default=None
    )


def restore(
    graph: Graph, part: Part, stance: int, steps: list[Stored], numbers: dict[str, int], now_s: float
) -> list[list[float]] | None:
    """The rows of a base that starts in the stance; None if the layout no longer has its edges."""
    lanes, before = graph.lanes, 2 * stance + steps[0].loaded
    rows = [row_of(before, before, 0.0, now_s)]
    for step in steps[1:]:
        if step.goal is not None:
            after = before & ~1 | step.loaded
            rows.append(row_of(before | after, after, MIN_STEP_S, now_s, numbers[step.goal]))
        else:
            arcs = {lanes.target.item(arc): arc for arc in range(*lanes.arcs[before >> 1].tolist())}
            if (target := nearest(graph, part, step, list(arcs))) is None:
                return None
            after = 2 * target + step.loaded
            rows.append(
                row_of(2 * arcs[target] + step.loaded, after, lanes.takes_s.item(arcs[target]), now_s)
            )
        before = after
    return rows
