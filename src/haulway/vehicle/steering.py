"""The way through the states inside Auto: which event leads from a state towards the one that is due."""

from haulway.vehicle.statechart import Event as E
from haulway.vehicle.statechart import State as S

_FROM_DOCKED = {
    S.IDLE: E.COMPLETE_ACT,
    S.MOVING: E.START_UNDOCKING,
    S.UNDOCKING: E.START_UNDOCKING,
    S.DOCKING: E.START_DOCKING,
    S.CHARGING: E.START_CHARGING,
    S.LOADING: E.START_LOADING,
    S.UNLOADING: E.START_UNLOADING,
    S.TECH_ACTION: E.START_TECH_ACTION,
}
_COMPLETE = {
    S.DOCKING: E.COMPLETE_DOCKING,
    S.UNDOCKING: E.COMPLETE_UNDOCKING,
    S.CHARGING: E.COMPLETE_CHARGING,
    S.LOADING: E.COMPLETE_LOADING,
    S.UNLOADING: E.COMPLETE_UNLOADING,
    S.TECH_ACTION: E.COMPLETE_TECH_ACTION,
    S.CANCELING: E.COMPLETE_EXECUTION,
    S.RECOVERING: E.COMPLETE_RECOVERY,
}


def next_event(leaf: S, due: S, cut_short: bool) -> E:
    """`cut_short`: the order was cleared, so its steps are not completed one by one."""
    if leaf in (S.CANCELING, S.RECOVERING):
        return _COMPLETE[leaf]
    if due is S.RECOVERING:
        return E.START_RECOVERY
    if leaf is S.IDLE:
        return E.START_EXECUTION
    if due is S.CANCELING:
        return E.CANCEL_EXECUTION
    if leaf is S.PAUSED:
        return E.RESUME_EXECUTION
    if due is S.PAUSED:
        return E.PAUSE_EXECUTION
    if due is S.IDLE and cut_short:
        return E.COMPLETE_EXECUTION
    if leaf is S.MOVING:
        return E.COMPLETE_MOVING if due is S.IDLE else E.START_ACT
    if leaf is S.DOCKED:
        return _FROM_DOCKED[due]
    if leaf is S.DOCKING and due is S.MOVING:
        return E.START_MOVING
    return _COMPLETE[leaf]
