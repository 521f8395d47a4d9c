"""What one second of each pallet's delay costs, and one second of each carrier's running empty.

The search sees only the pallets that are in the plant. The weights speak for the backlog behind them:
- A lift's time is worth more, the more of the backlog it must carry compared with the other lifts. A pallet
  counts for the lift time that it uses, so that long rides are not put off in favour of short ones.
- A pallet that blocks a long queue at its source goes first, or the last hour would serve that source alone.
- Age bounds the wait, and each higher priority outweighs all of this.
"""

from collections import Counter

from haulway.flow.board import Board
from haulway.flow.timetable import Trip

BUSY_S = 1800  # a lift with this much work ahead is a bottleneck
BOTTLENECK_POWER = 4
LIFT_WEIGHT_PER_S = 0.1
QUEUE_POWER = 1
DOUBLING_AGE_S = 1800
PRIORITY_FACTOR = 50
MAX_PRIORITY_RANKS = 2
LIFT_RUN_PRICE = 5
VEHICLE_RUN_PRICE = 0.3
BACKLOG_RUN_PRICE = 5


class Urgency:
    """Made anew for each round."""

    def __init__(self, board: Board) -> None:
        self._board = board
        register, trips = board.register, board.trips.values()
        self._rides_s = {trip: self._rides_of(trip) for trip in trips}
        work_s = Counter(register.lift_work_s)
        for rides_s in self._rides_s.values():
            work_s.update(rides_s)
        most_s = max([BUSY_S, *work_s.values()])
        self.pressure = {lift: (work_s[lift] / most_s) ** BOTTLENECK_POWER for lift in board.site.lifts}
        queues = [len(register.awaited[trip.place.name]) for trip in trips if not trip.started]
        self._usual_queue = sum(queues) / max(len(queues), 1)
        priorities = sorted({self._priority(trip) for trip in trips})
        self._ranks = {
            priority: rank * min(1, MAX_PRIORITY_RANKS / max(len(priorities) - 1, 1))
            for rank, priority in enumerate(priorities)
        }

    def _rides_of(self, trip: Trip) -> dict[str, int]:
        hop_s = self._board.register.network.hop_s
        legs = (leg for leg in trip.task.legs if leg.kind == "lift" and leg.finished_unix_s is None)
        return {leg.carrier: round(hop_s(leg.carrier, leg.source, leg.destination)) for leg in legs}

    def _priority(self, trip: Trip) -> int:
        """A pallet is as urgent as any that cannot be placed until it has gone."""
        return max([trip.task.priority, *self._board.register.awaited_priorities.get(trip.place.name, ())])

    def weight(self, trip: Trip) -> float:
        board, task = self._board, trip.task
        weight = 1 + LIFT_WEIGHT_PER_S * sum(
            self.pressure[lift] * ride_s for lift, ride_s in self._rides_s[trip].items()
        )
        weight *= (
            (1 + len(board.register.awaited.get(task.source, ()))) / (1 + self._usual_queue)
        ) ** QUEUE_POWER
        age_s = max(board.wall_s() - (task.placed_unix_s or 0), 0)
        weight *= 1 + min(age_s / DOUBLING_AGE_S, 4) ** 2
        return float(weight * PRIORITY_FACTOR ** self._ranks[self._priority(trip)])

    def run_price(self, group: str) -> float:
        if group in self.pressure:
            return float(VEHICLE_RUN_PRICE + LIFT_RUN_PRICE * self.pressure[group])
        # Without a busy lift, it is the vehicles that the backlog waits for.
        return float(
            VEHICLE_RUN_PRICE
            + BACKLOG_RUN_PRICE * min(self._usual_queue, 1) * (1 - max([0, *self.pressure.values()]))
        )
