"""What a state says about the vehicle, for the safety gate and for people."""

import math
from functools import cache

from haulway.safety import Facts
from haulway.vda5050.model import ActionState, ActionStatus, Error, ErrorLevel, EStop, OperatingMode, State

STEERED_MODES = (OperatingMode.AUTOMATIC, OperatingMode.SEMIAUTOMATIC)
ENDED = (ActionStatus.FINISHED, ActionStatus.FAILED)
_AT_REST = (*ENDED, ActionStatus.WAITING)
# Under 2.x instant actions share the list of the order's.
INSTANT_TYPES = frozenset(
    {"stateRequest", "factsheetRequest", "cancelOrder", "initPosition"}
    | {"startPause", "stopPause", "startCharging", "stopCharging"}
)
NOISE_M_S = 0.01  # also taken for rad/s; odometry at rest reads a little above zero


def moves(state: State) -> bool:
    if state.driving:
        return True
    speed = state.velocity
    return (
        speed is not None and max(abs(speed.vx or 0), abs(speed.vy or 0), abs(speed.omega or 0)) > NOISE_M_S
    )


def shift(before: State, after: State) -> float:
    """How far it has got, in metres or in radians, whichever is more; 0 if it does not say."""
    old, new = before.position, after.position
    if old is None or new is None:
        return 0.0
    return max(math.hypot(new.x - old.x, new.y - old.y), abs(math.remainder(new.theta - old.theta, math.tau)))


def _order_actions(state: State) -> list[ActionStatus]:
    """The status of each that has not ended."""
    return [
        action.action_status
        for action in (state.action_states if state.order_id else ())
        if action.action_status not in ENDED and action.action_type not in INSTANT_TYPES
    ]


def running_action(state: State) -> ActionState | None:
    """One of the order's that has begun and not ended."""
    for action in state.action_states:
        if action.action_status not in _AT_REST and action.action_type not in INSTANT_TYPES:
            return action
    return None


def has_order(state: State) -> bool:
    """Also one that only waits for its horizon to be released."""
    return bool(state.node_states or state.edge_states or _order_actions(state))


def works(state: State) -> bool:
    """It may move without another message."""
    if state.node_states:
        if state.node_states[0].released:
            return True
        return any(status is not ActionStatus.WAITING for status in _order_actions(state))
    return bool(_order_actions(state))


def fatal_error(state: State) -> Error | None:
    """After a CRITICAL error a vehicle takes a new order, so only FATAL bars it."""
    for error in state.errors:
        if error.error_level is ErrorLevel.FATAL:
            return error
    return None


def describe(error: Error) -> str:
    return (
        f"{error.error_type}: {error.error_description}" if error.error_description else error.error_type
    )[:200]


def hindrance(state: State) -> str:
    """Why it cannot work, or nothing. A protective field is no such reason: it clears in a moment."""
    if state.safety_state.e_stop is not EStop.NONE:
        return "has its emergency stop active"
    if state.operating_mode not in STEERED_MODES:
        return f"is in {state.operating_mode.name.lower().replace('_', '-')} mode"
    if state.position and not state.position.localized:
        return "does not know its position"
    if state.errors and (error := fatal_error(state)):
        return f"reports {describe(error)}"
    return "is paused" if state.paused else ""


def facts_of(state: State, *, moving: bool, quiescent: bool) -> Facts:
    safety = state.safety_state
    ready = state.operating_mode in STEERED_MODES and (state.position is None or state.position.localized)
    fault = bool(state.errors) and fatal_error(state) is not None
    return _facts(ready, moving, quiescent, safety.e_stop is not EStop.NONE, safety.field_violation, fault)


@cache
def _facts(ready: bool, moving: bool, quiescent: bool, e_stop: bool, field: bool, fault: bool) -> Facts:
    return Facts(
        connected=True,
        ready=ready,
        moving=moving,
        quiescent=quiescent,
        emergency_stop=e_stop,
        protective_stop=field,
        fault=fault,
    )
