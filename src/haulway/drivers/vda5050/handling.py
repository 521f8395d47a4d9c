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

_UNBEGUN = (ActionStatus.WAITING, ActionStatus.FAILED)  # a cancel also fails the actions that were waiting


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
    sequence: int  # of the node that carries the action
    step: int  # of traffic's route
    follows: tuple[str, int]  # the ids that the vehicle showed before the message with the action
    shown: bool = False  # a state has shown that message
    began: bool = False  # a state has shown the action at work
    outcome: Outcome | None = None
    why: str = ""

    def finished(self, state: State) -> bool:
        action = action_state(state, self.action_id) if state.order_id == self.order_id else None
        return action is not None and action.action_status is ActionStatus.FINISHED

    def load_agrees(self, state: State) -> bool | None:
        return None if state.loads is None else bool(state.loads) == (self.handling is Handling.PICK)

    def _never_began(self, state: State) -> bool:
        if not self.shown:
            # A vehicle that has rebooted shows no order either, so that proves nothing without its loads.
            proof = bool(state.order_id) or state.loads is not None
            return proof and (state.order_id, state.order_update_id) == self.follows
        short_of_it = bool(state.last_node_id) and 0 < self.sequence > state.last_node_sequence_id
        return state.order_id == self.order_id and short_of_it and not self.began

    def note(self, state: State) -> bool:
        """True if the state has shown something that must be remembered."""
        action = action_state(state, self.action_id) if state.order_id == self.order_id else None
        shown = self.shown or (
            state.order_id == self.order_id and (state.order_id, state.order_update_id) != self.follows
        )
        began = self.began or (action is not None and action.action_status not in _UNBEGUN)
        news = (shown, began) != (self.shown, self.began)
        self.shown, self.began = shown, began
        return news

    def judge_at_rest(self, state: State, cause: str) -> tuple[Outcome, str]:
        """For a vehicle that stands, and has no order that could still carry this out."""
        verb, moved = self.handling.value, self.load_agrees(state)
        if self.finished(state):
            if moved is False:
                return Outcome.IN_DOUBT, f"reports the {verb} as finished, but its load has not changed"
            return Outcome.HANDLED, ""
        if self._never_began(state) and not moved:
            return Outcome.REFUSED, f"did not begin the {verb}: {cause}"
        action = action_state(state, self.action_id)
        if action and action.result_description:
            cause = f"{cause} ({action.result_description[:200]})"
        if moved is None or (state.order_id != self.order_id and not state.loads):
            return Outcome.IN_DOUBT, f"broke off the {verb}, and cannot tell where the pallet is: {cause}"
        return (Outcome.HANDLED, "") if moved else (Outcome.REFUSED, f"broke off the {verb}: {cause}")
