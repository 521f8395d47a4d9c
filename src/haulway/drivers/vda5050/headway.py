"""Notices a vehicle that has an order, reports no trouble, and yet gets nowhere.

It needs no timer of its own: a vehicle at work that goes quiet is asked for its state.
"""

from haulway.drivers.vda5050.states import running_action, shift, works
from haulway.site.model import Fleet
from haulway.vda5050.model import State

STALLED_S = 30.0
LEAST_WALL_S = 10.0  # under a fast clock, several states must still have time to come
LEAST_ACTION_S = 120.0
HANDLING_SLACK = 4  # times the fleet's usual pick or drop
CREEP = 0.1  # metres or radians


class Headway:
    def __init__(self, fleet: Fleet, speed: float) -> None:
        self.lacking = ""  # a clause for people
        self._action_s = max(LEAST_ACTION_S, HANDLING_SLACK * max(fleet.pick_s, fleet.drop_s)) * speed
        self._stalled_s = max(STALLED_S, LEAST_WALL_S * speed)
        self._mark: State | None = None  # when it last got on
        self._mark_s = 0.0

    def note(self, state: State, now_s: float, *, excused: bool) -> None:
        mark = self._mark
        if excused or mark is None or _got_on(mark, state) or not works(state):
            self._mark, self._mark_s, self.lacking = None if excused else state, now_s, ""
        elif now_s > self._mark_s + self._stalled_s:
            if (action := running_action(state)) is None:
                self.lacking = "does not move on, and gives no reason"
            elif now_s > self._mark_s + self._action_s:
                self.lacking = f"takes too long over its {action.action_type or 'action'}"[:200]


def _got_on(mark: State, state: State) -> bool:
    if state.last_node_sequence_id != mark.last_node_sequence_id or state.order_id != mark.order_id:
        return True
    if not works(mark) or running_action(mark) != running_action(state):
        return True
    return shift(mark, state) > CREEP if mark.position and state.position else state.driving
