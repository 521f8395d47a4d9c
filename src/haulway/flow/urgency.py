"""What one second of each pallet's delay costs, and one second of each carrier's running empty.

The search sees only the pallets that are in the plant. The weights speak for the backlog behind them:
- The time of a passage (a lift, or a hand-over between fleets) is worth more, the more of the backlog it must
  take compared with the others. A pallet counts for the time that it uses there, so that long trips are not put
  off in favour of short ones.
- A pallet that blocks a long queue at its source goes first, or the last hour would serve that source alone.
- Age bounds the wait, and each higher priority outweighs all of this.
"""

from haulway.flow.board import Board
from haulway.flow.timetable import Trip

BUSY_S = 1800  # a passage with this much work ahead is a bottleneck
BOTTLENECK_POWER = 4
PASSAGE_WEIGHT_PER_S = 0.1
QUEUE_POWER = 1
DOUBLING_AGE_S = 1800
OVERDUE_AGE_S = 2500  # from here on, age soon outweighs what a batch would gain
PRIORITY_FACTOR = 200
MAX_PRIORITY_RANKS = 2
LIFT_RUN_PRICE = 5
CHANGEOVER_PRICE = 1500  # high, since turning the flow round also empties the hoists on both sides
VEHICLE_RUN_PRICE = 0.3
BACKLOG_RUN_PRICE = 5


class Urgency:
    """Made anew for each round."""

    def __init__(self, board: Board) -> None:
        self._board = board
        register, trips = board.register, board.trips.values()
        self._work_s = {trip: register.work_s(trip.task) for trip in trips}
        work_s = dict.fromkeys(board.site.lifts, 0) | register.awaited_work_s
        for own_s in self._work_s.values():
            for passage, seconds in own_s.items():
                work_s[passage] = work_s.get(passage, 0) + seconds
        most_s = max([BUSY_S, *work_s.values()])
        self.pressure = {
            passage: (seconds / most_s) ** BOTTLENECK_POWER for passage, seconds in work_s.items()
        }
        queues = [len(register.awaited[trip.place.name]) for trip in trips if not trip.started]
        self._usual_queue = sum(queues) / max(len(queues), 1)
        priorities = sorted({self._priority(trip) for trip in trips})
        self._ranks = {
            priority: rank * min(1, MAX_PRIORITY_RANKS / max(len(priorities) - 1, 1))
            for rank, priority in enumerate(priorities)
        }

    def _priority(self, trip: Trip) -> int:
        """A pallet is as urgent as any that cannot be placed until it has gone."""
        return max([trip.task.priority, *self._board.register.awaited_priorities.get(trip.place.name, ())])

    def weight(self, trip: Trip) -> float:
        board, task = self._board, trip.task
        weight = 1 + PASSAGE_WEIGHT_PER_S * sum(
            self.pressure[passage] * seconds for passage, seconds in self._work_s[trip].items()
        )
        weight *= (
            (1 + len(board.register.awaited.get(task.source, ()))) / (1 + self._usual_queue)
        ) ** QUEUE_POWER
        age_s = max(board.wall_s() - (task.placed_unix_s or 0), 0)
        weight *= 1 + min(age_s / DOUBLING_AGE_S, 4) ** 2 + min(age_s / OVERDUE_AGE_S, 1.6) ** 10
        return float(weight * PRIORITY_FACTOR ** self._ranks[self._priority(trip)])

    def changeover_price(self, station: str) -> float:
        """Pallets that cross a hand-over in one direction need less of its time than those that alternate."""
        return float(CHANGEOVER_PRICE * self.pressure.get(station, 0))

    def run_price(self, group: str) -> float:
        if group in self.pressure:
            return float(VEHICLE_RUN_PRICE + LIFT_RUN_PRICE * self.pressure[group])
        # Without a busy passage, it is the vehicles that the backlog waits for.
        return float(
            VEHICLE_RUN_PRICE
            + BACKLOG_RUN_PRICE * min(self._usual_queue, 1) * (1 - max([0, *self.pressure.values()]))
        )
