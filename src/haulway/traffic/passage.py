"""The kernels that keep the queues: entering a plan, releasing bases, and bringing times up to date.

Safety rests on one rule: a step is released only when no other vehicle's visit comes before it in the queue
of any of its spots. Plans are entered at times that do not overlap, so every wait points to an earlier time
and no cycle of waits can form. Delays change the times, never the order.
"""

from numba.extending import register_jitable

from haulway.kernels import LEAN, Kernel
from haulway.site.moves import Floats
from haulway.traffic.arrays import (
    AFTER,
    BEGINS,
    END,
    ENDS,
    EPSILON_S,
    GOAL,
    HELD,
    LAST,
    LIMIT,
    NEVER,
    PASSED,
    PLAN_COLUMNS,
    RELEASED,
    SHAPE,
    SINCE,
    START,
    TAKES,
    UNTIL,
    WHO,
    Lanes,
    Queues,
)

_helper = register_jitable(**LEAN)

FULL = -1
MAX_OVERDUE_S = 120.0
_NAMED, _ROW, _STACK = range(3)


@_helper
def _covers(lanes: Lanes, shape: int, spot: int) -> bool:
    for at in range(lanes.span[shape, 0], lanes.span[shape, 1]):
        if lanes.spots[at] >= spot:
            return bool(lanes.spots[at] == spot)
    return False


@_helper
def _name(queues: Queues, who: int, named: int) -> int:
    for at in range(named):
        if queues.named[at] == who:
            return named
    queues.named[named] = who
    return named + 1


@_helper
def _leave(lanes: Lanes, queues: Queues, who: int, shape: int, until: float) -> None:
    """Takes the vehicle's visits that end by the step `until` out of the shape's queues."""
    visits = queues.visits
    for at in range(lanes.span[shape, 0], lanes.span[shape, 1]):
        spot, kept = lanes.spots[at], 0
        for place in range(queues.length[spot]):
            if visits[spot, place, WHO] != who or visits[spot, place, UNTIL] > until:
                if kept != place:
                    for column in range(4):
                        visits[spot, kept, column] = visits[spot, place, column]
                kept += 1
        queues.length[spot] = kept


@_helper
def _rewrite(lanes: Lanes, queues: Queues, who: int, keep: int, rows: Floats, rest_until_s: float) -> int:
    """Replaces what follows row `keep`. Names those who rest in its way, or in whose way it rests.

    Returns how many it named, or FULL if a queue is too short: then call it again with longer ones.
    """
    plan, marks, visits = queues.plans[who], queues.marks[who], queues.visits
    for row in range(marks[LAST] - marks[PASSED] + 1):
        _leave(lanes, queues, who, int(plan[row, SHAPE]), NEVER)
        queues.planned[lanes.lane[int(plan[row, SHAPE]) >> 1]] -= 1
    last = keep + len(rows)
    marks[LAST] = marks[PASSED] + last
    for row in range(last + 1):
        for column in range(PLAN_COLUMNS if row > keep else 0):
            plan[row, column] = rows[row - keep - 1, column]
        queues.planned[lanes.lane[int(plan[row, SHAPE]) >> 1]] += 1
    named = 0
    for row in range(last + 1):
        shape = int(plan[row, SHAPE])
        start_s = HELD if marks[PASSED] + row <= marks[RELEASED] else plan[row, BEGINS]
        for at in range(lanes.span[shape, 0], lanes.span[shape, 1]):
            spot = lanes.spots[at]
            if row and _covers(lanes, int(plan[row - 1, AFTER]), spot):
                continue
            leaves, place = row, queues.length[spot]
            while leaves <= last and _covers(lanes, int(plan[leaves, AFTER]), spot):
                leaves += 1
            if place == visits.shape[1]:
                return FULL
            queues.length[spot] += 1
            while place and visits[spot, place - 1, START] > start_s:
                for column in range(4):
                    visits[spot, place, column] = visits[spot, place - 1, column]
                place -= 1
            visits[spot, place, START], visits[spot, place, WHO] = start_s, who
            visits[spot, place, END] = rest_until_s if leaves > last else plan[leaves, ENDS]
            visits[spot, place, UNTIL] = NEVER if leaves > last else marks[PASSED] + leaves
            rests = visits[spot, place, END] >= NEVER
            for other in range(queues.length[spot]):
                blocked = other < place and visits[spot, other, END] >= NEVER
                blocks = rests and (other > place or start_s == HELD)
                if (blocked or blocks) and visits[spot, other, WHO] != who:
                    named = _name(queues, int(visits[spot, other, WHO]), named)
    return named


@_helper
def _blocker(lanes: Lanes, queues: Queues, who: int, shape: int, step: int) -> int:
    for at in range(lanes.span[shape, 0], lanes.span[shape, 1]):
        spot, found = lanes.spots[at], False
        for place in range(queues.length[spot]):
            visit = queues.visits[spot, place]
            if visit[WHO] == who:
                found = found or visit[UNTIL] >= step
            elif not found or visit[START] == HELD:
                return int(visit[WHO])
            else:
                break
    return -1


@_helper
def _release(lanes: Lanes, queues: Queues, who: int, now_s: float) -> bool:
    """The base is measured without the step under way, since no news comes before that one is done."""
    plan, marks = queues.plans[who], queues.marks[who]
    before, base_s = marks[RELEASED], 0.0
    for row in range(2, before - marks[PASSED] + 1):
        base_s += plan[row, TAKES]
    wanted_s = queues.ahead_s[who, 1] if base_s < queues.ahead_s[who, 0] else 0.0
    while marks[RELEASED] < min(marks[LAST], marks[LIMIT]):
        step = marks[RELEASED] + 1
        row = step - marks[PASSED]
        shape = int(plan[row, SHAPE])
        # Work goes out with the edge before it, in one order.
        if (base_s >= wanted_s and not plan[row, GOAL]) or _blocker(lanes, queues, who, shape, step) >= 0:
            break
        for at in range(lanes.span[shape, 0], lanes.span[shape, 1]):
            spot = lanes.spots[at]
            for place in range(queues.length[spot]):
                queues.visits[spot, place, START] = HELD
                if queues.visits[spot, place, UNTIL] >= step:
                    break
        marks[RELEASED], plan[row, SINCE] = step, now_s
        base_s += plan[row, TAKES] if row > 1 else 0.0
    return bool(marks[RELEASED] > before)


@_helper
def _advance(lanes: Lanes, queues: Queues, who: int, step: int, now_s: float) -> int:
    """Takes a vehicle to a released step, and names all whose bases grow. With `who` -1, tries everyone's."""
    waiting = 0
    if who < 0:
        for waiting in range(len(queues.marks)):
            queues.named[waiting] = waiting
        waiting = len(queues.marks)
    else:
        plan, marks = queues.plans[who], queues.marks[who]
        done, waiting = step - marks[PASSED], _name(queues, who, 0)
        for row in range(done + 1 if done else 0):
            shape = int(plan[row, SHAPE])
            _leave(lanes, queues, who, shape, step)
            queues.planned[lanes.lane[shape >> 1]] -= 1
            for at in range(lanes.span[shape, 0], lanes.span[shape, 1]):
                if queues.length[lanes.spots[at]]:
                    waiting = _name(queues, int(queues.visits[lanes.spots[at], 0, WHO]), waiting)
        if done:
            for row in range(marks[LAST] - step + 1):
                for column in range(PLAN_COLUMNS):
                    plan[row, column] = plan[row + done, column]
            marks[PASSED], plan[0, SHAPE], plan[0, SINCE] = step, plan[0, AFTER], now_s
            queues.planned[lanes.lane[int(plan[0, SHAPE]) >> 1]] += 1
    named = 0
    for at in range(waiting):
        if _release(lanes, queues, queues.named[at], now_s):
            queues.named[named] = queues.named[at]
            named += 1
    return named


@_helper
def _time_step(lanes: Lanes, plan: Floats, row: int, earliest_s: float) -> None:
    begins_s = max(plan[row - 1, ENDS], plan[row, SINCE], earliest_s)
    stood = begins_s > plan[row - 1, ENDS] + EPSILON_S or plan[row - 1, GOAL] > 0
    plan[row, BEGINS] = begins_s
    plan[row, ENDS] = (
        begins_s + plan[row, TAKES] + (lanes.start_s[int(plan[row, SHAPE]) >> 1] if stood else 0.0)
    )


@_helper
def _skip_bases(queues: Queues, spot: int) -> None:
    """Moves the cursor past the visits that end within a base."""
    while queues.cursor[spot] < queues.length[spot]:
        visit = queues.visits[spot, queues.cursor[spot]]
        who = int(visit[WHO])
        if visit[UNTIL] > queues.marks[who, RELEASED]:
            break
        visit[END] = queues.plans[who, int(visit[UNTIL]) - queues.marks[who, PASSED], ENDS]
        queues.free_s[spot] = max(queues.free_s[spot], visit[END])
        queues.cursor[spot] += 1


@_helper
def _retime(lanes: Lanes, queues: Queues, now_s: float) -> int:
    """Gives every step its earliest time in the present order. Names the vehicles that wait for ever."""
    work, visits, depth = queues.work, queues.visits, len(queues.marks)
    for who in range(depth):
        plan, marks = queues.plans[who], queues.marks[who]
        plan[0, ENDS] = plan[0, SINCE]
        for row in range(1, marks[RELEASED] - marks[PASSED] + 1):
            _time_step(lanes, plan, row, HELD)
            if plan[row, ENDS] < now_s:  # whoever is late is taken to need as long again
                plan[row, ENDS] = now_s + min(now_s - plan[row, ENDS], MAX_OVERDUE_S)
        work[_NAMED, who], work[_ROW, who], work[_STACK, who] = 1, marks[RELEASED] - marks[PASSED] + 1, who
    for spot in range(len(queues.length)):
        queues.cursor[spot], queues.free_s[spot] = 0, now_s
        _skip_bases(queues, spot)
    while depth:
        depth -= 1
        who = work[_STACK, depth]
        plan, marks = queues.plans[who], queues.marks[who]
        while work[_ROW, who] <= marks[LAST] - marks[PASSED]:
            row = work[_ROW, who]
            shape, earliest_s = int(plan[row, SHAPE]), now_s
            for at in range(lanes.span[shape, 0], lanes.span[shape, 1]):
                spot = lanes.spots[at]
                first = visits[spot, queues.cursor[spot], WHO] == who
                earliest_s = max(earliest_s, queues.free_s[spot] if first else NEVER)
            if earliest_s >= NEVER:
                break
            _time_step(lanes, plan, row, earliest_s)
            for at in range(lanes.span[shape, 0], lanes.span[shape, 1]):
                spot = lanes.spots[at]
                visit = visits[spot, queues.cursor[spot]]
                if visit[START] != HELD and not _covers(lanes, int(plan[row - 1, AFTER]), spot):
                    visit[START] = plan[row, BEGINS]
                if visit[UNTIL] == marks[PASSED] + row:
                    visit[END] = queues.free_s[spot] = plan[row, ENDS]
                    queues.cursor[spot] += 1
                    _skip_bases(queues, spot)
                    if queues.cursor[spot] < queues.length[spot]:
                        other = int(visits[spot, queues.cursor[spot], WHO])
                        if not work[_NAMED, other]:
                            work[_NAMED, other], work[_STACK, depth] = 1, other
                            depth += 1
            work[_ROW, who] += 1
        work[_NAMED, who] = 0
    named = 0
    for who in range(len(queues.marks)):
        if work[_ROW, who] <= queues.marks[who, LAST] - queues.marks[who, PASSED]:
            named = _name(queues, who, named)
    return named


def _keep(lanes: Lanes, queues: Queues, job: int, who: int, number: int, rows: Floats, time_s: float) -> int:
    """One kernel for all jobs, so that a server compiles once."""
    if job == ADVANCE:
        return _advance(lanes, queues, who, number, time_s)
    if job == REWRITE:
        return _rewrite(lanes, queues, who, number, rows, time_s)
    if job == RETIME:
        return _retime(lanes, queues, time_s)
    row = number - queues.marks[who, PASSED]
    return _blocker(lanes, queues, who, int(queues.plans[who, row, SHAPE]), number)


ADVANCE, REWRITE, RETIME, BLOCKER = range(4)
keep = Kernel(_keep, **LEAN)
