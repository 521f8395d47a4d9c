"""The vehicle's 24 states, as tables, and the few lines that run them.

An event is looked up in the active leaf, then in its ancestors. A transition leaves states from the leaf
upwards and enters them downwards. A state with children remembers the leaf that was active when it was left
(deep history), and an event that `RESUMES` returns there; any other starts at the first child, since a new
order must not begin in the last one's Loading. An event without a transition is a bug, and raises.
"""

from collections.abc import Callable, Mapping
from enum import StrEnum

from haulway.vehicle.plc import SystemState


class State(StrEnum):
    SYSTEM = "System"
    INITIALIZING = "Initializing"
    STANDBY = "Standby"
    SHUTTING_DOWN = "Shutting_Down"
    AUTO = "Auto"
    IDLE = "Idle"
    EXECUTING = "Executing"
    MOVING = "Moving"
    ACT = "ACT"
    DOCKING = "Docking"
    DOCKED = "Docked"
    CHARGING = "Charging"
    UNDOCKING = "Undocking"
    LOADING = "Loading"
    UNLOADING = "Unloading"
    TECH_ACTION = "TechAction"
    PAUSED = "Paused"
    CANCELING = "Canceling"
    RECOVERING = "Recovering"
    MANUAL = "Manual"
    SERVICE = "Service"
    REMOTE_OVERRIDE = "Remote_Override"
    STOP = "Stop"
    FAULT = "Fault"


class Event(StrEnum):
    INITIALIZE_COMPLETED = "InitializeCompleted"
    SHUTDOWN = "Shutdown"
    SHUTDOWN_COMPLETED = "ShutdownCompleted"
    ENTER_AUTO = "EnterAuto"
    ENTER_MANUAL = "EnterManual"
    ENTER_SERVICE = "EnterService"
    REMOTE_OVERRIDE = "RemoteOverride"
    ENTER_STOP = "EnterStop"
    RELEASE_STOP = "ReleaseStop"
    ENTER_FAULT = "EnterFault"
    EXIT_FAULT = "ExitFault"
    START_EXECUTION = "StartExecution"
    PAUSE_EXECUTION = "PauseExecution"
    RESUME_EXECUTION = "ResumeExecution"
    CANCEL_EXECUTION = "CancelExecution"
    COMPLETE_EXECUTION = "CompleteExecution"
    START_RECOVERY = "StartRecovery"
    COMPLETE_RECOVERY = "CompleteRecovery"
    START_MOVING = "StartMoving"
    COMPLETE_MOVING = "CompleteMoving"
    START_ACT = "StartACT"
    COMPLETE_ACT = "CompleteACT"
    START_DOCKING = "StartDocking"
    COMPLETE_DOCKING = "CompleteDocking"
    START_CHARGING = "StartCharging"
    COMPLETE_CHARGING = "CompleteCharging"
    START_UNDOCKING = "StartUndocking"
    COMPLETE_UNDOCKING = "CompleteUndocking"
    START_LOADING = "StartLoading"
    COMPLETE_LOADING = "CompleteLoading"
    START_UNLOADING = "StartUnloading"
    COMPLETE_UNLOADING = "CompleteUnloading"
    START_TECH_ACTION = "StartTechAction"
    COMPLETE_TECH_ACTION = "CompleteTechAction"


S, E = State, Event

# The first child is the initial one.
CHILDREN: dict[State, tuple[State, ...]] = {
    S.SYSTEM: (S.INITIALIZING, S.STANDBY, S.SHUTTING_DOWN),
    S.AUTO: (S.IDLE, S.EXECUTING, S.PAUSED, S.CANCELING, S.RECOVERING),
    S.EXECUTING: (S.MOVING, S.ACT),
    S.ACT: (S.DOCKING, S.DOCKED, S.CHARGING, S.UNDOCKING, S.LOADING, S.UNLOADING, S.TECH_ACTION),
}

ENTER_MODE = {
    S.AUTO: E.ENTER_AUTO,
    S.MANUAL: E.ENTER_MANUAL,
    S.SERVICE: E.ENTER_SERVICE,
    S.REMOTE_OVERRIDE: E.REMOTE_OVERRIDE,
}
_ENTER_ROOT = {**ENTER_MODE, S.STOP: E.ENTER_STOP, S.FAULT: E.ENTER_FAULT}

TRANSITIONS: dict[tuple[State, Event], State] = {
    **{(a, event): b for a in (S.SYSTEM, *ENTER_MODE) for b, event in _ENTER_ROOT.items() if a is not b},
    **{(state, E.SHUTDOWN): S.SHUTTING_DOWN for state in (S.INITIALIZING, S.STANDBY, *_ENTER_ROOT)},
    (S.STOP, E.RELEASE_STOP): S.SYSTEM,
    (S.STOP, E.ENTER_FAULT): S.FAULT,
    (S.FAULT, E.EXIT_FAULT): S.SYSTEM,
    (S.INITIALIZING, E.INITIALIZE_COMPLETED): S.STANDBY,
    (S.SHUTTING_DOWN, E.SHUTDOWN_COMPLETED): S.STANDBY,
    (S.IDLE, E.START_EXECUTION): S.EXECUTING,
    (S.IDLE, E.START_RECOVERY): S.RECOVERING,
    (S.EXECUTING, E.PAUSE_EXECUTION): S.PAUSED,
    (S.EXECUTING, E.CANCEL_EXECUTION): S.CANCELING,
    (S.EXECUTING, E.COMPLETE_EXECUTION): S.IDLE,
    (S.EXECUTING, E.START_RECOVERY): S.RECOVERING,
    (S.PAUSED, E.RESUME_EXECUTION): S.EXECUTING,
    (S.PAUSED, E.CANCEL_EXECUTION): S.CANCELING,
    (S.PAUSED, E.START_RECOVERY): S.RECOVERING,
    (S.CANCELING, E.COMPLETE_EXECUTION): S.IDLE,
    (S.RECOVERING, E.COMPLETE_RECOVERY): S.IDLE,
    (S.MOVING, E.START_ACT): S.ACT,
    (S.MOVING, E.COMPLETE_MOVING): S.IDLE,
    (S.ACT, E.START_MOVING): S.MOVING,
    (S.ACT, E.COMPLETE_ACT): S.IDLE,
    (S.DOCKING, E.COMPLETE_DOCKING): S.DOCKED,
    (S.DOCKED, E.START_DOCKING): S.DOCKING,
    (S.DOCKED, E.START_CHARGING): S.CHARGING,
    (S.DOCKED, E.START_UNDOCKING): S.UNDOCKING,
    (S.DOCKED, E.START_LOADING): S.LOADING,
    (S.DOCKED, E.START_UNLOADING): S.UNLOADING,
    (S.DOCKED, E.START_TECH_ACTION): S.TECH_ACTION,
    (S.CHARGING, E.COMPLETE_CHARGING): S.DOCKED,
    (S.UNDOCKING, E.COMPLETE_UNDOCKING): S.DOCKING,
    (S.LOADING, E.COMPLETE_LOADING): S.DOCKED,
    (S.UNLOADING, E.COMPLETE_UNLOADING): S.DOCKED,
    (S.TECH_ACTION, E.COMPLETE_TECH_ACTION): S.DOCKED,
}

RESUMES = frozenset({E.ENTER_AUTO, E.RELEASE_STOP, E.EXIT_FAULT, E.RESUME_EXECUTION})

SYSTEM_STATE: dict[State, SystemState] = {
    S.INITIALIZING: SystemState.INIT,
    S.STANDBY: SystemState.IDLE,
    S.SHUTTING_DOWN: SystemState.PAUSED,
    S.IDLE: SystemState.IDLE,
    S.MOVING: SystemState.PROCESSING,
    S.DOCKING: SystemState.DOCKING,
    S.DOCKED: SystemState.DOCKING,
    S.UNDOCKING: SystemState.DOCKING,
    S.CHARGING: SystemState.CHARGING,
    S.LOADING: SystemState.PROCESSING,
    S.UNLOADING: SystemState.PROCESSING,
    S.TECH_ACTION: SystemState.PROCESSING,
    S.PAUSED: SystemState.PAUSED,
    S.CANCELING: SystemState.PROCESSING,
    S.RECOVERING: SystemState.PROCESSING,
    S.MANUAL: SystemState.MANUAL,
    S.SERVICE: SystemState.MAINTENANCE,
    S.REMOTE_OVERRIDE: SystemState.OVERRIDE,
    S.STOP: SystemState.PAUSED,
    S.FAULT: SystemState.ERROR,
}

_PARENT = {child: parent for parent, children in CHILDREN.items() for child in children}


def _lineage(state: State) -> tuple[State, ...]:
    return (*_lineage(_PARENT[state]), state) if state in _PARENT else (state,)


LINEAGE = {state: _lineage(state) for state in State}  # from the root down
_TARGET = {
    (leaf, event): target
    for leaf in SYSTEM_STATE
    for state in LINEAGE[leaf]
    for (source, event), target in TRANSITIONS.items()
    if source is state
}


class Statechart:
    """`entries` and `exits` are the states' actions. They may not fire events."""

    def __init__(
        self,
        entries: Mapping[State, Callable[[], None]],
        exits: Mapping[State, Callable[[], None]],
        entered: Callable[[Event, State], None],
    ) -> None:
        self.leaf = S.INITIALIZING
        self.active = LINEAGE[self.leaf]
        self.fired = 0  # events so far
        self._history: dict[State, State] = {}
        self._entries, self._exits, self._entered = entries, exits, entered

    def fire(self, event: Event) -> None:
        leaf = _TARGET.get((self.leaf, event))
        if leaf is None:
            raise LookupError(f"{self.leaf} has no transition on {event}")
        if event in RESUMES:
            leaf = self._history.get(leaf, leaf)
        while leaf in CHILDREN:
            leaf = CHILDREN[leaf][0]
        before, after = self.active, LINEAGE[leaf]
        for state in reversed(before):
            if state in after:
                break
            self._history[state] = self.leaf
            if state in self._exits:
                self._exits[state]()
        self.leaf, self.active = leaf, after
        for state in after:
            if state in self._entries and state not in before:
                self._entries[state]()
        self.fired += 1
        self._entered(event, leaf)
