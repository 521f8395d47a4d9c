"""Safe-interval search for one vehicle's plan: through its goals, then to a place where it can rest for ever.

A label is a stance in one phase, within one gap between the others' visits. Each goal ends a phase. A later
phase is always searched first, so the first goal is reached as early as a way on from it allows.

A vehicle that rests in the way is no wall: at a price, it is taken to be gone a while after it could first
leave. The caller must then find it a way out, or take the plan back.
"""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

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
    NEVER,
    PASSED,
    RELEASED,
    SHAPE,
    SINCE,
    START,
    TAKES,
    WHO,
    Ints,
    Lanes,
    Queues,
)

_helper = register_jitable(**LEAN)

NO_WAY, GAVE_UP = -1, -2
RIVALS = -1  # in place of a number of goals, asks who is in the way
MAX_PHASES = 4
PHASE_S = 1e7
CROWDED_S = 2.0  # meeting another costs no more on a long edge than on one that takes this time
FAR_S = 1e6  # a time in a table from here on means that there is no way
# Columns of `phases`: the row of `tables` with the cost to go; the load on the way; the goal's number and
# its time of work; and the rank below which others may be pushed.
TABLE, LOADED, NUMBER, DWELL, PUSHES = range(5)
# Columns of `yielding`.
RANK, PRICE = range(2)
# Entries of `terms`: the time; how long a pushed vehicle is given; the weight of the cost to go; the share of
# a step that each other user of its node adds; the row of `tables` with the cost of resting; the most labels to
# expand, and the most once a plan is found; the mark in `shunned`; and, as results, the labels expanded.
NOW, CLEARING, GREED, CROWDING, RESTING, BUDGET, POLISH, SHUN, SPENT = range(9)
# Columns of a label. One with a RETRY arc stands for trying that arc again from its PARENT, at its TIME.
TIME, COST, CLOSES, LEFT = range(4)
STANCE, PHASE, PARENT, ARC, NEXT, STATE = range(6)
OPEN, DONE, BEATEN, RETRY = range(4)


class Query(NamedTuple):
    phases: Floats
    terms: Floats
    tables: NDArray[np.float32]
    yielding: Floats  # by vehicle
    shunned: Ints  # by spot; nobody comes to rest on one that has the mark
    rows: Floats  # the result
    times: Floats  # by label
    links: Ints  # by label
    first: Ints  # by node and phase, the latest label
    keys: Floats  # the heap
    heap: Ints
    sizes: Ints  # of the labels and the heap


@_helper
def _gone_s(queues: Queues, query: Query, other: int, phase: int) -> float:
    if query.yielding[other, RANK] >= query.phases[phase, PUSHES]:
        return NEVER
    rests_s = queues.plans[other, queues.marks[other, LAST] - queues.marks[other, PASSED], ENDS]
    return float(max(rests_s, query.terms[NOW]) + query.terms[CLEARING])


@_helper
def _gap(
    lanes: Lanes,
    queues: Queues,
    query: Query,
    who: int,
    phase: int,
    shape: int,
    time_s: float,
    takes_s: float,
) -> tuple[float, float, float]:
    """The first time from `time_s` on with the shape free for so long; when that ends; the price of pushing."""
    visits = queues.visits
    while True:
        tried_s, closes_s, price = time_s, NEVER, 0.0
        for at in range(lanes.span[shape, 0], lanes.span[shape, 1]):
            spot = lanes.spots[at]
            for place in range(queues.length[spot]):
                end_s = visits[spot, place, END]
                if end_s <= time_s + EPSILON_S or visits[spot, place, WHO] == who:
                    continue
                if visits[spot, place, START] >= time_s + takes_s - EPSILON_S:
                    closes_s = min(closes_s, visits[spot, place, START])
                    break
                if end_s >= NEVER:
                    other = int(visits[spot, place, WHO])
                    end_s, price = (
                        _gone_s(queues, query, other, phase),
                        max(price, query.yielding[other, PRICE]),
                    )
                    if end_s >= NEVER:
                        return NEVER, NEVER, 0.0
                time_s = max(time_s, end_s)
        if time_s == tried_s:
            return time_s, closes_s, price


@_helper
def _push(query: Query, key: float, stance: int, phase: int, parent: int, arc: int, state: int) -> int:
    label, at = query.sizes[0], query.sizes[1]
    query.sizes[0], query.sizes[1] = label + 1, at + 1
    link, key = query.links[label], key - phase * PHASE_S
    link[STANCE], link[PHASE], link[PARENT], link[ARC], link[STATE] = stance, phase, parent, arc, state
    while at and query.keys[(at - 1) >> 1] > key:
        query.keys[at], query.heap[at] = query.keys[(at - 1) >> 1], query.heap[(at - 1) >> 1]
        at = (at - 1) >> 1
    query.keys[at], query.heap[at] = key, label
    return int(label)


@_helper
def _pop(query: Query) -> int:
    keys, heap = query.keys, query.heap
    label, size, at = heap[0], query.sizes[1] - 1, 0
    query.sizes[1] = size
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and keys[child + 1] < keys[child]:
            child += 1
        if keys[child] >= keys[size]:
            break
        keys[at], heap[at], at = keys[child], heap[child], child
    keys[at], heap[at] = keys[size], heap[size]
    return int(label)


@_helper
def _to_go(lanes: Lanes, query: Query, stance: int, phase: int) -> float:
    return float(query.tables[int(query.phases[phase, TABLE]), lanes.like[stance]])


@_helper
def _offer(
    lanes: Lanes, query: Query, parent: int, arc: int, phase: int, times: tuple[float, float, float, float]
) -> None:
    stance, links = lanes.target[arc], query.links
    slot = lanes.node[stance] * MAX_PHASES + phase
    latest = query.first[slot]
    # `first` is never cleared: an entry counts only if the label that it names points back at it.
    named = lanes.node[links[latest, STANCE]] * MAX_PHASES + links[latest, PHASE]
    if latest >= query.sizes[0] or links[latest, STATE] == RETRY or named != slot:
        latest = -1
    other = latest
    while other >= 0:
        if query.times[other, CLOSES] == times[CLOSES] and links[other, STATE] != BEATEN:
            same = links[other, STANCE] == stance
            lead_s = 0.0 if same else max(lanes.spin_s[stance], lanes.spin_s[links[other, STANCE]])
            if query.times[other, COST] + lead_s <= times[COST] + EPSILON_S:
                return
            if lead_s == 0 and links[other, STATE] == OPEN:
                links[other, STATE] = BEATEN
            elif lead_s == 0 and query.times[other, TIME] <= times[TIME]:
                return
        other = links[other, NEXT]
    key = times[COST] + query.terms[GREED] * _to_go(lanes, query, stance, phase)
    label = query.first[slot] = _push(query, key, stance, phase, parent, arc, OPEN)
    links[label, NEXT] = latest
    for column in range(4):
        query.times[label, column] = times[column]


@_helper
def _try(lanes: Lanes, queues: Queues, query: Query, who: int, label: int, arc: int, from_s: float) -> None:
    """Takes an arc into the first gap that it fits. Later gaps are left for when they may be the best."""
    phase, here = query.links[label, PHASE], query.times[label]
    stance, load = lanes.target[arc], int(query.phases[phase, LOADED])
    onward, takes_s, shape, toll_s = phase, lanes.takes_s[arc], 2 * arc + load, 0.0
    if arc == stance:
        onward, takes_s = phase + 1, query.phases[phase, DWELL]
        load = int(query.phases[onward, LOADED])
        shape |= load
    else:
        # Whoever else will visit the node counts, unless it comes the same way; an oncoming one counts twice.
        lane = lanes.lane[arc]
        crowd = queues.length[lanes.node[stance]] - queues.planned[lane] + queues.planned[lane ^ 1]
        toll_s = lanes.toll_s[shape] + query.terms[CROWDING] * min(takes_s, CROWDED_S) * max(crowd, 0)
    to_go = _to_go(lanes, query, stance, onward)
    if toll_s >= NEVER or to_go >= FAR_S:
        return
    stood = from_s > here[TIME] or query.links[label, ARC] < len(lanes.node)
    takes_s += lanes.start_s[arc] if stood else 0.0
    left_s, _, price = _gap(lanes, queues, query, who, phase, shape, from_s, takes_s)
    if left_s > from_s and not stood and lanes.start_s[arc] > 0 and left_s < NEVER:
        takes_s += lanes.start_s[arc]
        left_s, _, price = _gap(lanes, queues, query, who, phase, shape, left_s, takes_s)
    time_s = left_s + takes_s
    if left_s >= NEVER or time_s > here[CLOSES] + EPSILON_S:
        return
    closes_s = _gap(lanes, queues, query, who, phase, 2 * stance + load, time_s, 0.0)[1]
    cost = here[COST] + toll_s - here[TIME]
    _offer(lanes, query, label, arc, onward, (time_s, cost + time_s + price, closes_s, left_s))
    if closes_s < here[CLOSES]:
        key = cost + closes_s + takes_s + query.terms[GREED] * _to_go(lanes, query, stance, phase)
        query.times[_push(query, key, stance, phase, label, arc, RETRY), TIME] = closes_s


@_helper
def _begin(lanes: Lanes, queues: Queues, query: Query, who: int, keep: int) -> None:
    row, marks, closes_s = queues.plans[who, keep], queues.marks[who], NEVER
    shape, held = int(row[AFTER]), marks[PASSED] + keep <= marks[RELEASED]
    for at in range(lanes.span[shape, 0], lanes.span[shape, 1]):
        spot = lanes.spots[at]
        for place in range(queues.length[spot]):
            visit = queues.visits[spot, place]
            if visit[WHO] != who and (held or visit[END] > row[ENDS] + EPSILON_S):
                closes_s = min(closes_s, visit[START])
    query.sizes[0] = query.sizes[1] = 0
    time_s = max(row[ENDS], query.terms[NOW])
    if closes_s != HELD:
        _offer(lanes, query, -1, shape >> 1, 0, (time_s, 0.0, closes_s, time_s))
        if keep and not row[GOAL]:
            query.links[0, ARC] = int(row[SHAPE]) >> 1  # it arrives rolling


@_helper
def _resting_cost(lanes: Lanes, queues: Queues, query: Query, who: int, stance: int, phase: int) -> float:
    shape = 2 * stance + int(query.phases[phase, LOADED])
    for at in range(lanes.span[shape, 0], lanes.span[shape, 1]):
        if query.shunned[lanes.spots[at]] == query.terms[SHUN]:
            return NEVER
    for at in range(lanes.elbow[shape, 0], lanes.elbow[shape, 1]):
        for place in range(queues.length[lanes.spots[at]]):
            visit = queues.visits[lanes.spots[at], place]
            if visit[END] >= NEVER and visit[WHO] != who:
                return NEVER
    cost = query.tables[int(query.terms[RESTING]), lanes.like[stance]]
    return NEVER if cost >= FAR_S else float(cost)


@_helper
def _write_rows(lanes: Lanes, query: Query, label: int, room: int) -> int:
    links, count, at = query.links, 0, label
    while links[at, PARENT] >= 0:
        count, at = count + 1, links[at, PARENT]
    if count > room:
        return GAVE_UP
    for at in range(count - 1, -1, -1):
        row, arc, before = query.rows[at], links[label, ARC], links[links[label, PARENT], PHASE]
        load, works = int(query.phases[links[label, PHASE], LOADED]), before != links[label, PHASE]
        row[SHAPE] = 2 * arc + (load | int(query.phases[before, LOADED]))
        row[AFTER] = 2 * links[label, STANCE] + load
        row[TAKES] = query.phases[before, DWELL] if works else lanes.takes_s[arc]
        row[GOAL] = query.phases[before, NUMBER] if works else 0.0
        row[BEGINS], row[ENDS], row[SINCE] = query.times[label, LEFT], query.times[label, TIME], HELD
        label = links[label, PARENT]
    return count


@_helper
def _rivals(lanes: Lanes, queues: Queues, query: Query, who: int, keep: int) -> int:
    """Names those who are in the way of one of the shortest routes, drawn at random, in the order met."""
    stance, load = int(queues.plans[who, keep, AFTER]) >> 1, int(query.phases[0, LOADED])
    time_s, draw, named = max(queues.plans[who, keep, ENDS], query.terms[NOW]), int(query.terms[SHUN]), 0
    for _ in range(len(query.rows)):
        best, best_s, to_go = -1, FAR_S, _to_go(lanes, query, stance, 0)
        for arc in range(lanes.arcs[stance, 0], lanes.arcs[stance, 1]):
            draw, onward_s = (draw * 48271 + 1) % 2147483647, _to_go(lanes, query, lanes.target[arc], 0)
            cost = lanes.takes_s[arc] * (1 + draw * 1e-11) + lanes.toll_s[2 * arc + load] + onward_s
            if cost < best_s and onward_s < to_go:
                best, best_s = arc, cost
        takes_s = query.phases[0, DWELL] if best < 0 else lanes.takes_s[best]
        shape = 2 * (stance if best < 0 else best) + load
        for at in range(lanes.span[shape, 0], lanes.span[shape, 1]):
            for place in range(queues.length[lanes.spots[at]]):
                visit = queues.visits[lanes.spots[at], place]
                if visit[WHO] != who and visit[START] < time_s + takes_s and visit[END] > time_s + EPSILON_S:
                    known = False
                    for earlier in range(named):
                        known = known or queues.named[earlier] == visit[WHO]
                    if not known:
                        queues.named[named] = int(visit[WHO])
                        named += 1
        if best < 0:
            break
        stance, time_s = lanes.target[best], time_s + takes_s
    return named


def _search(lanes: Lanes, queues: Queues, query: Query, who: int, keep: int, goals: int) -> int:
    """Goes on from row `keep` of the vehicle's plan. Returns the number of rows found, NO_WAY or GAVE_UP."""
    if goals == RIVALS:
        return _rivals(lanes, queues, query, who, keep)
    _begin(lanes, queues, query, who, keep)
    best, best_cost, spent, budget = -1, NEVER, 0, int(query.terms[BUDGET])
    while query.sizes[1] and spent < budget:
        if best >= 0 and query.keys[0] + goals * PHASE_S >= best_cost - EPSILON_S:
            break
        key, label = query.keys[0], _pop(query)
        link, time_s = query.links[label], query.times[label, TIME]
        stance, phase = link[STANCE], link[PHASE]
        if link[STATE] == BEATEN:
            continue
        spent += 1
        first, end = lanes.arcs[stance, 0], lanes.arcs[stance, 1]
        if query.sizes[0] + 2 * (end - first + 2) > len(query.links):
            spent = budget
            break
        works = phase < goals and _to_go(lanes, query, stance, phase) == 0
        if link[STATE] == RETRY:
            label, first, end, works = link[PARENT], link[ARC], link[ARC] + 1, False
        else:
            link[STATE] = DONE
            if phase == goals and query.times[label, CLOSES] >= NEVER:
                resting = _resting_cost(lanes, queues, query, who, stance, phase)
                if resting < NEVER and query.times[label, COST] + resting < best_cost:
                    budget = min(budget, spent + int(query.terms[POLISH]))
                    best, best_cost = label, query.times[label, COST] + resting
        for arc in range(first, end + works):
            if arc < end and link[STATE] == DONE:
                # An arc that leads away is looked at only if all better ones come to nothing.
                least = query.times[label, COST] + lanes.takes_s[arc]
                least += query.terms[GREED] * _to_go(lanes, query, lanes.target[arc], phase)
                if least - phase * PHASE_S > key + lanes.takes_s[arc]:
                    if least < FAR_S:
                        query.times[_push(query, least, stance, phase, label, arc, RETRY), TIME] = time_s
                    continue
            _try(lanes, queues, query, who, label, arc if arc < end else stance, time_s)
    query.terms[SPENT] = spent
    if best < 0:
        return GAVE_UP if spent >= budget else NO_WAY
    return _write_rows(lanes, query, best, len(query.rows) - keep - 1)


search = Kernel(_search, **LEAN)
