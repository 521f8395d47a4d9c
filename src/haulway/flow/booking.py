"""One round of booking: states the plant as a problem for the search, and takes over its answer.

Rules:
- A step that its carrier may already be carrying out is a fact. A vehicle that is still on its way is not:
  the search may give its pick to another, and the answer stands only if that GO can be recalled.
  That happens only a few times to one step, since in tight traffic another vehicle may always seem nearer.
- A trip whose way is closed is booked again with everybody else left in place. If that fails even with leave to
  step aside, it keeps its place for ever, and those booked behind it are booked again in their turn.
- The timetable changes only once a whole answer is consistent.
"""

import random
from collections import Counter
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from haulway.flow import search
from haulway.flow.board import Board, CarrierState
from haulway.flow.choices import PRICED_WEIGHT, Choices, Refuges
from haulway.flow.errands import Errands
from haulway.flow.jams import Jams
from haulway.flow.steps import Act
from haulway.flow.timetable import Aim, Place, Stay, Trip
from haulway.flow.urgency import Urgency
from haulway.kernels import LEAN, Kernel

SOLVE = Kernel(search.solve, **LEAN)
TRIES_PER_TRIP = 1
MAX_WORK = 1500  # tries times trips, for one round
MOVES_AT_ONCE = 4000  # tries times booked moves, for one call of the search
MAX_REVISED = 64  # booked trips that one round may improve; they take turns
NEW_TRIPS_WORK = 4000  # first bookings times trips, for one round; the rest waits for the next
SET_OFF_MARGIN_S = 60
RETRY_STUCK_S = 15
MAX_RECALLS = 4  # of one step, for a better plan
RESTING_S = 600  # a vehicle that has gone to charge
FAILING_S = 60  # a carrier in its grace
MIN_WINDOW = 8  # waiting pallets booked for each fleet and map, on top of one for each vehicle
MAX_SECOND_TRIPS = 28  # and a second for each vehicle, up to this many


@dataclass(slots=True)
class _Sheet:
    """A problem, and what its rows stand for."""

    trips: list[Trip]
    stays: list[list[Stay]]  # of each trip, from the one that is slot 0
    problem: search.Problem
    plan: search.Ints
    work: search.Work


class Booking:
    def __init__(self, board: Board, errands: Errands) -> None:
        self._board = board
        self._errands = errands
        self.refuges, self.jams = Refuges(board), Jams(board)
        self._rounds = 0
        self._retry_s = 0.0
        self._dice = random.Random(0)
        self._recalls: Counter[Stay] = Counter()  # by the stay that the step ends
        self._put_first: set[Trip] = set()  # in this round
        self.unfinished = False  # some pallets were left for the next round

    def book(self) -> Iterator[None]:
        board = self._board
        for carrier in board.carriers.values():
            board.locate(carrier)
            if carrier.place and carrier.place.queue and carrier.node is None and not carrier.down:
                # After a restart, nothing can be timed until it has reported or its grace is over.
                board.upset = self.unfinished = False
                return
        for trip in board.trips.values():
            if trip.flight and self._is_barred(trip):
                self._errands.recall(trip)
        self.jams.follow()
        yield
        choices, urgency = Choices(board, self.refuges, self.jams), Urgency(board)
        yield
        unbooked = yield from self._unbooked(choices, urgency)
        board.upset = False
        self._put_first.clear()
        present = (trip.stays[0] for trip in board.trips.values())
        self._recalls = Counter({stay: self._recalls[stay] for stay in present if stay in self._recalls})
        # Each failure makes one more trip first, stuck, pinned or firm, so this bound is never reached.
        for _ in range(4 * len(board.trips) + 1):
            if (yield from self._attempt(unbooked, urgency)):
                break
        board.to_rebook.clear()
        yield from self.jams.review(choices.draining)

    def _is_barred(self, trip: Trip) -> bool:
        board, carrier = self._board, self._board.carrier_of(trip)
        return bool(
            trip.trouble
            or (carrier and carrier.down)
            or self._is_closed(trip.stays[1])
            or trip in board.to_rebook
        )

    def _is_closed(self, stay: Stay) -> bool:
        if stay.place is None or stay.step.act is Act.SHIFT:
            return False
        carrier = self._board.carriers.get(stay.place.label) or self._board.carriers.get(stay.step.carrier)
        draining = carrier and carrier.outage and stay.step.act is not Act.DROP
        return stay.place.name in self._board.closed or bool(draining or (carrier and carrier.down))

    def _fixed(self, trip: Trip) -> int:
        """How many stays are facts: the one that the pallet is in, and the next once it cannot be recalled."""
        if not trip.flight:
            return 1
        step, carrier = trip.stays[1].step, self._board.carrier_of(trip)
        on_its_way = (
            step.dock != search.NONE
            and carrier
            and carrier.node is not None
            and self._board.steps.run_to_s(step, carrier.node) > 0
        )
        return 1 if on_its_way and not trip.firm and self._recalls[trip.stays[0]] < MAX_RECALLS else 2

    def _unbooked(self, choices: Choices, urgency: Urgency) -> Generator[None, None, dict[Trip, None]]:
        """The trips to book in this round, those under way first."""
        board, now_s = self._board, self._board.now_s()
        retry = board.upset or now_s >= self._retry_s
        if retry:
            self._retry_s = now_s + RETRY_STUCK_S
        urgent: dict[Trip, None] = {}
        waiting: list[Trip] = []
        for trip in board.trips.values():
            fixed = self._fixed(trip)
            ahead = trip.stays[fixed:]
            if ahead and (choices.pinned(trip, trip.stays[fixed - 1]) or any(map(self._is_closed, ahead))):
                urgent[trip] = None
            elif not (
                trip.started or trip.flight or ahead or len(trip.place.queue) > 1 or self.jams.holds(trip)
            ):
                waiting += [trip] if retry or trip.stuck_s is None else []
            elif trip in board.to_rebook or (retry and not ahead):
                urgent[trip] = None
        # An order in which stuck trips could not be booked would fail again.
        under_way = sorted(
            urgent, key=lambda trip: (not trip.started, trip.stuck_s is not None and self._dice.random())
        )
        admitted = yield from self._admit(waiting, choices, urgency)
        return dict.fromkeys([*under_way, *admitted])

    def _admit(
        self, waiting: list[Trip], choices: Choices, urgency: Urgency
    ) -> Generator[None, None, list[Trip]]:
        """Booking far ahead is wasted work, so each fleet has a window on each map."""
        board = self._board
        self.unfinished = False
        if not waiting:
            return []
        booked = Counter(
            self._window(trip) for trip in board.trips.values() if trip.booked and not trip.started
        )
        most = max(NEW_TRIPS_WORK // len(board.trips), 16) if SOLVE.compiled else 2
        admitted: list[Trip] = []
        for trip in sorted(waiting, key=urgency.weight, reverse=True):
            window = self._window(trip)
            vehicles = len(board.groups.get(window[0], ()))
            room = MIN_WINDOW + vehicles + min(vehicles, MAX_SECOND_TRIPS) - booked[window]
            if len(admitted) >= most and trip.stuck_s is None:
                self.unfinished = True
            elif room > 0 and choices.admit(trip):
                admitted.append(trip)
                booked[window] += 1
                yield
        return admitted

    def _window(self, trip: Trip) -> tuple[str, str | None]:
        station = self._board.site.stations[trip.place.name]
        return station.carriers[0], station.map

    def _attempt(self, unbooked: dict[Trip, None], urgency: Urgency) -> Generator[None, None, bool]:
        board = self._board
        sheet = yield from self._state(unbooked, urgency)
        if sheet is None:
            return True
        self._rounds += 1
        row_of = {trip: row for row, trip in enumerate(sheet.trips)}
        rows = np.array([row_of[trip] for trip in unbooked], np.int64)
        tries = int(min(TRIES_PER_TRIP * len(row_of), MAX_WORK / len(row_of) + 1)) if SOLVE.compiled else 0
        before = sheet.plan.copy()
        yield
        if (yield from self._solve(sheet, rows, tries)):
            return self._adopt(sheet, before)
        failed = [trip for trip in unbooked if sheet.plan[search.ROUTE, row_of[trip]] == search.NONE]
        if boxed_in := [trip for trip in failed if trip not in self._put_first]:
            # Those booked before it counted on its leaving, and may have taken its only way out.
            self._put_first.update(boxed_in)
            others = [trip for trip in unbooked if trip not in boxed_in]
            unbooked.clear()
            unbooked |= dict.fromkeys([*boxed_in, *others])
            return False
        for trip in failed:
            if trip.stuck_s is None:
                trip.stuck_s = board.now_s()
                continue
            del unbooked[trip]
            self._errands.recall(trip)
            board.timetable.cut(trip, 2 if trip.flight else 1)
            board.update_legs(trip)
            last = trip.stays[-1]
            queue = last.place.queue if last.place else [last]
            unbooked |= dict.fromkeys(stay.trip for stay in queue[queue.index(last) + 1 :])
        return False

    def _solve(self, sheet: _Sheet, rows: search.Ints, tries: int) -> Generator[None, None, bool]:
        """Books the trips in these rows, and then improves the plan, a few milliseconds at a time."""
        at_once = max(MOVES_AT_ONCE // sum(map(len, sheet.stays)), 1)
        saved = sheet.plan.copy()
        # Trips under way may be in each other's way, so they are all taken out before the first is booked.
        together = max(
            (at for at, row in enumerate(rows, 1) if len(sheet.stays[row]) > 1 or sheet.trips[row].started),
            default=0,
        )
        while True:
            first, rows = np.split(rows, [max(together, at_once)])
            now = 0 if len(rows) else min(tries, max(at_once - len(first), 0))
            cost = SOLVE(sheet.problem, sheet.plan, saved, sheet.work, first, now, self._dice.getrandbits(30))
            together, tries = 0, tries - now
            yield
            if cost >= search.NEVER or not (tries or len(rows)):
                return cost < search.NEVER

    def _state(self, unbooked: dict[Trip, None], urgency: Urgency) -> Generator[None, None, _Sheet | None]:
        board, steps, now_s = self._board, self._board.steps, self._board.now_s()
        trips = [
            trip for trip in board.trips.values() if trip.started or len(trip.stays) > 1 or trip in unbooked
        ]
        if not trips:
            return None
        choices = Choices(board, self.refuges, self.jams)
        free_s, node, run_price = self._places(urgency)
        stays = [trip.stays[self._fixed(trip) - 1 :] for trip in trips]
        routes: list[tuple[int, ...]] = []
        prices: list[float] = []
        first_route, ready_s, booked_prices = [0], [], []
        revised = [
            row
            for row, trip in enumerate(trips)
            if (row + self._rounds * MAX_REVISED // 2) % len(trips) < MAX_REVISED or trip in unbooked
        ]
        open_rows, weights = set(revised), [urgency.weight(trip) for trip in trips]
        for row, (trip, mine) in enumerate(zip(trips, stays, strict=True)):
            scale = max(weights[row] / PRICED_WEIGHT, 1)
            for route, price in choices.of(trip, mine[0]) if row in open_rows else ():
                routes.append(route)
                prices.append(scale * price)
            yield
            first_route.append(len(routes))
            ready_s.append(self._ready_s(trip, mine[0], free_s, node) - now_s)
            booked_prices.append(
                scale * choices.ending_price(trip, mine[-1].place, mine[0]) if mine[-1].place else 0.0
            )
        table = np.array(
            [*zip_longest(*routes, fillvalue=search.NONE), (search.NONE,) * len(routes)], np.int64
        ).T
        stride = max(table.shape[1], *map(len, stays), 2)
        plan = self._plan(stays, stride, free_s)
        yield
        plan[search.ROUTE, : len(trips)] = np.arange(len(trips)) + len(routes)
        problem = search.Problem(
            stride,
            steps.ids,
            steps.seconds,
            steps.run_s,
            np.array(free_s) - now_s,
            np.array(node, np.int64),
            np.array(run_price),
            steps.pace,
            np.array(ready_s),
            np.array(weights),
            np.array(revised, np.int64),
            np.array(first_route, np.int64),
            np.ascontiguousarray(table),
            np.array(prices + booked_prices),
        )
        return _Sheet(trips, stays, problem, plan, search.workspace(problem, plan))

    def _places(self, urgency: Urgency) -> tuple[list[float], list[int], list[float]]:
        board, now_s = self._board, self._board.now_s()
        count = len(board.timetable.places)
        free_s, node, run_price = [now_s] * count, [search.NONE] * count, [0.0] * count
        for name, station in board.stations.items():
            if name in board.closed:
                free_s[station.place.index] = 2 * search.NEVER
            elif resting := station.facts.resting:
                usual_s = board.steps.travel_s(board.steps.removal(name))
                free_s[station.place.index] = max(
                    station.settled_s, now_s + usual_s + resting.since_unix_s - board.wall_s()
                )
        for name in urgency.pressure:
            if name in board.stations:
                run_price[board.stations[name].place.index] = urgency.changeover_price(name)
        prices = {group: urgency.run_price(group) for group in board.groups}
        for carrier in board.carriers.values():
            if carrier.place:
                index = carrier.place.index
                free_s[index], node[index], run_price[index] = (
                    self._free_s(carrier),
                    carrier.node or 0,
                    prices[carrier.group],
                )
            elif (carrier.down or carrier.outage) and carrier.name in board.site.conveyors:
                free_s[board.steps.places_of[carrier.name].start] = 2 * search.NEVER
        return free_s, node, run_price

    def _free_s(self, carrier: CarrierState) -> float:
        now_s = self._board.now_s()
        if carrier.down or carrier.outage or carrier.node is None:
            return 2 * search.NEVER
        away_s = FAILING_S if not carrier.report.available else RESTING_S if carrier.report.wants_rest else 0
        return max(carrier.arrival_s, carrier.shunned_until_s, now_s + away_s)

    def _ready_s(self, trip: Trip, anchor: Stay, free_s: list[float], node: list[int]) -> float:
        """When the pallet is in its slot 0. A step under way also says when its old place is free."""
        board, steps, now_s = self._board, self._board.steps, self._board.now_s()
        assert anchor.place
        if anchor is trip.stays[0]:
            carrier = board.carriers.get(anchor.place.name)
            return max(carrier.arrival_s if carrier else trip.since_s, trip.not_before_s)
        step, carrier = anchor.step, board.carrier_of(trip)
        assert carrier and trip.flight
        start_s = now_s if trip.given_s is None else trip.given_s
        if carrier.place:
            run_s = 0.0 if carrier.node is None else steps.run_to_s(step, carrier.node)
            start_s = max(start_s, max(carrier.arrival_s, now_s if run_s else 0) + min(run_s, RESTING_S))
            node[carrier.place.index] = int(steps.ids[step.index, search.NODE])
        elif step.act is Act.DROP:
            start_s = max(start_s, trip.since_s + steps.travel_s(step))
        end_s = max(start_s + steps.move_s(step), now_s + 1)
        if not trip.flight.picked:
            released_s = max(start_s + float(steps.seconds[step.index, search.RELEASE]), now_s + 1)
            left = trip.place.index
            jammed = trip.trouble or carrier.down or free_s[left] >= search.NEVER
            free_s[left] = 2 * search.NEVER if jammed else released_s
        return end_s

    def _plan(self, stays: list[list[Stay]], stride: int, free_s: list[float]) -> search.Ints:
        places = self._board.timetable.places
        width = max(len(stays) * stride, len(places))
        rows = [[search.NONE] * width for _ in range(search.HEAD + 1)]
        place_of, step_of, before, after, count, _, head = rows
        slot_of: dict[Stay, int] = {}
        for row, mine in enumerate(stays):
            count[row] = len(mine)
            for slot, stay in enumerate(mine, row * stride):
                slot_of[stay] = slot
                place_of[slot], step_of[slot] = (
                    stay.place.index if stay.place else search.NOWHERE,
                    stay.step.index,
                )
        for place in places:
            last = search.NONE
            for stay in place.queue:
                if (slot := slot_of.get(stay, search.NONE)) == search.NONE:
                    if not stay.trip.flight:  # a waiting pallet that is not booked in this round
                        free_s[place.index] = 2 * search.NEVER
                    continue
                before[slot] = last
                if last == search.NONE:
                    head[place.index] = slot
                else:
                    after[last] = slot
                last = slot
        return np.array(rows, np.int64)

    def _adopt(self, sheet: _Sheet, before: search.Ints) -> bool:
        """Takes over the answer. False, with nothing changed, if it needs a GO back that cannot be recalled."""
        board, plan, stride = self._board, sheet.plan, sheet.problem.stride
        slots = len(sheet.trips) * stride
        moved = (
            (plan[: search.COUNT, :slots] != before[: search.COUNT, :slots])
            .any(axis=0)
            .reshape(-1, stride)
            .any(axis=1)
        )
        moved |= (plan[search.COUNT] != before[search.COUNT])[: len(sheet.trips)]
        place_of, step_of, ahead_of, after, count, _, head = plan.tolist()
        changed = {row: sheet.stays[row] for row in np.flatnonzero(moved).tolist()}
        for row, mine in changed.items():
            trip, slot = sheet.trips[row], row * stride + 1
            if trip.flight and mine[0] is trip.stays[0]:
                kept = (
                    count[row] > 1
                    and ahead_of[slot] == search.NONE
                    and (plan[:2, slot] == before[:2, slot]).all()
                )
                if not kept and not self._errands.recall(trip):
                    return False
                self._recalls[trip.stays[0]] += not kept
        places: dict[Place, None] = {}
        for row, mine in changed.items():
            trip, first = sheet.trips[row], row * stride
            places |= dict.fromkeys(stay.place for stay in mine if stay.place)
            onward = [
                Stay(
                    trip,
                    None if place == search.NOWHERE else board.timetable.places[place],
                    board.steps.all[step],
                )
                for place, step in zip(
                    place_of[first + 1 : first + count[row]], step_of[first + 1 :], strict=False
                )
            ]
            if [(stay.place, stay.step) for stay in onward] != [(stay.place, stay.step) for stay in mine[1:]]:
                trip.stays[trip.stays.index(mine[0]) + 1 :] = mine[1:] = onward
                places |= dict.fromkeys(stay.place for stay in onward if stay.place)
                board.timetable.save(trip)
                board.update_legs(trip)
        anchors = {mine[0] for mine in sheet.stays}
        for place in places:
            # A pallet that is leaving, or is not booked in this round, is no part of the answer.
            queue = [stay for stay in place.queue[:1] if stay is stay.trip.stays[0] and stay not in anchors]
            slot = head[place.index]
            while slot != search.NONE:
                queue.append(sheet.stays[slot // stride][slot % stride])
                slot = after[slot]
            if queue != place.queue:
                board.timetable.set_queue(place, queue)
        self._retime(sheet)
        return True

    def _retime(self, sheet: _Sheet) -> None:
        board, now_s, stride = self._board, self._board.now_s(), sheet.problem.stride
        start_s, ready_s = (sheet.work.start_s + now_s).tolist(), sheet.problem.ready_s.tolist()
        for row, (trip, mine) in enumerate(zip(sheet.trips, sheet.stays, strict=True)):
            mine[0].due_s = now_s + ready_s[row] - board.steps.move_s(mine[0].step)
            for slot, stay in enumerate(mine[1:], row * stride + 1):
                stay.due_s = start_s[slot]
            if trip.booked or trip.aim is not Aim.DELIVER:
                trip.stuck_s = None
            elif trip.stuck_s is None:
                trip.stuck_s, self.unfinished = now_s, True
            if trip.booked and not trip.started and not trip.flight:
                latest_s = now_s + float(sheet.work.slack_to_s[row * stride + 1]) - SET_OFF_MARGIN_S
                early = latest_s > mine[1].due_s
                trip.set_off_s = latest_s if early else 0.0
                mine[1].due_s = max(mine[1].due_s, latest_s)
            elif not trip.booked:
                trip.set_off_s = 0.0
