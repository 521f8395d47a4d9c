"""The arrays that the kernels work on.

A stance is a way of standing on a node: at the end of one move. An arc leads from a stance to the next, by
turning and then driving one edge. Arc number `s` is special: it stays in stance `s`. A shape is an arc with a
load, numbered `2 * arc + loaded`, and covers spots. An arc's shape includes those of both its stances.

A plan is a table of steps. Row 0 is where the vehicle last was reported, and after the last row it rests for
ever. Each spot has a queue of visits, sorted by time. That order is the order of passage.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from haulway.site.moves import Floats

Ints = NDArray[np.int32]

NEVER = 1e15
HELD = -1e15  # the start of a visit that is part of a base: nothing can get in front of it
EPSILON_S = 1e-5
MIN_STEP_S = 1e-3  # a step that takes new spots takes time, or times would not imply an order

# Columns of a plan: the shape of the step; that of the stance after it; how long it takes from a rolling
# start; when it is expected to begin and end; the number of the goal worked on, or 0; and the time before
# which it does not begin (for row 0, when it ended).
SHAPE, AFTER, TAKES, BEGINS, ENDS, GOAL, SINCE = range(7)
PLAN_COLUMNS = 7
# Columns of a visit. It is over when the step with the number UNTIL is reported done.
START, END, WHO, UNTIL = range(4)
# Columns of `marks`, all step numbers. No step after LIMIT is released.
PASSED, RELEASED, LAST, LIMIT = range(4)


class Lanes(NamedTuple):
    arcs: Ints  # by stance, its first arc and the one after its last
    node: Ints  # by stance
    like: Ints  # by stance, its column in the tables of times
    spin_s: Floats  # by stance, the most that another stance on its node can save; NEVER if that is unknown
    target: Ints  # by arc, the stance that it leads to
    takes_s: Floats  # by arc
    start_s: Floats  # by arc, what it takes more from a standstill
    lane: Ints  # by arc; `lane ^ 1` is the opposite direction
    toll_s: Floats  # by shape, its cost beside its time; NEVER if it is barred
    span: Ints  # by shape, where its spots begin and end
    elbow: Ints  # likewise by a stance's shape, the spots on which nobody else may rest while it rests
    spots: Ints


class Queues(NamedTuple):
    visits: Floats  # by spot and place in its queue
    length: Ints  # by spot
    plans: Floats  # by vehicle and row
    marks: NDArray[np.int64]  # by vehicle
    ahead_s: Floats  # by vehicle: a base shorter than the first is extended to the second
    planned: Ints  # by lane, the steps that will drive it
    named: Ints  # the vehicles that a call reports
    work: Ints  # scratch, three rows by vehicle
    cursor: Ints  # scratch, by spot
    free_s: Floats  # scratch, by spot
