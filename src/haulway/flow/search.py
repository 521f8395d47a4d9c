"""The search that books trips into the timetable and improves it. Arrays only, so that numba can compile it.

A trip is a row of slots. Slot 0 is the place where the pallet is; each later slot is a move into the next
place, and a last move into NOWHERE is the person who takes the pallet away. A trip without that last move
keeps its last place for ever. Each place has a queue of slots, and that order is the whole plan: a move waits
for its pallet's previous move, and for the move that empties its place. A plan is free of deadlock exactly
when these waits form no cycle. Times are only derived from the order, to judge it.

A trip is booked by choosing one gap in a queue at each step. Unlike a search for free intervals, it may
push later moves back and pays for their delay: on a busy hoist no free interval is ever long enough.
Improvement takes out a few trips and books them again, all or nothing. Its budget is counted in tries.

The cost of a plan is the weighted sum of arrival times, plus the prices of moves, empty runs and routes.
"""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from haulway.kernels import LEAN

_helper = register_jitable(**LEAN)

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

NONE = NOWHERE = -1
NEVER = 1e18
NO_WAY_S = 1e9  # stands for infinity in `run_s`, which would spoil sums and products
# Columns of `step_ids`: the places to choose from; the row of `run_s` with the times to this move's station;
# the carrier's node there; and the dock, for a vehicle.
FIRST_PLACE, END_PLACE, RUN_ROW, NODE, DOCK = range(5)
# Columns of `step_s`: travel before the move; the move; the part of it until the old place is free; the time
# that two vehicles need to change places at the dock; and what the move costs beside its time.
TRAVEL, MOVE, RELEASE, CHANGEOVER, PRICE = range(5)
REST_STEP = 0  # takes no time and leads NOWHERE
# Rows of a plan. COUNT and ROUTE are indexed by trip, HEAD by place, and the others by slot.
PLACE, STEP, BEFORE, AFTER, COUNT, ROUTE, HEAD = range(7)
MAX_GROUPS = 64  # delays are tracked for this many trips; more than that share an entry
MIN_GAIN = 1.0  # a plan is not changed for less: vehicles would only be sent back and forth


class Problem(NamedTuple):
    """Times count from now."""

    stride: int  # slots for each trip
    step_ids: Ints
    step_s: Floats
    run_s: NDArray[np.float32]  # free-flow seconds, by row and node; row 0 is all zero
    free_s: Floats  # by place, when it is empty and at `node`; NEVER if it is closed
    node: Ints  # by place; NONE for a station
    run_price: Floats  # by place, the cost of one second of running empty
    pace: Floats  # by place, real over free-flow time
    ready_s: Floats  # by trip, when the pallet is in its slot 0
    weight: Floats  # by trip
    revised: Ints  # the trips that may be booked again
    first_route: Ints  # by trip, with one more entry at the end
    routes: Ints  # steps, padded with NONE; a route of none leaves the pallet where it is
    route_price: Floats


class Work(NamedTuple):
    order: Ints
    waits: Ints
    start_s: Floats
    latest_s: NDArray[np.float32]  # by slot and group, the latest start that does not delay the group
    slack_to_s: Floats  # by slot, the least of those
    behind: NDArray[np.uint64]  # by slot, a bit for itself and each move that it waits for
    group_weight: Floats
    label: Ints  # by step and label: place, slot before, slot after, parent label
    label_s: Floats  # by step and label: end of the move, cost of delays, other costs
    delay_s: NDArray[np.float32]  # by parity of step, label and group
    label_behind: NDArray[np.uint64]
    label_at: Ints  # by gap
    best: Ints  # by step: place, slot after
    dice: Ints
    chosen: Ints


@_helper
def _lag_s(problem: Problem, place: int, node: int, dock: int, step: int) -> float:
    """Seconds from emptying `place`, at this node and dock, until `step` can fill it."""
    ids = problem.step_ids
    if problem.node[place] != NONE:
        return float(problem.run_s[ids[step, RUN_ROW], node] * problem.pace[place])
    return float(problem.step_s[step, CHANGEOVER]) if dock == ids[step, DOCK] else 0.0


@_helper
def _refill_s(problem: Problem, place: int, leaving: int, step: int) -> float:
    """Seconds from the start of the step that empties `place` until `step` can fill it."""
    if leaving == REST_STEP:
        return 0.0
    dock, release_s = problem.step_ids[leaving, DOCK], float(problem.step_s[leaving, RELEASE])
    if problem.node[place] == NONE and dock != NONE and dock != problem.step_ids[step, DOCK]:
        # It leaves on the far side, while on this side the vehicle that brought it makes way for the next.
        return max(release_s, float(problem.step_s[step, CHANGEOVER]))
    return release_s + _lag_s(problem, place, problem.step_ids[leaving, NODE], dock, step)


@_helper
def _carry_s(problem: Problem, place: int, entered: int, step: int, first: bool) -> float:
    """Seconds from the pallet being in `place` until `step` can take it on."""
    if problem.node[place] == NONE:
        lag_s = _lag_s(problem, place, NONE, problem.step_ids[entered, DOCK], step)
        return float(problem.step_s[step, TRAVEL]) + lag_s
    if first:
        return _lag_s(problem, place, problem.node[place], NONE, step)
    return float(problem.step_s[step, TRAVEL])


@_helper
def _retime(problem: Problem, plan: Ints, work: Work) -> tuple[float, int]:
    """Starts every move as early as the order allows. Gives the cost, NEVER for a cycle, and the moves."""
    stride, order, waits, start_s = problem.stride, work.order, work.waits, work.start_s
    cost, moves, known, done = 0.0, 0, 0, 0
    for trip in range(len(problem.weight)):
        if plan[ROUTE, trip] != NONE:
            cost += problem.route_price[plan[ROUTE, trip]]
        for index in range(1, plan[COUNT, trip]):
            slot = trip * stride + index
            moves += 1
            waits[slot] = int(index > 1) + int(plan[BEFORE, slot] != NONE)
            if waits[slot] == 0:
                order[known] = slot
                known += 1
    while done < known:
        slot = order[done]
        done += 1
        trip = slot // stride
        index, place, step, before = (
            slot - trip * stride,
            plan[PLACE, slot],
            plan[STEP, slot],
            plan[BEFORE, slot],
        )
        entered = plan[STEP, slot - 1]
        at_s = problem.ready_s[trip] if index == 1 else start_s[slot - 1] + problem.step_s[entered, MOVE]
        at_s = max(at_s + _carry_s(problem, plan[PLACE, slot - 1], entered, step, index == 1), 0.0)
        cost += problem.step_s[step, PRICE]
        if place != NOWHERE:
            free_s, run_s = _opening_s(problem, plan, work, place, before, step)
            at_s = max(at_s, free_s)
            cost += run_s * problem.run_price[place]
        start_s[slot] = at_s
        last = index + 1 == plan[COUNT, trip]
        if last and step != REST_STEP:
            cost += problem.weight[trip] * at_s
        for follower in (NONE if last else slot + 1, plan[AFTER, slot - 1]):
            if follower != NONE:
                waits[follower] -= 1
                if waits[follower] == 0:
                    order[known] = follower
                    known += 1
    return (cost if done == moves and cost < NEVER else NEVER), done


@_helper
def _opening_s(
    problem: Problem, plan: Ints, work: Work, place: int, before: int, step: int
) -> tuple[float, float]:
    """When `step` can fill `place` behind the slot `before`, and how much of that is running empty."""
    if before == NONE:
        run_s = _lag_s(problem, place, problem.node[place], -2, step)
        return max(problem.free_s[place] + run_s, 0.0), run_s
    leaving = plan[STEP, before + 1]
    refill_s = _refill_s(problem, place, leaving, step)
    return work.start_s[before + 1] + refill_s, refill_s - problem.step_s[leaving, RELEASE]


@_helper
def _survey(problem: Problem, plan: Ints, work: Work, moves: int) -> None:
    """After `_retime`: what each move waits for, and how long it may be put off."""
    stride, behind, latest_s = problem.stride, work.behind, work.latest_s
    for at in range(moves):
        slot = work.order[at]
        before = plan[BEFORE, slot]
        for word in range(behind.shape[1]):
            # Slot 0 is no move, so its bits stay zero.
            behind[slot, word] = behind[slot - 1, word] | behind[0 if before == NONE else before + 1, word]
        behind[slot, slot >> 6] |= np.uint64(1) << np.uint64(slot & 63)
    for at in range(moves - 1, -1, -1):
        slot = work.order[at]
        trip, step, follower = slot // stride, plan[STEP, slot], plan[AFTER, slot - 1]
        if slot + 1 == trip * stride + plan[COUNT, trip]:
            for group in range(latest_s.shape[1]):
                latest_s[slot, group] = NEVER
            least_s = NEVER if step == REST_STEP else work.start_s[slot]
            latest_s[slot, trip % MAX_GROUPS] = least_s
        else:
            lead_s = problem.step_s[step, MOVE] + _carry_s(
                problem, plan[PLACE, slot], step, plan[STEP, slot + 1], False
            )
            for group in range(latest_s.shape[1]):
                latest_s[slot, group] = latest_s[slot + 1, group] - np.float32(lead_s)
            least_s = work.slack_to_s[slot + 1] - lead_s
        if follower != NONE:
            lead_s = _refill_s(problem, plan[PLACE, slot - 1], step, plan[STEP, follower])
            for group in range(latest_s.shape[1]):
                latest_s[slot, group] = min(
                    latest_s[slot, group], latest_s[follower, group] - np.float32(lead_s)
                )
            least_s = min(least_s, work.slack_to_s[follower] - lead_s)
        work.slack_to_s[slot] = least_s


@_helper
def _has(bits: NDArray[np.uint64], row: int, slot: int) -> bool:
    return slot != NONE and bool(bits[row, slot >> 6] >> np.uint64(slot & 63) & np.uint64(1))


@_helper
def _take_out(problem: Problem, plan: Ints, trip: int) -> None:
    """Leaves a move that empties the first place at once, so that others may stay booked behind it."""
    first = trip * problem.stride
    for slot in range(first + 1, first + plan[COUNT, trip]):
        if plan[PLACE, slot] != NOWHERE:
            _join(plan, plan[PLACE, slot], plan[BEFORE, slot], plan[AFTER, slot])
    plan[PLACE, first + 1], plan[STEP, first + 1], plan[BEFORE, first + 1] = NOWHERE, REST_STEP, NONE
    plan[COUNT, trip], plan[ROUTE, trip] = 2, NONE


@_helper
def _join(plan: Ints, place: int, before: int, after: int) -> None:
    if before == NONE:
        plan[HEAD, place] = after
    else:
        plan[AFTER, before] = after
    if after != NONE:
        plan[BEFORE, after] = before


@_helper
def _put_in(problem: Problem, plan: Ints, work: Work, trip: int, route: int) -> None:
    slot = trip * problem.stride
    for index in range(problem.routes.shape[1]):
        if problem.routes[route, index] == NONE:
            break
        slot += 1
        place, after = work.best[index, 0], work.best[index, 1]
        plan[PLACE, slot], plan[STEP, slot], plan[BEFORE, slot] = place, problem.routes[route, index], NONE
        if place != NOWHERE:
            before, ahead = NONE, plan[HEAD, place]
            while ahead != after:
                before, ahead = ahead, plan[AFTER, ahead]
            _join(plan, place, before, slot)
            _join(plan, place, slot, after)
    plan[COUNT, trip], plan[ROUTE, trip] = slot + 1 - trip * problem.stride, route


@_helper
def _extend(
    problem: Problem, plan: Ints, work: Work, trip: int, route: int, index: int, labels: int, bound: float
) -> int:
    """Tries each gap of the route's next step after each label, and keeps the cheapest way into each gap."""
    label, label_s, stride, weight = work.label, work.label_s, problem.stride, problem.weight[trip]
    step = problem.routes[route, index]
    entered = plan[STEP, trip * stride] if index == 0 else problem.routes[route, index - 1]
    old_delay_s, new_delay_s = work.delay_s[index & 1], work.delay_s[~index & 1]
    old_behind, new_behind = work.label_behind[index & 1], work.label_behind[~index & 1]
    made = 0
    for old in range(labels):
        left, pushed, parent = label[index, old, 0], label[index, old, 2], label[index, old, 3]
        ready_s = max(label_s[index, old, 0] + _carry_s(problem, left, entered, step, index == 0), 0.0)
        lead_s, price = 0.0, label_s[index, old, 2] + problem.step_s[step, PRICE]
        if pushed != NONE:
            lead_s = _refill_s(problem, left, step, plan[STEP, pushed])
            _, saved_s = _opening_s(problem, plan, work, left, label[index, old, 1], plan[STEP, pushed])
            price += (lead_s - problem.step_s[step, RELEASE] - saved_s) * problem.run_price[left]
        for place in range(problem.step_ids[step, FIRST_PLACE], problem.step_ids[step, END_PLACE]):
            if place != NOWHERE and problem.free_s[place] >= NEVER:
                continue
            before, after = NONE, NONE if place == NOWHERE else plan[HEAD, place]
            while True:
                if (after == NONE or after % stride != 0) and not _has(old_behind, old, after):
                    at_s, run_s = ready_s, 0.0
                    again = (
                        index > 0
                        and label[index - 1, parent, 0] == place
                        and label[index - 1, parent, 2] == after
                    )
                    if place != NOWHERE and not again:
                        free_s, run_s = _opening_s(problem, plan, work, place, before, step)
                        at_s = max(at_s, free_s)
                    end_s, delays = at_s + problem.step_s[step, MOVE], label_s[index, old, 1]
                    other = price + (run_s * problem.run_price[place] if run_s > 0 else 0.0)
                    gap = before if before != NONE else plan.shape[1] + place + 1
                    new = work.label_at[gap]
                    known = (
                        new < made
                        and label[index + 1, new, 0] == place
                        and label[index + 1, new, 1] == before
                    )
                    limit = bound
                    if known:
                        limit = (
                            weight * label_s[index + 1, new, 0]
                            + label_s[index + 1, new, 1]
                            + label_s[index + 1, new, 2]
                        )
                    due_s = np.float32(at_s + lead_s)
                    late = pushed != NONE and due_s > work.slack_to_s[pushed]
                    if late and weight * end_s + delays + other < limit:
                        delays = 0.0
                        for group in range(old_delay_s.shape[1]):
                            delays += work.group_weight[group] * max(
                                old_delay_s[old, group], due_s - work.latest_s[pushed, group]
                            )
                    if weight * end_s + delays + other < limit and due_s < NO_WAY_S / 10:
                        if not known:
                            new = work.label_at[gap] = made
                            made += 1
                        label[index + 1, new, 0], label[index + 1, new, 1] = place, before
                        label[index + 1, new, 2], label[index + 1, new, 3] = after, old
                        label_s[index + 1, new, 0], label_s[index + 1, new, 1], label_s[index + 1, new, 2] = (
                            end_s,
                            delays,
                            other,
                        )
                        for group in range(old_delay_s.shape[1]):
                            new_delay_s[new, group] = max(
                                old_delay_s[old, group],
                                due_s - work.latest_s[pushed, group] if late else np.float32(0),
                            )
                        for word in range(old_behind.shape[1]):
                            new_behind[new, word] = (
                                old_behind[old, word] | work.behind[0 if before == NONE else before + 1, word]
                            )
                if after == NONE:
                    break
                before, after = after, plan[AFTER, after]
                # Behind a pallet that stays for ever, or that leaves only after the one we hold up: no way.
                if before % stride + 1 == plan[COUNT, before // stride] or _has(
                    work.behind, before + 1, pushed
                ):
                    break
    return made


@_helper
def _search(problem: Problem, plan: Ints, work: Work, trip: int, route: int, bound: float) -> float:
    """The least that booking this route adds to the cost, with its gaps in `work.best`, if below `bound`."""
    first, weight, label = trip * problem.stride, problem.weight[trip], work.label
    label[0, 0, 0], label[0, 0, 1], label[0, 0, 2] = plan[PLACE, first], first, plan[AFTER, first]
    work.label_s[0, 0, 0], work.label_s[0, 0, 1], work.label_s[0, 0, 2] = (
        problem.ready_s[trip],
        0,
        problem.route_price[route],
    )
    for group in range(work.delay_s.shape[2]):
        work.delay_s[0, 0, group] = 0
    for word in range(work.behind.shape[1]):
        work.label_behind[0, 0, word] = 0
    steps, rest_s, labels = 0, 0.0, 1
    while steps < problem.routes.shape[1] and problem.routes[route, steps] != NONE:
        step = problem.routes[route, steps]
        rest_s += problem.step_s[step, TRAVEL] + problem.step_s[step, MOVE]
        steps += 1
    for index in range(steps):
        step = problem.routes[route, index]
        rest_s -= problem.step_s[step, TRAVEL] + problem.step_s[step, MOVE]
        labels = _extend(problem, plan, work, trip, route, index, labels, bound - weight * rest_s)
    best = NONE
    for end in range(labels):
        cost = (
            (weight * work.label_s[steps, end, 0] if steps else 0.0)
            + work.label_s[steps, end, 1]
            + work.label_s[steps, end, 2]
        )
        # A route that ends on a place keeps it for ever, so nobody may be booked behind it.
        if cost < bound and label[steps, end, 2] == NONE:
            best, bound = end, cost
    if best == NONE:
        return NEVER
    for index in range(steps, 0, -1):
        work.best[index - 1, 0], work.best[index - 1, 1] = label[index, best, 0], label[index, best, 2]
        best = label[index, best, 3]
    return bound


@_helper
def _book(problem: Problem, plan: Ints, work: Work, trip: int, ceiling: float) -> bool:
    """Books a trip that was taken out, on its cheapest route, if the plan then costs less than `ceiling`."""
    cost, moves = _retime(problem, plan, work)
    if cost >= ceiling:
        return False
    _survey(problem, plan, work, moves)
    best, bound = NONE, ceiling - cost
    for route in range(problem.first_route[trip], problem.first_route[trip + 1]):
        if problem.route_price[route] < bound:
            added = _search(problem, plan, work, trip, route, bound)
            if added < bound:
                best, bound = route, added
    if best != NONE:
        _put_in(problem, plan, work, trip, best)
    return best != NONE


@_helper
def _copy(source: Ints, target: Ints) -> None:
    for row in range(source.shape[0]):
        for column in range(source.shape[1]):
            target[row, column] = source[row, column]


@_helper
def _draw(dice: Ints, limit: int) -> int:
    dice[0] = dice[0] * 48271 % 2147483647  # Park and Miller: the same numbers, compiled or not
    return int(dice[0] % limit)


@_helper
def _choose(problem: Problem, plan: Ints, dice: Ints, chosen: Ints) -> int:
    """Up to three trips, each next to the one before in some queue: those are in each other's way."""
    chosen[0], count = problem.revised[_draw(dice, len(problem.revised))], 1
    for _ in range(_draw(dice, len(chosen))):
        slot = chosen[count - 1] * problem.stride + _draw(dice, plan[COUNT, chosen[count - 1]])
        if plan[PLACE, slot] != NOWHERE:
            other = plan[BEFORE + _draw(dice, 2), slot] // problem.stride
            movable = other != NONE and problem.first_route[other] < problem.first_route[other + 1]
            if movable and other not in (chosen[0], chosen[count - 1]):
                chosen[count] = other
                count += 1
    return count


def solve(
    problem: Problem, plan: Ints, saved: Ints, work: Work, unbooked: Ints, tries: int, seed: int
) -> float:
    """Books the `unbooked` trips in turn, and if all succeed, improves the plan. Gives its cost, or NEVER.

    A trip that could not be booked is left with the ROUTE NONE. Times and slack are left in `work`.
    """
    dice, chosen = work.dice, work.chosen
    dice[0] = seed % 2147483646 + 1
    for trip in unbooked:
        _take_out(problem, plan, trip)
    cost, complete = NEVER, True
    for turn in range(-len(unbooked), tries + 1):
        if turn == 0:
            cost, _ = _retime(problem, plan, work)
            if not complete or cost >= NEVER:
                return NEVER
            continue
        _copy(plan, saved)
        if turn < 0:
            chosen[0], count, ceiling = unbooked[turn], 1, NEVER
        else:
            count, ceiling = _choose(problem, plan, dice, chosen), cost - MIN_GAIN
        for trip in chosen[:count]:
            _take_out(problem, plan, trip)
        booked = True
        for trip in chosen[:count]:
            booked = booked and _book(problem, plan, work, trip, ceiling)
        new_cost = _retime(problem, plan, work)[0] if booked else NEVER
        if new_cost < ceiling:
            cost = new_cost
        else:
            _copy(saved, plan)
            complete = complete and turn > 0
    _survey(problem, plan, work, _retime(problem, plan, work)[1])
    return cost


def workspace(problem: Problem, plan: Ints) -> Work:
    trips, width = len(problem.weight), plan.shape[1]
    slots, groups = trips * problem.stride, min(trips, MAX_GROUPS)
    words, labels = slots // 64 + 1, slots + len(problem.node) + 1
    group = np.arange(trips) % MAX_GROUPS
    return Work(
        order=np.empty(slots, np.int64),
        waits=np.empty(slots, np.int64),
        start_s=np.zeros(slots),
        latest_s=np.empty((slots, groups), np.float32),
        slack_to_s=np.zeros(slots),
        behind=np.zeros((slots, words), np.uint64),
        group_weight=np.bincount(group, problem.weight) / np.bincount(group),
        label=np.empty((problem.stride + 1, labels, 4), np.int64),
        label_s=np.empty((problem.stride + 1, labels, 3)),
        delay_s=np.empty((2, labels, groups), np.float32),
        label_behind=np.empty((2, labels, words), np.uint64),
        label_at=np.zeros(width + len(problem.node) + 1, np.int64),
        best=np.empty((problem.stride, 2), np.int64),
        dice=np.empty(1, np.int64),
        chosen=np.empty(3, np.int64),
    )
