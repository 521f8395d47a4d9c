"""Whether a pick or a drop moved its pallet, judged from what the vehicle reports.

Rules:
- FINISHED is believed, unless the vehicle's own `loads` say otherwise.
- An action that was broken off is judged once the vehicle is at rest, by `loads`; without them, only an
  action that provably never began has moved nothing.
- A vehicle that rebooted may have forgotten its load, so then only a load that it does report is evidence.
"""

from enum import StrEnum, auto

import msgspec

from haulway.drivers.vda5050.channel import action_state
from haulway.flow.ports import Handling
from haulway.vda5050.model import ActionStatus, State


class Outcome(StrEnum):
    HANDLED = auto()
    REFUSED = auto()
    IN_DOUBT = auto()


class Attempt(msgspec.Struct):
    """A pick or drop from the moment that it is decided, which is before it is sent."""

    command_id: str
    handling: Handling
    station: str
    order_id: str
    action_id: str
    follows: str  # the order that the vehicle showed before; while it still does, this one never began
    outcome: Outcome | None = None
    why: str = ""

    def finished(self, state: State) -> bool:
        action = action_state(state, self.action_id) if state.order_id == self.order_id else None
        return action is not None and action.action_status is ActionStatus.FINISHED

    def load_agrees(self, state: State) -> bool | None:
        return None if state.loads is None else bool(state.loads) == (self.handling is Handling.PICK)

    def judge_at_rest(self, state: State, cause: str) -> tuple[Outcome, str]:
        """For a vehicle that stands, and has no order that could still carry this out."""
        verb, moved = self.handling.value, self.load_agrees(state)
        if self.finished(state):
            if moved is False:
                return Outcome.IN_DOUBT, f"reports the {verb} as finished, but its load has not changed"
            return Outcome.HANDLED, ""
        if state.order_id == self.follows:
            return Outcome.REFUSED, f"did not begin the {verb}: {cause}"
        action = action_state(state, self.action_id)
        if action and action.result_description:
            cause = f"{cause} ({action.result_description[:200]})"
        if moved is None or (state.order_id != self.order_id and not state.loads):
            return Outcome.IN_DOUBT, f"broke off the {verb}, and cannot tell where the pallet is: {cause}"
        return (Outcome.HANDLED, "") if moved else (Outcome.REFUSED, f"broke off the {verb}: {cause}")
